//! Answers the parts of a query that read a system table which is always empty.
//!
//! Clients ask for keys, indexes and triggers in SQL that DataFusion cannot plan, and there never are any.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::DFSchema;
use datafusion::logical_expr::{EmptyRelation, LogicalPlan};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, SelectItem, SetExpr};

/// The system tables that are always empty, because no table here has keys, indexes, comments, collations and the like.
const EMPTY_SYSTEM_TABLES: &[&str] = &[
    "pg_attrdef",
    "pg_collation",
    "pg_constraint",
    "pg_depend",
    "pg_description",
    "pg_enum",
    "pg_event_trigger",
    "pg_extension",
    "pg_index",
    "pg_indexes",
    "pg_inherits",
    "pg_policy",
    "pg_publication",
    "pg_rewrite",
    "pg_sequence",
    "pg_statistic_ext",
    "pg_trigger",
];

/// Returns a plan with the query's columns and no rows, if the query reads one of the [`EMPTY_SYSTEM_TABLES`].
pub fn plan_if_empty(statement: &Statement) -> Option<LogicalPlan> {
    let Statement::Statement(statement) = statement else { return None };
    let ast::Statement::Query(query) = statement.as_ref() else { return None };
    let mut body = query.body.as_ref();
    while let SetExpr::SetOperation { left, .. } = body {
        body = left;
    }
    // A query with one column may be a count, which does return a row.
    let select = body.as_select().filter(|select| select.projection.len() > 1 && needs_empty_table(select))?;
    let name = |item: &SelectItem| match item {
        SelectItem::ExprWithAlias { alias, .. } => alias.value.to_lowercase(),
        other => other.to_string().rsplit('.').next().unwrap_or_default().to_lowercase(),
    };
    // Each column gets a different table name, because two columns may have the same name.
    let field =
        |(index, item)| (Some(format!("t{index}").into()), Arc::new(Field::new(name(item), DataType::Utf8, true)));
    let fields = select.projection.iter().enumerate().map(field).collect();
    let schema = DFSchema::new_with_metadata(fields, Default::default()).ok()?;
    Some(LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema: Arc::new(schema) }))
}

/// Returns whether every row of a query needs a row from one of the [`EMPTY_SYSTEM_TABLES`].
pub fn needs_empty_table(select: &ast::Select) -> bool {
    use ast::JoinOperator::{CrossJoin, Inner, Join};
    select.from.iter().any(|from| {
        let inner_joins =
            from.joins.iter().filter(|join| matches!(join.join_operator, Join(_) | Inner(_) | CrossJoin(_)));
        inner_joins.map(|join| &join.relation).chain([&from.relation]).any(is_empty_table)
    })
}

pub fn is_empty_table(table: &ast::TableFactor) -> bool {
    match table {
        ast::TableFactor::Table { name, .. } => {
            EMPTY_SYSTEM_TABLES.contains(&name.to_string().to_lowercase().trim_start_matches("pg_catalog."))
        }
        ast::TableFactor::Derived { subquery, .. } => subquery.body.as_select().is_some_and(needs_empty_table),
        _ => false,
    }
}
