//! Recognises the calls of our functions in a logical plan.

use datafusion::logical_expr::{Expr, WindowFunctionDefinition};

use crate::aggregate::Aggregate;
use crate::function::SqlFunction;
use crate::scalar::Scalar;

/// Returns the function that an expression calls, if it is a `gbm_` function.
pub fn function_of(expr: &Expr) -> Option<&SqlFunction> {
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
