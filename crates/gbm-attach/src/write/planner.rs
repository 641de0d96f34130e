//! Plans the statements that change an attached database.
//!
//! DataFusion would match the table's name in any case, as it does for a query, and would cast each value to the type
//! in which the column is read. So DataFusion plans only the statement's query, and [`crate::AttachedWrite`] takes the
//! rest from the syntax tree.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::Field;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Constraints, DFSchema, TableReference, not_impl_err, plan_err};
use datafusion::datasource::empty::EmptyTable;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{
    CreateMemoryTable, DdlStatement, DmlStatement, DropTable, Expr, LogicalPlan, LogicalPlanBuilder, WriteOp,
};
use datafusion::sql::parser::{DFParser, Statement};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::helpers::stmt_create_table::CreateTableBuilder;
use datafusion::sql::sqlparser::ast::{self};

use super::literals;
use crate::catalog::{AttachedSchema, SchemaResolver};
use crate::read::enums;

/// Plans any statement in a session that may have attached databases.
pub async fn plan(schemas: &dyn SchemaResolver, state: &SessionState, statement: &Statement) -> Result<LogicalPlan> {
    let write = match statement {
        Statement::Statement(statement) => plan_write(schemas, state, statement).await?,
        _ => None,
    };
    let plan = match write {
        Some(plan) => plan,
        None => gbm_sql::plan(state, statement).await?,
    };
    enums::apply_label_order(plan)
}

/// Plans a statement that creates, fills or drops a table of an attached database. Returns `None` for any other.
async fn plan_write(
    schemas: &dyn SchemaResolver,
    state: &SessionState,
    statement: &ast::Statement,
) -> Result<Option<LogicalPlan>> {
    let target = match statement {
        ast::Statement::CreateTable(create) if !create.temporary || create.name.0.len() > 1 => &create.name,
        ast::Statement::Insert(ast::Insert { table: ast::TableObject::TableName(name), .. }) => name,
        ast::Statement::Drop { object_type: ast::ObjectType::Table, names, .. } if names.len() == 1 => &names[0],
        _ => return Ok(None),
    };
    let name = table_reference(target, state)?;
    let Some(schema) = schemas.attached_schema(&name, state) else { return Ok(None) };
    Ok(Some(match statement {
        ast::Statement::CreateTable(create) => plan_create(name, create, state).await?,
        ast::Statement::Insert(insert) => plan_insert(name, insert, &schema, state).await?,
        &ast::Statement::Drop { if_exists, temporary: false, .. } => {
            LogicalPlan::Ddl(DdlStatement::DropTable(DropTable {
                name,
                if_exists,
                schema: Arc::new(DFSchema::empty()),
            }))
        }
        _ => return plan_err!("an attached database has no temporary tables"),
    }))
}

fn table_reference(name: &ast::ObjectName, state: &SessionState) -> Result<TableReference> {
    object_name_to_table_reference(name.clone(), state.config_options().sql_parser.enable_ident_normalization)
}

/// Returns the columns that an `INSERT` names, in its order.
pub(super) fn inserted_columns(insert: &ast::Insert, state: &SessionState) -> Result<Vec<String>> {
    let column = |name| match table_reference(name, state)? {
        TableReference::Bare { table: column } => Ok(column.to_string()),
        _ => plan_err!("INSERT takes plain names of columns, and {name} has several parts"),
    };
    insert.columns.iter().map(column).collect()
}

async fn plan_query(query: ast::Query, state: &SessionState) -> Result<LogicalPlan> {
    let plan = gbm_sql::plan(state, &Statement::Statement(Box::new(ast::Statement::Query(query.into())))).await?;
    match plan {
        LogicalPlan::Ddl(_) | LogicalPlan::Dml(_) => plan_err!("the rows for a table must come from SELECT or VALUES"),
        _ => Ok(plan),
    }
}

async fn plan_create(name: TableReference, create: &ast::CreateTable, state: &SessionState) -> Result<LogicalPlan> {
    let ast::CreateTable { or_replace, if_not_exists, .. } = *create;
    let supported = CreateTableBuilder::new(create.name.clone())
        .or_replace(or_replace)
        .if_not_exists(if_not_exists)
        .columns(create.columns.clone())
        .query(create.query.clone());
    // Any other clause makes the statement print differently from one that is rebuilt from the supported parts.
    let has_other_clause = supported.build().to_string() != create.to_string();
    let mut options = create.columns.iter().flat_map(|column| &column.options);
    let has_constraint =
        options.any(|option| !matches!(option.option, ast::ColumnOption::Null | ast::ColumnOption::NotNull));
    if has_other_clause || has_constraint {
        return not_impl_err!(
            "keys, defaults and table options in an attached database. Create the table with its own client"
        );
    }
    if or_replace && if_not_exists {
        return plan_err!("write OR REPLACE or IF NOT EXISTS, but not both");
    }
    let input = match &create.query {
        Some(query) => plan_query(query.as_ref().clone(), state).await?,
        None => LogicalPlanBuilder::empty(false).build()?,
    };
    Ok(LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(CreateMemoryTable {
        name,
        constraints: Constraints::default(),
        input: Arc::new(input),
        if_not_exists,
        or_replace,
        column_defaults: Vec::new(),
        temporary: false,
    })))
}

async fn plan_insert(
    name: TableReference,
    insert: &ast::Insert,
    schema: &AttachedSchema,
    state: &SessionState,
) -> Result<LogicalPlan> {
    // Without its columns and its rows, an `INSERT` that has no other clause prints as `INSERT INTO t DEFAULT VALUES`.
    let mut clauses = ast::Insert { into: true, has_table_keyword: false, columns: Vec::new(), ..insert.clone() };
    let source = clauses.source.take();
    if clauses.to_string() != format!("INSERT INTO {} DEFAULT VALUES", insert.table) {
        return not_impl_err!(
            "INSERT with OVERWRITE, REPLACE, ON CONFLICT, RETURNING or another clause in an attached database. \
             Use its own client"
        );
    }
    let input = match (insert.source.as_deref().and_then(literals::values_list), source) {
        (Some(rows), _) => {
            let plan = plan_struct(literals::computed_expressions(&rows, schema.database()), state).await?;
            with_parameter_types(plan, &rows, &inserted_columns(insert, state)?, name.table(), schema).await?
        }
        (None, Some(mut query)) => {
            literals::prepare_selected(&mut query, schema.database().has_typed_literals());
            plan_query(*query, state).await?
        }
        (None, None) => LogicalPlanBuilder::empty(false).build()?,
    };
    let target = provider_as_source(Arc::new(EmptyTable::new(input.schema().inner().clone())));
    Ok(LogicalPlan::Dml(DmlStatement::new(name, target, WriteOp::Insert(InsertOp::Append), Arc::new(input))))
}

/// Plans a query that returns the expressions as the fields of one struct, or no columns if there are no expressions.
/// DataFusion plans a struct with thousands of fields much faster than thousands of columns.
async fn plan_struct(values: Vec<ast::Expr>, state: &SessionState) -> Result<LogicalPlan> {
    if values.is_empty() {
        return LogicalPlanBuilder::empty(false).build();
    }
    let mut select = DFParser::parse_sql("SELECT NULL AS computed")?.remove(0).expect("there is one statement");
    if let Statement::Statement(statement) = &mut select
        && let ast::Statement::Query(query) = statement.as_mut()
        && let ast::SetExpr::Select(select) = query.body.as_mut()
        && let ast::SelectItem::ExprWithAlias { expr, .. } = &mut select.projection[0]
    {
        *expr = ast::Expr::Struct { values, fields: Vec::new() };
    }
    gbm_sql::plan(state, &select).await
}

/// Gives each bare placeholder in a `VALUES` list the type of its column, which the server reports to its client.
async fn with_parameter_types(
    plan: LogicalPlan,
    rows: &[&[ast::Expr]],
    named_columns: &[String],
    table: &str,
    schema: &AttachedSchema,
) -> Result<LogicalPlan> {
    let mut positions = HashMap::new();
    for (position, expr) in rows.iter().flat_map(|row| row.iter().enumerate()) {
        if let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(id), .. }) = expr {
            positions.insert(id, position);
        }
    }
    let Some(table) = schema.find_for_reading(table).filter(|_| !positions.is_empty()) else { return Ok(plan) };
    let columns = schema.database().columns(&table).await?;
    let column_at = |position: usize| match named_columns.get(position) {
        Some(name) => columns.iter().find(|column| schema.database().is_same_name(&column.name, name)),
        None => columns.get(position),
    };
    let set_type = |mut expr: Expr| {
        if let Expr::Placeholder(parameter) = &mut expr
            && let Some(column) = positions.get(&parameter.id).and_then(|&position| column_at(position))
        {
            parameter.field = Some(Arc::new(Field::new("", column.data_type.clone(), true)));
        }
        Ok(Transformed::yes(expr))
    };
    plan.map_expressions(|expr| expr.transform_up(set_type))?.data.recompute_schema()
}
