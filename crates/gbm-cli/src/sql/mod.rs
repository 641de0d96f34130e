//! Where DataFusion's SQL gives another answer than the standard and Postgres do, these rewrites give theirs.

mod dates;
mod intervals;
pub mod joins;
pub mod zones;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::ScalarUDF;
use datafusion::optimizer::analyzer::function_rewrite::ApplyFunctionRewrites;
use datafusion::prelude::SessionContext;

/// Adds the rewrites to a session.
///
/// Most run after DataFusion's type coercion, which has made every conversion a cast. DataFusion analyses some plans
/// twice, so each rewrite leaves its own result as it is.
pub fn register(ctx: &SessionContext) -> Result<()> {
    for function in functions() {
        ctx.register_udf(function);
    }
    let rewrites = ApplyFunctionRewrites::new(vec![Arc::new(zones::InSessionZone), Arc::new(intervals::ByLength)]);
    ctx.add_analyzer_rule(Arc::new(rewrites));
    ctx.add_analyzer_rule(Arc::new(intervals::ByLength));
    ctx.state_ref().write().register_expr_planner(Arc::new(dates::DatePlusTime))
}

/// Returns the functions that the rewrites call, which each role of a cluster must know too.
pub fn functions() -> [ScalarUDF; 2] {
    [zones::TimeZone::default().into(), intervals::JustifyHours::default().into()]
}
