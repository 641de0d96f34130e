//! The planner rules. They do not change a query that calls no `gbm_` function.

mod aliases;
mod arguments;
mod bounded;
mod calls;
mod headroom;
pub mod model_names;
mod once;
mod prepared;
mod rescan;
mod train_exec;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::optimizer::OptimizerRule;

use self::aliases::SkipUsedAliases;
use self::arguments::NameFeatures;
use self::bounded::{WatchMemoryLimit, with_sorting_rule};
use self::once::EvaluateOnce;
use self::prepared::NamePreparedFeatures;
use self::rescan::TrainInScans;
use crate::aggregate::Aggregate;
use crate::memory::SessionPool;

/// Returns the [`SessionPool`] of the functions that the session already has, or else a new one.
///
/// Registering twice must reuse the first one, because the installed planner updates only that one.
pub fn session_pool(state: &SessionState) -> SessionPool {
    let registered = state.aggregate_functions().values().find_map(|function| function.inner().downcast_ref());
    let pool = registered.map(|Aggregate(function)| function.pool.clone()).unwrap_or_default();
    pool.set(&state.runtime_env().memory_pool);
    pool
}

/// Adds the planner rules to a session, unless the session already has them.
pub fn install(state: &mut SessionState, pool: SessionPool) -> Result<()> {
    if state.optimizers().iter().any(|rule| rule.name() == EvaluateOnce.name()) {
        return Ok(());
    }
    state.register_function_rewrite(Arc::new(NameFeatures))?;
    let mut rules = state.optimizers().to_vec();
    rules.insert(0, Arc::new(NamePreparedFeatures));
    rules.insert(0, Arc::new(SkipUsedAliases));
    rules.push(Arc::new(EvaluateOnce));
    let planner = Arc::new(WatchMemoryLimit { planner: state.query_planner().clone(), pool });
    let builder = SessionStateBuilder::new_from_existing(state.clone()).with_session_id(state.session_id().into());
    let builder = builder.with_physical_optimizer_rule(Arc::new(TrainInScans));
    let installed = builder.with_optimizer_rules(rules).with_query_planner(planner).build();
    *state = with_sorting_rule(&installed).unwrap_or(installed);
    Ok(())
}
