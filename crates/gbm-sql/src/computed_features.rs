//! Finds the SQL of the computed features in a `CREATE MODEL`, and plans such SQL on other columns later.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use arrow_gbm::query::feature_rules::is_same_name;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, plan_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, TableFactor, VisitMut, VisitorMut, visit_expressions,
    visit_expressions_mut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use crate::parse::syntax_tree::SyntaxTree;
use crate::rewrites::rewrite_syntax;
use crate::rewrites::time_zones::{InSessionZone, set_time_zone};

/// Returns the SQL of each feature that a statement's calls of `gbm_train` compute, by the feature's name.
///
/// A feature is left out if one row's columns do not decide it, as when it has a subquery or a parameter.
pub fn find_computed_features(statement: &Statement) -> Result<BTreeMap<String, String>> {
    let mut search = Search::default();
    _ = SyntaxTree(&mut statement.clone()).visit(&mut search);
    let mut features = BTreeMap::new();
    for (name, value) in search.features {
        let Some(sql) = without_table_names(value, &search.tables).filter(|value| !is_column(value, &name)) else {
            continue;
        };
        if let Some(other) = features.insert(name.clone(), sql.to_string()).filter(|other| *other != sql.to_string()) {
            return plan_err!(
                "the feature '{name}' is both {other} and {sql}. A named model can keep only one of them"
            );
        }
    }
    Ok(features)
}

/// Plans an expression on some columns, whose names may differ in case from those in the SQL.
pub fn plan_expression(state: &SessionState, sql: &str, columns: &DFSchema) -> Result<Expr> {
    let mut expr = Parser::new(&GenericDialect).try_with_sql(sql)?.parse_expr()?;
    _ = visit_expressions_mut(&mut expr, |part| {
        let name = match part {
            ast::Expr::Identifier(name) => name,
            ast::Expr::CompoundIdentifier(parts) => &mut parts[0],
            _ => return ControlFlow::<()>::Continue(()),
        };
        let names = columns.fields().iter().map(|field| field.name());
        if let [only] = Vec::from_iter(names.filter(|column| is_same_name(column, &name.value)))[..] {
            *name = Ident::with_quote('"', only);
        }
        ControlFlow::Continue(())
    });
    rewrite_syntax(&mut expr);
    let mut state = state.clone();
    state.config_mut().options_mut().execution.time_zone.get_or_insert("UTC".into());
    state.create_logical_expr_from_sql_expr(ast::ExprWithAlias { expr, alias: None }, columns)
}

/// Returns whether an expression's value may differ between sessions in different time zones.
pub fn depends_on_time_zone(state: &SessionState, sql: &str, columns: &DFSchema) -> Result<bool> {
    let plan_in = |zone| -> Result<Expr> {
        let mut state = state.clone();
        set_time_zone(&mut state, Some(zone))?;
        let coerced = plan_expression(&state, sql, columns)?.rewrite(&mut TypeCoercionRewriter::new(columns))?;
        Ok(coerced.data.transform_up(|part| InSessionZone.rewrite(part, columns, state.config_options()))?.data)
    };
    Ok(plan_in("+01:00")? != plan_in("+02:00")?)
}

#[derive(Default)]
struct Search {
    features: Vec<(String, ast::Expr)>,
    /// The names and the aliases of the statement's tables.
    tables: BTreeSet<String>,
}

impl VisitorMut for Search {
    type Break = ();

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<()> {
        match table {
            TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } => {
                self.tables.insert(normalize(&alias.name));
            }
            TableFactor::Table { name, .. } => {
                self.tables.extend(name.0.iter().filter_map(|part| part.as_ident()).map(normalize))
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<()> {
        let train = arrow_gbm::query::function("train").expect("the core has a function `train`");
        let arguments = arguments_of(expr, "gbm_train").unwrap_or_default();
        for (index, argument) in arguments.iter().enumerate().skip(1) {
            let fields = argument.map(struct_fields).unwrap_or_default();
            let is_last = index > 1 && index + 1 == arguments.len();
            if !(is_last && fields.iter().any(|(name, _)| train.resembles_option(name))) {
                self.features.extend(fields);
            }
        }
        ControlFlow::Continue(())
    }
}

fn normalize(name: &Ident) -> String {
    IdentNormalizer::new(true).normalize(name.clone())
}

/// Returns the arguments of a call of the function `name`. A wildcard is `None`.
fn arguments_of<'a>(expr: &'a ast::Expr, name: &str) -> Option<Vec<Option<&'a ast::Expr>>> {
    let ast::Expr::Function(ast::Function { name: called, args: FunctionArguments::List(list), .. }) = expr else {
        return None;
    };
    let value = |argument: &'a FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
        _ => None,
    };
    called.to_string().trim_matches('"').eq_ignore_ascii_case(name).then(|| list.args.iter().map(value).collect())
}

/// Returns the fields of a struct that is written out in any of SQL's three ways.
fn struct_fields(expr: &ast::Expr) -> Vec<(String, ast::Expr)> {
    let named = |value: &ast::Expr| match value {
        ast::Expr::Named { expr, name } => Some((name.value.clone(), expr.as_ref().clone())),
        _ => None,
    };
    let from_pair = |pair: &[Option<&ast::Expr>]| match pair {
        [Some(ast::Expr::Value(name)), Some(value)] => Some((name.clone().into_string()?, (*value).clone())),
        _ => None,
    };
    match expr {
        ast::Expr::Nested(inner) => struct_fields(inner),
        ast::Expr::Dictionary(fields) => {
            fields.iter().map(|field| (field.key.value.clone(), *field.value.clone())).collect()
        }
        ast::Expr::Struct { values, .. } => values.iter().filter_map(named).collect(),
        _ => arguments_of(expr, "named_struct").unwrap_or_default().chunks(2).filter_map(from_pair).collect(),
    }
}

fn is_column(value: &ast::Expr, name: &str) -> bool {
    matches!(value, ast::Expr::Identifier(column) if is_same_name(&column.value, name))
}

/// Rewrites `t.a` as `a`. Returns `None` if two tables' columns would get one name, or if the value needs more than a
/// row.
fn without_table_names(mut value: ast::Expr, tables: &BTreeSet<String>) -> Option<ast::Expr> {
    let needs_more = visit_expressions(&value, |part| match part {
        ast::Expr::Subquery(_) | ast::Expr::InSubquery { .. } | ast::Expr::Exists { .. } => ControlFlow::Break(()),
        ast::Expr::Function(ast::Function { over: Some(_), .. }) => ControlFlow::Break(()),
        ast::Expr::Value(literal) if matches!(literal.value, ast::Value::Placeholder(_)) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    let mut table_by_column = BTreeMap::new();
    let is_ambiguous = visit_expressions_mut(&mut value, |part| {
        if let ast::Expr::CompoundIdentifier(names) = part {
            let n_table_parts =
                names[..names.len() - 1].iter().take_while(|name| tables.contains(&normalize(name))).count();
            let table = names.drain(..n_table_parts).next_back().map(|table| normalize(&table));
            if *table_by_column.entry(normalize(&names[0])).or_insert(table.clone()) != table {
                return ControlFlow::Break(());
            }
            if let [column] = &names[..] {
                *part = ast::Expr::Identifier(column.clone());
            }
        }
        ControlFlow::Continue(())
    });
    (needs_more.is_continue() && is_ambiguous.is_continue()).then_some(value)
}
