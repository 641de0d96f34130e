//! Answers what clients ask of Postgres' catalog and of its functions about the session.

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

use super::settings::{SERVER_VERSION, Settings};
use crate::catalogs::{Catalogs, Layers};

/// The catalogs of what no table here has.
const ABSENT: &[&str] = &[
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

/// Functions that describe what has no description here. They give NULL.
const UNDESCRIBED: &[&str] = &[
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

/// Rewrites a query of the catalog into SQL that DataFusion can plan.
pub fn parse(sql: &str) -> Result<Vec<ast::Statement>> {
    let expression = |text: &str| Parser::new(&PostgreSqlDialect {}).try_with_sql(text)?.parse_expr();
    // The catalog holds a type's function by its name, and no options of tables.
    let sql = sql.replace("'pg_catalog.array_in'::regproc", "'array_in'").replace("c.reloptions || ", "");
    let mut statements = PostgresCompatibilityParser::new().parse(&sql)?;
    let _ = visit_expressions_mut(&mut statements, |expr| {
        // A correlated subquery for one value must aggregate.
        if let Expr::Subquery(query) = expr
            && query.limit_clause.is_none()
            && let SetExpr::Select(select) = query.body.as_mut()
            && let [SelectItem::UnnamedExpr(value @ Expr::BinaryOp { .. })] = &mut select.projection[..]
        {
            *value = expression(&format!("max({value})")).unwrap_or(value.clone());
        }
        // `ARRAY(SELECT ...)` lists options, rules or roles, of which there are none.
        if matches!(expr, Expr::Function(ast::Function { args: FunctionArguments::Subquery(_), .. })) {
            *expr = expression("CAST([] AS TEXT[])").unwrap_or(expr.clone());
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(statements)
}

/// A session for queries of the catalog. It has the tables of `state`, and opens no file by its path.
pub fn context(state: &SessionState, catalogs: &Catalogs, settings: &Settings) -> Result<SessionContext> {
    let builder = SessionStateBuilder::new()
        .with_default_features()
        .with_config(state.config().clone().with_target_partitions(1));
    let builder = builder.with_runtime_env(state.runtime_env().clone()).with_catalog_list(Arc::new(catalogs.clone()));
    let ctx = SessionContext::new_with_state(builder.build());
    setup_pg_catalog(&ctx, &state.config_options().catalog.default_catalog, EmptyContextProvider)
        .map_err(|error| *error)?;
    register_functions(&ctx, settings);
    let nothing = UNDESCRIBED.iter().map(|&name| (name, ScalarValue::Utf8(None)));
    for (name, value) in nothing.chain(["pg_function_is_visible", "pg_type_is_visible"].map(|name| (name, true.into())))
    {
        let (signature, data_type) = (Signature::variadic_any(Volatility::Stable), value.data_type());
        let constant = Arc::new(move |_: &[ColumnarValue]| Ok(ColumnarValue::Scalar(value.clone())));
        ctx.register_udf(SimpleScalarUDF::new_with_signature(name, signature, data_type, constant).into());
    }
    // The crate's own table of settings lacks those that JDBC needs.
    let ours = Arc::new(MemorySchemaProvider::new());
    ours.register_table("pg_settings".into(), ctx.read_batch(settings.table()?)?.into_view())?;
    let theirs = catalogs.schema("pg_catalog").ok_or_else(|| internal_datafusion_err!("there is no pg_catalog"))?;
    catalogs.register_schema("pg_catalog", Arc::new(Layers([ours, theirs])))?;
    Ok(ctx)
}

type TextFunction = Box<dyn Fn(&[ColumnarValue]) -> Result<String> + Send + Sync>;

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

/// Clients ask for keys, indexes and triggers in SQL that DataFusion cannot plan. There are none, so such a query
/// gets its columns and no row. `None` for any other query.
pub fn nothing_for(statement: &Statement) -> Option<LogicalPlan> {
    let Statement::Statement(statement) = statement else { return None };
    let ast::Statement::Query(query) = statement.as_ref() else { return None };
    let mut body = query.body.as_ref();
    while let SetExpr::SetOperation { left, .. } = body {
        body = left;
    }
    // A query of one column may be a count, which has a row.
    let select = body.as_select().filter(|select| select.projection.len() > 1 && reads_absent(select))?;
    let name = |item: &SelectItem| match item {
        SelectItem::ExprWithAlias { alias, .. } => alias.value.to_lowercase(),
        other => other.to_string().rsplit('.').next().unwrap_or_default().to_lowercase(),
    };
    // The table's name keeps apart columns that have one name.
    let field =
        |(place, item)| (Some(format!("t{place}").into()), Arc::new(Field::new(name(item), DataType::Utf8, true)));
    let fields = select.projection.iter().enumerate().map(field).collect();
    let schema = DFSchema::new_with_metadata(fields, Default::default()).ok()?;
    Some(LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema: Arc::new(schema) }))
}

/// Whether each row needs one of an absent catalog.
fn reads_absent(select: &ast::Select) -> bool {
    use ast::JoinOperator::{CrossJoin, Inner, Join};
    let is_absent = |table: &ast::TableFactor| match table {
        ast::TableFactor::Table { name, .. } => {
            ABSENT.contains(&name.to_string().to_lowercase().trim_start_matches("pg_catalog."))
        }
        ast::TableFactor::Derived { subquery, .. } => subquery.body.as_select().is_some_and(reads_absent),
        _ => false,
    };
    select.from.iter().any(|from| {
        let needed = from.joins.iter().filter(|join| matches!(join.join_operator, Join(_) | Inner(_) | CrossJoin(_)));
        needed.map(|join| &join.relation).chain([&from.relation]).any(is_absent)
    })
}
