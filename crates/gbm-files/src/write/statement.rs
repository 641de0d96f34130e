//! Plans `COPY` as an `INSERT` into a [`Destination`].
//!
//! DataFusion's own `COPY` finishes a file even when the query fails, and writes a NULL partition as 0.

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

const STORED_AS: &str = "gbm.stored_as";

/// Readies a statement for DataFusion's planner, which refuses the formats that it lacks. [`plan_copy`] must follow.
pub fn prepare_copy(copy: &mut CopyToStatement) -> Result<()> {
    if let Some(format) = copy.stored_as.replace("CSV".into()) {
        copy.options.push((STORED_AS.into(), Value::SingleQuotedString(format)));
    }
    // DataFusion does not find the columns of `PARTITIONED BY` in a table that is named by its path.
    if let CopyToSource::Relation(name) = &copy.source {
        let query = Parser::new(&GenericDialect).try_with_sql(&format!("SELECT * FROM {name}"))?.parse_query()?;
        copy.source = CopyToSource::Query(query);
    }
    Ok(())
}

/// Replaces the plan of a `COPY`, also under `EXPLAIN`.
pub fn plan_copy(plan: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    let replaced = plan.transform_down(|node| {
        let LogicalPlan::Copy(CopyTo { input, output_url, partition_by, mut options, .. }) = node else {
            return Ok(Transformed::no(node));
        };
        let format = options.remove(STORED_AS).map(|name| Format::named(&name)).transpose()?;
        let destination =
            Destination::new(&output_url, format, partition_by, options, input.schema().inner().clone(), state)?;
        Ok(Transformed::yes(insert_into(destination, input)))
    });
    Ok(replaced?.data)
}

/// Returns the plan that copies rows to one Parquet file, whatever its name.
pub fn copy_to_parquet_file(rows: LogicalPlan, place: &str, state: &SessionState) -> Result<LogicalPlan> {
    let destination = Destination::new(
        place,
        Some(Format::Parquet),
        Vec::new(),
        HashMap::new(),
        rows.schema().inner().clone(),
        state,
    )?;
    Ok(insert_into(Destination { is_folder: false, ..destination }, Arc::new(rows)))
}

fn insert_into(destination: Destination, rows: Arc<LogicalPlan>) -> LogicalPlan {
    // No database can be attached under a name that begins with `pg_`.
    let name = TableReference::partial("pg_files", destination.place.as_str());
    LogicalPlan::Dml(DmlStatement::new(
        name,
        provider_as_source(Arc::new(destination)),
        WriteOp::Insert(InsertOp::Append),
        rows,
    ))
}
