//! Rewrites expressions to give Postgres' answer where DataFusion's answer differs.

mod bytes;
mod dates;
mod floats;
mod intervals;
pub mod time_zones;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::ScalarUDF;
use datafusion::optimizer::analyzer::function_rewrite::ApplyFunctionRewrites;
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::ast::VisitMut;

/// Applies the rewrites that work on the syntax tree, before planning.
pub fn rewrite_syntax(syntax: &mut impl VisitMut) {
    _ = syntax.visit(&mut time_zones::AtTimeZone);
    _ = syntax.visit(&mut bytes::HexText);
    _ = syntax.visit(&mut floats::WideFloats);
    _ = syntax.visit(&mut floats::ExactDecimals);
}

/// Adds the other rewrites to a session.
///
/// Most of them run after DataFusion's type coercion, which turns every implicit conversion into a cast. DataFusion
/// analyses some plans twice, so each rewrite must be idempotent.
pub fn register(ctx: &SessionContext) -> Result<()> {
    for function in functions() {
        ctx.register_udf(function);
    }
    let rewrites = ApplyFunctionRewrites::new(vec![Arc::new(time_zones::InSessionZone), Arc::new(intervals::ByLength)]);
    ctx.add_analyzer_rule(Arc::new(rewrites));
    ctx.add_analyzer_rule(Arc::new(intervals::ByLength));
    ctx.state_ref().write().register_expr_planner(Arc::new(dates::DatePlusTime))
}

/// Returns the functions that rewritten plans call. A cluster's scheduler and executors must register them too.
pub fn functions() -> [ScalarUDF; 2] {
    [time_zones::TimeZone::default().into(), intervals::JustifyHours::default().into()]
}
