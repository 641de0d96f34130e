//! Recognises the calls of our functions in a logical plan.

use std::sync::Arc;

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

/// Returns the arguments of an expression for which [`function_of`] finds a function.
pub fn arguments_of(call: &mut Expr) -> &mut Vec<Expr> {
    match call {
        Expr::ScalarFunction(call) => &mut call.args,
        Expr::AggregateFunction(call) => &mut call.params.args,
        Expr::WindowFunction(call) => &mut call.params.args,
        _ => unreachable!("the expression is a call"),
    }
}

/// Makes an expression for which [`function_of`] finds a function call another one of the same kind.
pub fn set_function(call: &mut Expr, function: SqlFunction) {
    match call {
        Expr::ScalarFunction(call) => call.func = Arc::new(Scalar(function).into()),
        Expr::AggregateFunction(call) => call.func = Arc::new(Aggregate(function).into()),
        Expr::WindowFunction(call) => {
            call.fun = WindowFunctionDefinition::AggregateUDF(Arc::new(Aggregate(function).into()))
        }
        _ => unreachable!("the expression is a call"),
    }
}
