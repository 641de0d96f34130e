//! Turns a logical plan into a job for the scheduler.

use std::sync::Arc;

use arrow_gbm::Monitor;
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion_gbm::large::TRAIN;

use crate::job::Job;
use crate::scans::with_sendable_scans;
use crate::sendable::has_expression;

/// A session's connection to a scheduler.
#[derive(Clone)]
pub struct Client {
    /// Ballista's planner, which returns a plan that submits a job.
    pub ballista: Arc<dyn QueryPlanner + Send + Sync>,
    /// The scheduler's address, for error messages.
    pub scheduler: String,
    pub monitor: Arc<dyn Monitor + Send>,
}

impl Client {
    /// Returns a plan that runs `plan` as one job on the cluster.
    pub async fn plan_job(&self, plan: LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        // An empty relation may stand for one row, as in `SELECT 1`, and Ballista would return none.
        if let LogicalPlan::EmptyRelation(_) = plan {
            return DefaultPhysicalPlanner::default().create_physical_plan(&plan, session).await;
        }
        let is_train_call = |expr: &Expr| match expr {
            Expr::AggregateFunction(call) => call.func.name() == TRAIN,
            Expr::WindowFunction(call) => call.fun.name() == TRAIN,
            _ => false,
        };
        let trains = plan.exists(|node| has_expression(node, is_train_call))?;
        let plan = self.ballista.create_physical_plan(&with_sendable_scans(plan, session).await?, session).await?;
        let (scheduler, monitor) = (self.scheduler.clone(), self.monitor.clone());
        Job { schema: plan.schema(), plan, scheduler, monitor, trains }.into_plan()
    }
}
