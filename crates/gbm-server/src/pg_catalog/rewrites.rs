//! Rewrites a query of the system catalog, beyond what `datafusion-pg-catalog` does, so that DataFusion can plan it.

use std::ops::ControlFlow;

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    self, Expr, FunctionArguments, JoinConstraint, JoinOperator, SelectItem, SetExpr, TableFactor, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion_pg_catalog::sql::PostgresCompatibilityParser;

use super::empty_tables::{is_empty_table, needs_empty_table};

/// The imitated catalog stores a type's functions by name, and has no table options.
const REPLACED_TEXT: &[(&str, &str)] = &[
    ("'pg_catalog.array_in'::regproc", "'array_in'"),
    ("typreceive != 0 OR typsend != 0", "typreceive != '-' OR typsend != '-'"),
    ("c.reloptions || ", ""),
];

/// The system views that the library leaves empty or fills wrongly, as queries.
const SYSTEM_VIEWS: &[(&str, &str)] = &[
    (
        "pg_views",
        "SELECT n.nspname AS schemaname, c.relname AS viewname, 'postgres' AS viewowner, NULL::text AS definition
     FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE c.relkind = 'v'",
    ),
    (
        "pg_tables",
        "SELECT n.nspname AS schemaname, c.relname AS tablename, 'postgres' AS tableowner, NULL::text AS tablespace,
            false AS hasindexes, false AS hasrules, false AS hastriggers, false AS rowsecurity
     FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE c.relkind = 'r'",
    ),
];

/// Selects the ids of the tables, with their schemas as `n` and themselves as `c`.
const TABLE_IDS: &str =
    "SELECT c.oid FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace";

/// How the recursive query begins with which asyncpg looks up the types that it does not know.
const ASYNCPG_TYPE_LOOKUP: &str = "WITH RECURSIVE typeinfo_tree(";
/// A query with the same answer for arrays, which are the only such types that the server sends.
const ARRAY_TYPE_LOOKUP: &str = "
    SELECT t.oid, 'pg_catalog' AS ns, t.typname AS name, 'b' AS kind, NULL AS basetype, t.typelem AS elemtype,
        ',' AS elemdelim, NULL AS range_subtype, NULL AS attrtypoids, item.typname AS elemtype_name
    FROM pg_catalog.pg_type t JOIN pg_catalog.pg_type item ON item.oid = t.typelem WHERE t.oid = ANY($1::oid[])";

pub fn parse(sql: &str) -> Result<Vec<ast::Statement>> {
    if sql.starts_with(ASYNCPG_TYPE_LOOKUP) {
        return Ok(parser(ARRAY_TYPE_LOOKUP)?.parse_statements()?);
    }
    let sql = REPLACED_TEXT.iter().fold(sql.to_owned(), |sql, (old, new)| sql.replace(old, new));
    let mut statements = PostgresCompatibilityParser::new().parse(&sql)?;
    match statements.visit(&mut Rewrites) {
        ControlFlow::Break(error) => Err(error.into()),
        ControlFlow::Continue(()) => Ok(statements),
    }
}

fn parser(sql: &str) -> Result<Parser<'static>, ParserError> {
    Parser::new(&PostgreSqlDialect {}).try_with_sql(sql)
}

fn replace<T>(part: &mut T, replacement: Result<T, ParserError>) -> ControlFlow<ParserError> {
    replacement.map(|new| *part = new).map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

struct Rewrites;

impl VisitorMut for Rewrites {
    type Break = ParserError;

    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<ParserError> {
        // The library's `pg_class` has no column for a table's options.
        for item in select.projection.iter_mut().filter(|item| item.to_string().ends_with(".reloptions")) {
            *item = SelectItem::ExprWithAlias { expr: Expr::value(ast::Value::Null), alias: "reloptions".into() };
        }
        // An outer join with an empty table needs no condition.
        for join in
            select.from.iter_mut().flat_map(|from| &mut from.joins).filter(|join| is_empty_table(&join.relation))
        {
            if let JoinOperator::Left(JoinConstraint::On(on)) | JoinOperator::LeftOuter(JoinConstraint::On(on)) =
                &mut join.join_operator
            {
                *on = Expr::value(ast::Value::Boolean(false));
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<ParserError> {
        let TableFactor::Table { name, alias, .. } = table else { return ControlFlow::Continue(()) };
        let name = name.to_string().to_lowercase();
        let Some((name, query)) = SYSTEM_VIEWS.iter().find(|(view, _)| *view == name.trim_start_matches("pg_catalog."))
        else {
            return ControlFlow::Continue(());
        };
        let sql = format!("({query}) {}", alias.as_ref().map_or(name.to_string(), |alias| alias.name.to_string()));
        replace(table, parser(&sql).and_then(|mut parser| parser.parse_table_factor()))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<ParserError> {
        let Some(sql) = replacement_of(expr) else { return ControlFlow::Continue(()) };
        replace(expr, parser(&sql).and_then(|mut parser| parser.parse_expr()))
    }
}

fn is_null(expr: &Expr) -> bool {
    matches!(expr, Expr::Value(literal) if literal.value == ast::Value::Null)
}

/// Returns the SQL of an expression that DataFusion can plan in place of this one, if it needs one.
fn replacement_of(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Subquery(query) => {
            let SetExpr::Select(select) = query.body.as_ref() else { return None };
            let (SelectItem::UnnamedExpr(value) | SelectItem::ExprWithAlias { expr: value, .. }) =
                select.projection.first()?
            else {
                return None;
            };
            if needs_empty_table(select) && !value.to_string().to_lowercase().contains("count(") {
                return Some("NULL".into());
            }
            // DataFusion requires a correlated scalar subquery to aggregate.
            let needs_aggregate = query.limit_clause.is_none() && matches!(value, Expr::BinaryOp { .. });
            needs_aggregate.then(|| expr.to_string().replacen(&value.to_string(), &format!("max({value})"), 1))
        }
        Expr::Case { conditions, else_result, .. } => {
            conditions.iter().map(|when| &when.result).chain(else_result.as_deref()).all(is_null).then(|| "NULL".into())
        }
        // Clients use `ARRAY(SELECT ...)` to list options, rules or roles, and there are none.
        Expr::Function(ast::Function { args: FunctionArguments::Subquery(_), .. }) => Some("CAST([] AS TEXT[])".into()),
        // The library takes every table to be in the search path.
        Expr::Function(call) if call.name.to_string().ends_with("pg_table_is_visible") => {
            Some(format!("({} IN ({TABLE_IDS} WHERE n.nspname IN (current_schema(), 'pg_catalog')))", call.args))
        }
        // It looks up a table's name only if that is a literal.
        Expr::Cast { expr: name, data_type: ast::DataType::Regclass, .. } if name.to_string().starts_with('$') => {
            Some(format!(
                "({TABLE_IDS} WHERE replace({name}, '\"', '') IN (n.nspname || '.' || c.relname, \
             CASE WHEN n.nspname = current_schema() THEN c.relname END))"
            ))
        }
        _ => None,
    }
}
