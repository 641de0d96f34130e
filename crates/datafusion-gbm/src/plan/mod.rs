//! The planner rules. None changes a query that calls no `gbm_` function.

mod aliases;
mod arguments;
mod bounded;
mod headroom;
mod once;
mod prepared;
mod rescan;
mod train_exec;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::logical_expr::{Expr, WindowFunctionDefinition};
use datafusion::optimizer::OptimizerRule;

use self::aliases::SkipUsedAliases;
use self::arguments::NameFeatures;
use self::bounded::{WatchMemoryLimit, within_limit};
use self::once::EvaluateOnce;
use self::prepared::NamePreparedFeatures;
use self::rescan::TrainInScans;
use crate::aggregate::Aggregate;
use crate::function::SqlFunction;
use crate::memory::SessionPool;
use crate::scalar::Scalar;

/// The pool that the session's planner keeps up to date, or will once the rules are installed.
pub fn session_pool(state: &SessionState) -> SessionPool {
    let registered = state.aggregate_functions().values().find_map(|function| function.inner().downcast_ref());
    let pool = registered.map(|Aggregate(function)| function.pool.clone()).unwrap_or_default();
    pool.set(&state.runtime_env().memory_pool);
    pool
}

pub fn install(state: &mut SessionState, pool: SessionPool) -> Result<()> {
    if state.optimizers().iter().any(|rule| rule.name() == EvaluateOnce.name()) {
        return Ok(());
    }
    state.register_function_rewrite(Arc::new(NameFeatures))?;
    let mut rules = state.optimizers().to_vec();
    rules.insert(0, Arc::new(NamePreparedFeatures));
    rules.insert(0, Arc::new(SkipUsedAliases));
    rules.push(Arc::new(EvaluateOnce));
    let planner = Arc::new(WatchMemoryLimit(state.query_planner().clone(), pool));
    let builder = SessionStateBuilder::new_from_existing(state.clone()).with_session_id(state.session_id().into());
    let builder = builder.with_physical_optimizer_rule(Arc::new(TrainInScans));
    let installed = builder.with_optimizer_rules(rules).with_query_planner(planner).build();
    *state = within_limit(&installed).unwrap_or(installed);
    Ok(())
}

/// The function that an expression calls, if it is one of ours.
fn function_of(expr: &Expr) -> Option<&SqlFunction> {
    let aggregate = match expr {
        Expr::ScalarFunction(call) => return call.func.inner().downcast_ref().map(|Scalar(function)| function),
        Expr::AggregateFunction(call) => &call.func,
        Expr::WindowFunction(call) => match &call.fun {
            WindowFunctionDefinition::AggregateUDF(aggregate) => aggregate,
            WindowFunctionDefinition::WindowUDF(_) => return None,
        },
        _ => return None,
    };
    aggregate.inner().downcast_ref().map(|Aggregate(function)| function)
}
