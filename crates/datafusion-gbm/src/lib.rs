//! Gradient boosting as DataFusion functions. Training is an aggregate, a model is one binary value, and prediction
//! is a scalar function.
//!
//! ```
//! # #[tokio::main]
//! # async fn main() -> datafusion::error::Result<()> {
//! let ctx = datafusion::prelude::SessionContext::new();
//! datafusion_gbm::register(&ctx)?;
//! let sql = "WITH t AS (SELECT value AS x, value * value AS y FROM generate_series(1, 100))
//!            SELECT x, gbm_predict((SELECT gbm_train(y, x) FROM t), x) AS estimate FROM t";
//! assert_eq!(ctx.sql(sql).await?.count().await?, 100);
//! # Ok(())
//! # }
//! ```

mod aggregate;
mod documentation;
mod error;
mod function;
#[doc(hidden)]
pub mod large;
mod layout;
mod memory;
mod plan;
mod scalar;
mod settings;
mod struct_text;
mod table;
mod threads;

use std::sync::Arc;

pub use arrow_gbm::{Message, Messages, Monitor, Progress, ScoredRows};
use datafusion::error::Result;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use datafusion::prelude::SessionContext;

use crate::aggregate::Aggregate;
use crate::function::{FeatureSyntax, SqlFunction};
use crate::memory::SessionPool;
#[doc(hidden)]
pub use crate::plan::model_names;
use crate::scalar::Scalar;
use crate::table::Table;

/// Adds every `gbm_` function to a session, with the planner rules that they need.
///
/// The rules do not change queries that call none of these functions.
pub fn register(ctx: &SessionContext) -> Result<()> {
    register_with_monitor(ctx, Arc::new(()))
}

/// Does the same as [`register`], and adds a monitor that receives training's progress, notes and warnings.
///
/// Only the monitor can stop a model that is being trained. Dropping the query's stream does not.
pub fn register_with_monitor(ctx: &SessionContext, monitor: Arc<dyn Monitor + Send>) -> Result<()> {
    let state = ctx.state_ref();
    let mut state = state.write();
    let pool = plan::session_pool(&state);
    for function in SqlFunction::all(FeatureSyntax::AnyForm, monitor, pool.clone()) {
        if let Some(table) = Table::of(&function) {
            state.register_udtf(&function.name, Arc::new(table));
        }
        if function.core.is_aggregate() {
            state.register_udaf(Arc::new(Aggregate(function).into()))?;
        } else {
            state.register_udf(Arc::new(Scalar(function).into()))?;
        }
    }
    plan::install(&mut state, pool)
}

/// Returns the scalar functions, for a registry without planner rules. They accept features only as a struct.
pub fn scalar_functions() -> Vec<Arc<ScalarUDF>> {
    scalar_functions_with_monitor(Arc::new(()))
}

/// Returns the same as [`scalar_functions`], with a monitor that receives their warnings.
pub fn scalar_functions_with_monitor(monitor: Arc<dyn Monitor + Send>) -> Vec<Arc<ScalarUDF>> {
    let functions = SqlFunction::all(FeatureSyntax::StructOnly, monitor, SessionPool::default());
    functions
        .filter(|function| !function.core.is_aggregate())
        .map(|function| Arc::new(Scalar(function).into()))
        .collect()
}

/// Returns the aggregates, for a registry without planner rules. They accept features only as a struct.
pub fn aggregate_functions() -> Vec<Arc<AggregateUDF>> {
    aggregate_functions_with_monitor(Arc::new(()))
}

/// Returns the same as [`aggregate_functions`], with a monitor that receives their progress, notes and warnings.
pub fn aggregate_functions_with_monitor(monitor: Arc<dyn Monitor + Send>) -> Vec<Arc<AggregateUDF>> {
    let functions = SqlFunction::all(FeatureSyntax::StructOnly, monitor, SessionPool::default());
    functions
        .filter(|function| function.core.is_aggregate())
        .map(|function| Arc::new(Aggregate(function).into()))
        .collect()
}
