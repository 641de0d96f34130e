//! Turns a statement into a logical plan.

mod assignments;
mod joins;
pub mod paths;
mod refusals;
mod relations;
mod unnest;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow_gbm::query::feature_rules::is_same_name;
use datafusion::common::{Column, SchemaError, plan_datafusion_err, plan_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, VisitMut, VisitorMut};

use self::joins::{JoinNames, MarkJoins};
use self::paths::with_paths_as_tables;
use self::refusals::find_unsupported_clause;
use self::relations::Relations;
use crate::parse::syntax_tree::{SyntaxTree, unwrap_explain};
use crate::rewrites::{self, rewrite_syntax};

/// The schema that holds a session's temporary tables and views.
pub const TEMPORARY_SCHEMA: &str = "pg_temp";

/// Adds the file formats and this dialect's rewrites to a session.
pub fn register(ctx: &SessionContext) -> Result<()> {
    gbm_files::register_external_tables(&mut ctx.state_ref().write());
    rewrites::register(ctx)
}

/// Plans a statement.
///
/// A name that matches no column exactly refers to the one column that differs from it only in case or outer spaces.
/// Such names, and the keys of natural joins, are discovered only while planning. So planning is retried for as long as
/// each failed attempt discovers more of them.
pub async fn plan(state: &SessionState, statement: &Statement) -> Result<LogicalPlan> {
    let mut statement = move_to_temporary_schema(statement.clone());
    if let Some(message) = find_unsupported_clause(&mut statement) {
        return plan_err!("{message}");
    }
    assignments::prepare(state, &mut statement).await?;
    _ = SyntaxTree(&mut statement).visit(&mut ImplicitSelectAll);
    _ = SyntaxTree(&mut statement).visit(&mut unnest::WrapUnnests);
    rewrite_syntax(&mut SyntaxTree(&mut statement));
    if let Statement::CopyTo(copy) = unwrap_explain(&mut statement) {
        gbm_files::prepare_copy(copy)?;
    }
    let state_with_paths = with_paths_as_tables(state, &statement);
    let join_names = Arc::new(JoinNames::collect(&mut SyntaxTree(&mut statement)));
    let mut renames = BTreeMap::new();
    loop {
        let (mut state, mut statement) = (state_with_paths.clone(), statement.clone());
        let n_discovered = renames.len() + join_names.n_natural_joins();
        _ = SyntaxTree(&mut statement).visit(&mut MarkJoins::new(&join_names));
        // Without a time zone, DataFusion would plan `TIMESTAMPTZ` as a plain timestamp.
        state.config_mut().options_mut().execution.time_zone.get_or_insert("UTC".into());
        let relations = Relations { renames: renames.clone(), join_names: join_names.clone() };
        state.register_relation_planner(Arc::new(relations))?;
        let error = match state.statement_to_plan(statement).await {
            Ok(plan) => return unnest::with_field_names(gbm_files::plan_copy(plan, &state_with_paths)?),
            Err(error) => error,
        };
        for (column_name, name_in_query) in error.iter().filter_map(find_rename) {
            renames.entry(column_name).or_insert(name_in_query);
        }
        if renames.len() + join_names.n_natural_joins() == n_discovered {
            return Err(with_csv_advice(error));
        }
    }
}

/// Rewrites `CREATE TEMPORARY TABLE t` as `CREATE TABLE pg_temp.t`, and a view likewise. DataFusion supports neither.
fn move_to_temporary_schema(mut statement: Statement) -> Statement {
    if let Statement::Statement(inner) = &mut statement
        && let ast::Statement::CreateTable(ast::CreateTable { temporary, name, .. })
        | ast::Statement::CreateView(ast::CreateView { temporary, name, .. }) = inner.as_mut()
        && *temporary
        && name.0.len() == 1
    {
        *temporary = false;
        name.0.insert(0, ast::ObjectNamePart::Identifier(TEMPORARY_SCHEMA.into()));
    }
    statement
}

/// Rewrites a bare `FROM t` as `SELECT * FROM t`. DataFusion would return no columns for it.
struct ImplicitSelectAll;

impl VisitorMut for ImplicitSelectAll {
    type Break = ();

    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<()> {
        if select.flavor == ast::SelectFlavor::FromFirstNoSelect {
            select.flavor = ast::SelectFlavor::Standard;
            select.projection.push(ast::SelectItem::Wildcard(Default::default()));
        }
        ControlFlow::Continue(())
    }
}

/// Returns the column that a "field not found" error is about, and the columns that do exist.
fn missing_column(error: &DataFusionError) -> Option<(&Column, &[Column])> {
    let DataFusionError::SchemaError(error, _) = error.find_root() else { return None };
    let SchemaError::FieldNotFound { field, valid_fields } = error.as_ref() else { return None };
    Some((field, valid_fields))
}

/// Returns the name of the only column that a missing name can mean, and that name as the query spells it.
fn find_rename(error: &DataFusionError) -> Option<(String, String)> {
    let (missing, columns) = missing_column(error)?;
    let is_candidate = |column: &&Column| {
        let is_in_table = |table| column.relation.as_ref().is_some_and(|relation| relation.resolved_eq(table));
        is_same_name(&column.name, &missing.name) && missing.relation.iter().all(is_in_table)
    };
    let names: BTreeSet<&String> = columns.iter().filter(is_candidate).map(|column| &column.name).collect();
    let only_name = names.first().filter(|_| names.len() == 1)?;
    Some((only_name.to_string(), missing.name.clone()))
}

/// Adds advice to a "field not found" error if the table has a single column or an unnamed one.
///
/// That is how a CSV file is read when its delimiter, or a title above its header, was not detected.
fn with_csv_advice(error: DataFusionError) -> DataFusionError {
    let lacks_names = |columns: &[Column]| columns.len() == 1 || columns.iter().any(|column| column.name.is_empty());
    if !missing_column(&error).is_some_and(|(_, columns)| lacks_names(columns)) {
        return error;
    }
    plan_datafusion_err!(
        "{}\nIf this is a CSV file with lines above its header or another separator, say so: \
         CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '...' OPTIONS (skip_rows 1, delimiter ';').",
        error.strip_backtrace()
    )
}
