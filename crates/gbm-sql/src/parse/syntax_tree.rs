//! Reaches the sqlparser syntax tree inside one of DataFusion's statements.

use std::ops::ControlFlow;

use datafusion::sql::parser::{CopyToSource, Statement};
use datafusion::sql::sqlparser::ast::{self, VisitMut, VisitorMut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

/// Wraps a statement for sqlparser's visitors, which cannot enter DataFusion's `EXPLAIN` and `COPY` by themselves.
pub struct SyntaxTree<'a>(pub &'a mut Statement);

impl VisitMut for SyntaxTree<'_> {
    fn visit<V: VisitorMut>(&mut self, visitor: &mut V) -> ControlFlow<V::Break> {
        match &mut *self.0 {
            Statement::Statement(statement) => statement.visit(visitor),
            Statement::Explain(explain) => SyntaxTree(&mut explain.statement).visit(visitor),
            Statement::CopyTo(copy) => match &mut copy.source {
                CopyToSource::Query(query) => query.visit(visitor),
                CopyToSource::Relation(_) => ControlFlow::Continue(()),
            },
            _ => ControlFlow::Continue(()),
        }
    }
}

/// Returns the statement under `EXPLAIN`, or else the statement itself.
pub fn unwrap_explain(statement: &mut Statement) -> &mut Statement {
    match statement {
        Statement::Explain(explain) => &mut explain.statement,
        other => other,
    }
}

pub fn query_statement(query: Box<ast::Query>) -> Statement {
    Statement::Statement(Box::new(ast::Statement::Query(query)))
}

/// Parses a query that is written in this crate.
pub(crate) fn query_template(sql: &str) -> Box<ast::Query> {
    Parser::new(&GenericDialect)
        .try_with_sql(sql)
        .and_then(|mut parser| parser.parse_query())
        .expect("the query is valid")
}

/// Calls `visit` on each expression that is not within a subquery, inner ones first.
pub(crate) fn visit_outside_subqueries(tree: &mut impl VisitMut, visit: impl FnMut(&mut ast::Expr)) {
    _ = tree.visit(&mut OutsideSubqueries { visit, query_depth: 0 });
}

struct OutsideSubqueries<F> {
    visit: F,
    query_depth: usize,
}

impl<F: FnMut(&mut ast::Expr)> VisitorMut for OutsideSubqueries<F> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut ast::Query) -> ControlFlow<()> {
        self.query_depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut ast::Query) -> ControlFlow<()> {
        self.query_depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<()> {
        if self.query_depth == 0 {
            (self.visit)(expr);
        }
        ControlFlow::Continue(())
    }
}
