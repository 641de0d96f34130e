//! Imitates Postgres' system catalog, `pg_catalog`, and its functions that describe the session.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::catalog::{CatalogProvider, MemorySchemaProvider, SchemaProvider};
use datafusion::common::{DFSchema, ScalarValue, exec_err, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{
    ColumnarValue, EmptyRelation, LogicalPlan, Signature, SimpleScalarUDF, Volatility, create_udf,
};
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Expr, FunctionArguments, SelectItem, SetExpr, visit_expressions_mut};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion_pg_catalog::pg_catalog::context::EmptyContextProvider;
use datafusion_pg_catalog::setup_pg_catalog;
use datafusion_pg_catalog::sql::PostgresCompatibilityParser;
use gbm_session::{Catalogs, LayeredSchema};

use super::settings::{SERVER_VERSION, Settings};

/// The system tables that are always empty, because no table here has keys, indexes, triggers and the like.
const EMPTY_SYSTEM_TABLES: &[&str] = &[
    "pg_constraint",
    "pg_depend",
    "pg_event_trigger",
    "pg_extension",
    "pg_index",
    "pg_inherits",
    "pg_policy",
    "pg_publication",
    "pg_rewrite",
    "pg_sequence",
    "pg_statistic_ext",
    "pg_trigger",
];

/// The system functions that always return NULL, because there are no comments, definitions or sizes to report.
const NULL_FUNCTIONS: &[&str] = &[
    "col_description",
    "obj_description",
    "pg_get_function_arguments",
    "pg_get_function_result",
    "pg_get_serial_sequence",
    "pg_get_viewdef",
    "pg_size_pretty",
    "pg_table_size",
    "pg_tablespace_location",
    "shobj_description",
];

/// The system functions that always return true.
const TRUE_FUNCTIONS: &[&str] = &["pg_function_is_visible", "pg_type_is_visible"];

/// Parses a query of the system catalog, and rewrites it so that DataFusion can plan it.
pub fn parse(sql: &str) -> Result<Vec<ast::Statement>> {
    let expression = |text: &str| Parser::new(&PostgreSqlDialect {}).try_with_sql(text)?.parse_expr();
    // The imitated catalog stores a type's input function by name, and has no table options.
    let sql = sql.replace("'pg_catalog.array_in'::regproc", "'array_in'").replace("c.reloptions || ", "");
    let mut statements = PostgresCompatibilityParser::new().parse(&sql)?;
    let _ = visit_expressions_mut(&mut statements, |expr| {
        // DataFusion requires a correlated scalar subquery to aggregate.
        if let Expr::Subquery(query) = expr
            && query.limit_clause.is_none()
            && let SetExpr::Select(select) = query.body.as_mut()
            && let [SelectItem::UnnamedExpr(value @ Expr::BinaryOp { .. })] = &mut select.projection[..]
        {
            *value = expression(&format!("max({value})")).unwrap_or(value.clone());
        }
        // Clients use `ARRAY(SELECT ...)` to list options, rules or roles, and there are none.
        if matches!(expr, Expr::Function(ast::Function { args: FunctionArguments::Subquery(_), .. })) {
            *expr = expression("CAST([] AS TEXT[])").unwrap_or(expr.clone());
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(statements)
}

/// Builds a session for queries of the system catalog. It sees the client's tables, but cannot query a file by path.
pub fn build_context(state: &SessionState, catalogs: &Catalogs, settings: &Settings) -> Result<SessionContext> {
    let builder = SessionStateBuilder::new()
        .with_default_features()
        .with_config(state.config().clone().with_target_partitions(1))
        .with_runtime_env(state.runtime_env().clone())
        .with_catalog_list(Arc::new(catalogs.clone()));
    let ctx = SessionContext::new_with_state(builder.build());
    setup_pg_catalog(&ctx, &state.config_options().catalog.default_catalog, EmptyContextProvider)
        .map_err(|error| *error)?;
    register_functions(&ctx, settings);
    let null_functions = NULL_FUNCTIONS.iter().map(|&name| (name, ScalarValue::Utf8(None)));
    let true_functions = TRUE_FUNCTIONS.iter().map(|&name| (name, true.into()));
    for (name, value) in null_functions.chain(true_functions) {
        let (signature, data_type) = (Signature::variadic_any(Volatility::Stable), value.data_type());
        let constant = Arc::new(move |_: &[ColumnarValue]| Ok(ColumnarValue::Scalar(value.clone())));
        ctx.register_udf(SimpleScalarUDF::new_with_signature(name, signature, data_type, constant).into());
    }
    // The `pg_settings` of datafusion-pg-catalog lacks settings that JDBC needs, so another table hides it.
    let upper = Arc::new(MemorySchemaProvider::new());
    upper.register_table("pg_settings".into(), ctx.read_batch(settings.to_batch()?)?.into_view())?;
    let lower = catalogs.schema("pg_catalog").ok_or_else(|| internal_datafusion_err!("there is no pg_catalog"))?;
    catalogs.register_schema("pg_catalog", Arc::new(LayeredSchema { upper, lower }))?;
    Ok(ctx)
}

type TextFunction = Box<dyn Fn(&[ColumnarValue]) -> Result<String> + Send + Sync>;

/// Registers `version`, `current_user` and the other functions that describe the session.
pub fn register_functions(ctx: &SessionContext, settings: &Settings) {
    let version = format!("PostgreSQL {SERVER_VERSION} (gbm {})", env!("CARGO_PKG_VERSION"));
    let register = |name: &str, arguments: Vec<DataType>, value: TextFunction| {
        let function = Arc::new(move |arguments: &[ColumnarValue]| Ok(ColumnarValue::Scalar(value(arguments)?.into())));
        ctx.register_udf(create_udf(name, arguments, DataType::Utf8, Volatility::Stable, function));
    };
    let database = ctx.state().config_options().catalog.default_catalog.clone();
    for (name, text) in [("version", version), ("current_database", database.clone()), ("current_catalog", database)] {
        register(name, vec![], Box::new(move |_| Ok(text.clone())));
    }
    for (name, setting) in [
        ("current_user", "session_authorization"),
        ("session_user", "session_authorization"),
        ("current_schema", "search_path"),
    ] {
        let settings = settings.clone();
        register(name, vec![], Box::new(move |_| settings.get(setting)));
    }
    let settings = settings.clone();
    let current_setting = move |arguments: &[ColumnarValue]| match arguments {
        [ColumnarValue::Scalar(ScalarValue::Utf8(Some(name)))] => settings.get(name),
        _ => exec_err!("current_setting takes the name of one setting"),
    };
    register("current_setting", vec![DataType::Utf8], Box::new(current_setting));
}

/// Returns a plan with the query's columns and no rows, if the query reads one of the [`EMPTY_SYSTEM_TABLES`].
///
/// Clients ask for keys, indexes and triggers in SQL that DataFusion cannot plan, and the answer is always empty.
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
fn needs_empty_table(select: &ast::Select) -> bool {
    use ast::JoinOperator::{CrossJoin, Inner, Join};
    let is_empty = |table: &ast::TableFactor| match table {
        ast::TableFactor::Table { name, .. } => {
            EMPTY_SYSTEM_TABLES.contains(&name.to_string().to_lowercase().trim_start_matches("pg_catalog."))
        }
        ast::TableFactor::Derived { subquery, .. } => subquery.body.as_select().is_some_and(needs_empty_table),
        _ => false,
    };
    select.from.iter().any(|from| {
        let inner_joins =
            from.joins.iter().filter(|join| matches!(join.join_operator, Join(_) | Inner(_) | CrossJoin(_)));
        inner_joins.map(|join| &join.relation).chain([&from.relation]).any(is_empty)
    })
}
