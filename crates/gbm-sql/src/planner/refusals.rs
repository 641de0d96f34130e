//! Refuses the clauses that DataFusion would silently ignore.

use std::ops::ControlFlow;

use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArguments, TableFactor, VisitMut, VisitorMut,
};

use crate::parse::syntax_tree::SyntaxTree;

/// Returns the error message for a statement's first unsupported clause.
pub fn find_unsupported_clause(statement: &mut Statement) -> Option<&'static str> {
    SyntaxTree(statement).visit(&mut Unsupported).break_value()
}

/// Finds the clauses that DataFusion parses, and then either ignores or refuses with a dump of the syntax tree.
struct Unsupported;

impl VisitorMut for Unsupported {
    type Break = &'static str;

    fn pre_visit_statement(&mut self, statement: &mut ast::Statement) -> ControlFlow<Self::Break> {
        let ast::Statement::Delete(delete) = statement else { return ControlFlow::Continue(()) };
        let (ast::FromTable::WithFromKeyword(tables) | ast::FromTable::WithoutKeyword(tables)) = &delete.from;
        match tables.iter().any(|table| matches!(table.relation, TableFactor::Table { sample: Some(_), .. })) {
            true => ControlFlow::Break("DELETE takes no sample. Choose rows with WHERE"),
            false => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<Self::Break> {
        match select {
            ast::Select { prewhere: Some(_), .. } => ControlFlow::Break("PREWHERE is not supported. Write WHERE"),
            ast::Select { connect_by, .. } if !connect_by.is_empty() => {
                ControlFlow::Break("CONNECT BY is not supported. Write WITH RECURSIVE")
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Self::Break> {
        match table {
            TableFactor::Table { version, partitions, .. } if version.is_some() || !partitions.is_empty() => {
                ControlFlow::Break("a table's versions and partitions cannot be named. Choose rows with WHERE")
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Self::Break> {
        let ast::Expr::Function(ast::Function { name, args: FunctionArguments::List(list), .. }) = expr else {
            return ControlFlow::Continue(());
        };
        if let [_, FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Value(pattern)))] = &list.args[..]
            && ["to_char", "date_format"].contains(&name.to_string().to_lowercase().as_str())
            && pattern.value.clone().into_string().is_some_and(|pattern| formats_nothing(&pattern))
        {
            return ControlFlow::Break("to_char takes a pattern of strftime: write '%Y-%m-%d' for 'YYYY-MM-DD'");
        }
        match list.args.iter().any(|arg| matches!(arg, FunctionArg::Unnamed(FunctionArgExpr::WildcardWithOptions(_)))) {
            true => ControlFlow::Break(EXCEPT_IN_A_CALL),
            false => ControlFlow::Continue(()),
        }
    }
}

/// Returns whether `to_char` would return this pattern unchanged, as it does a Postgres pattern such as `YYYY-MM`.
/// `pretty` and `ISO8601` are DataFusion's formats for durations.
fn formats_nothing(pattern: &str) -> bool {
    !pattern.contains('%') && !["pretty", "ISO8601"].contains(&pattern)
}

const EXCEPT_IN_A_CALL: &str = "EXCEPT, EXCLUDE and REPLACE cannot follow a * inside a call. Put them in a subquery: \
    SELECT gbm_train(y, t.*) FROM (SELECT * EXCEPT (id) FROM sales) t";
