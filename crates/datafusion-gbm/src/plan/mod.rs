//! The planner rules. Each touches only the parts of a plan that call a `gbm_` function.

mod arguments;
mod bounded;
mod headroom;
mod once;
mod prepared;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::logical_expr::{Expr, WindowFunctionDefinition};
use datafusion::optimizer::OptimizerRule;

use self::arguments::NameFeatures;
use self::bounded::OneGroupAtATime;
use self::once::EvaluateOnce;
use self::prepared::NamePreparedFeatures;
use crate::aggregate::Aggregate;
use crate::function::SqlFunction;
use crate::scalar::Scalar;

pub fn install(state: &mut SessionState) -> Result<()> {
    if state.optimizers().iter().any(|rule| rule.name() == EvaluateOnce.name()) {
        return Ok(());
    }
    state.register_function_rewrite(Arc::new(NameFeatures))?;
    let mut rules = state.optimizers().to_vec();
    rules.insert(0, Arc::new(NamePreparedFeatures));
    rules.push(Arc::new(EvaluateOnce));
    let mut builder = SessionStateBuilder::new_from_existing(state.clone())
        .with_session_id(state.session_id().into())
        .with_optimizer_rules(rules);
    if let MemoryLimit::Finite(_) = state.runtime_env().memory_pool.memory_limit() {
        builder = builder.with_physical_optimizer_rule(Arc::new(OneGroupAtATime));
    }
    *state = builder.build();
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
