//! Divides a query's plan into jobs for the scheduler, and steps that must run in the client.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{MemTable, Session};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchemaRef, ScalarValue, exec_err};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, Subquery, UserDefinedLogicalNode, UserDefinedLogicalNodeCore, lit,
};
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};

use crate::client::Client;
use crate::sendable::is_sendable;
use crate::shards::train_ungrouped_models;

type Plan = Arc<dyn ExecutionPlan>;

/// The query planner of a session that is connected to a cluster.
#[derive(Clone)]
pub struct ClientPlanner(pub Client);

impl fmt::Debug for ClientPlanner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.ballista.fmt(f)
    }
}

#[async_trait]
impl QueryPlanner for ClientPlanner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Plan> {
        if is_local(plan)? {
            return DefaultPhysicalPlanner::default().create_physical_plan(plan, session).await;
        }
        if let LogicalPlan::Explain(_) = plan {
            return self.0.plan_job(plan.clone(), session).await;
        }
        let plan = self.inline_scalar_subqueries(plan.clone(), session).await?;
        let plan = train_ungrouped_models(plan, &self.0, session).await?;
        if is_sendable(&plan)? {
            return self.0.plan_job(plan, session).await;
        }
        // Each largest subtree that can be sent becomes a job, and the client runs the nodes above the jobs.
        let divided = plan.transform_down(|node| match is_sendable(&node)? {
            true => Ok(Transformed::yes(LogicalPlan::Extension(Extension { node: Arc::new(OnCluster(node)) }))),
            false => Ok(Transformed::no(node)),
        })?;
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(self.clone())]);
        planner.create_physical_plan(&divided.data, session).await
    }
}

/// A subtree of a plan that runs as a job, below steps that run in the client.
#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
struct OnCluster(LogicalPlan);

impl UserDefinedLogicalNodeCore for OnCluster {
    fn name(&self) -> &str {
        "OnCluster"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.0.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        vec![]
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "OnCluster: {}", self.0.display())
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, _: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self(self.0.clone()))
    }
}

#[async_trait]
impl ExtensionPlanner for ClientPlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        _: &[Plan],
        session: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Plan>> {
        let Some(OnCluster(plan)) = node.as_any().downcast_ref() else { return Ok(None) };
        self.0.plan_job(plan.clone(), session).await.map(Some)
    }
}

/// Returns whether a statement only describes a table, or changes a table in this process's memory.
fn is_local(plan: &LogicalPlan) -> Result<bool> {
    Ok(match plan {
        LogicalPlan::DescribeTable(_) => true,
        LogicalPlan::Dml(change) => source_as_provider(&change.target)?.is::<MemTable>(),
        _ => false,
    })
}

impl ClientPlanner {
    /// Runs each uncorrelated scalar subquery as a separate job, and replaces the subquery with its value.
    ///
    /// Ballista would turn the subquery into a join, which fails inside an aggregate and copies a model to every row.
    async fn inline_scalar_subqueries(&self, plan: LogicalPlan, session: &dyn Session) -> Result<LogicalPlan> {
        let mut values = HashMap::new();
        for subquery in uncorrelated_subqueries(&plan)? {
            if let Entry::Vacant(entry) = values.entry(subquery) {
                let value = self.evaluate_subquery(&entry.key().subquery, session).await?;
                entry.insert(value);
            }
        }
        let inlined = plan.transform_up(|node| {
            let names = NamePreserver::new(&node);
            node.map_expressions(|expr| {
                let name = names.save(&expr);
                let inlined = expr.transform_up(|part| match &part {
                    Expr::ScalarSubquery(subquery) if values.contains_key(subquery) => {
                        Ok(Transformed::yes(lit(values[subquery].clone())))
                    }
                    _ => Ok(Transformed::no(part)),
                })?;
                Ok(inlined.update_data(|expr| name.restore(expr)))
            })
        })?;
        Ok(inlined.data)
    }

    async fn evaluate_subquery(&self, subquery: &LogicalPlan, session: &dyn Session) -> Result<ScalarValue> {
        let mut batches = collect(self.create_physical_plan(subquery, session).await?, session.task_ctx()).await?;
        batches.retain(|batch| batch.num_rows() > 0);
        match &batches[..] {
            [] => ScalarValue::try_from(subquery.schema().field(0).data_type()),
            [batch] if batch.num_rows() == 1 => ScalarValue::try_from_array(batch.column(0), 0),
            _ => exec_err!("Scalar subquery returned more than one row"),
        }
    }
}

fn uncorrelated_subqueries(plan: &LogicalPlan) -> Result<Vec<Subquery>> {
    let mut subqueries = Vec::new();
    let mut visit = |part: &Expr| {
        if let Expr::ScalarSubquery(subquery) = part
            && subquery.outer_ref_columns.is_empty()
        {
            subqueries.push(subquery.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply(|node| node.apply_expressions(|expr| expr.apply(&mut visit)))?;
    Ok(subqueries)
}
