//! Plans `COPY` as an `INSERT` into a [`Destination`].
//!
//! DataFusion's own `COPY` is not used, because it finishes a file even when the query fails, and writes a NULL
//! partition value as 0.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::{CopyTo, InsertOp};
use datafusion::logical_expr::{DmlStatement, LogicalPlan, WriteOp};
use datafusion::sql::parser::{CopyToSource, CopyToStatement};
use datafusion::sql::sqlparser::ast::Value;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::destination::Destination;
use crate::format::Format;

/// The option that carries the statement's real format past DataFusion's planner.
const STORED_AS: &str = "gbm.stored_as";

/// Prepares a statement for DataFusion's planner, which would reject the formats that DataFusion lacks.
///
/// The resulting plan must be passed to [`plan_copy`].
pub fn prepare_copy(copy: &mut CopyToStatement) -> Result<()> {
    if let Some(format) = copy.stored_as.replace("CSV".into()) {
        copy.options.push((STORED_AS.into(), Value::SingleQuotedString(format)));
    }
    // DataFusion cannot find the columns of `PARTITIONED BY` in a table that is named by its path, but it can in a
    // query.
    if let CopyToSource::Relation(name) = &copy.source {
        let query = Parser::new(&GenericDialect).try_with_sql(&format!("SELECT * FROM {name}"))?.parse_query()?;
        copy.source = CopyToSource::Query(query);
    }
    Ok(())
}

/// Replaces each `COPY` in a plan, including one under `EXPLAIN`, with an `INSERT` into a [`Destination`].
pub fn plan_copy(plan: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    let replaced = plan.transform_down(|node| {
        let LogicalPlan::Copy(CopyTo { input, output_url, partition_by, mut options, .. }) = node else {
            return Ok(Transformed::no(node));
        };
        let format = options.remove(STORED_AS).map(|name| Format::from_name(&name)).transpose()?;
        let destination =
            Destination::resolve(&output_url, format, partition_by, options, input.schema().inner().clone(), state)?;
        Ok(Transformed::yes(insert_into(destination, input)))
    });
    Ok(replaced?.data)
}

/// Returns a plan that copies rows to a single Parquet file, whatever that file's extension is.
pub fn copy_to_parquet_file(rows: LogicalPlan, path: &str, state: &SessionState) -> Result<LogicalPlan> {
    let destination = Destination::resolve(
        path,
        Some(Format::Parquet),
        Vec::new(),
        HashMap::new(),
        rows.schema().inner().clone(),
        state,
    )?;
    Ok(insert_into(Destination { is_folder: false, ..destination }, Arc::new(rows)))
}

fn insert_into(destination: Destination, rows: Arc<LogicalPlan>) -> LogicalPlan {
    // This name cannot clash with an attached database, whose name may not begin with `pg_`.
    let name = TableReference::partial("pg_files", destination.path.as_str());
    LogicalPlan::Dml(DmlStatement::new(
        name,
        provider_as_source(Arc::new(destination)),
        WriteOp::Insert(InsertOp::Append),
        rows,
    ))
}
