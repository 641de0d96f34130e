//! Cuts a plan that runs on one machine into jobs for the scheduler, and the steps that must stay with the client.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::sync::{Arc, LazyLock};

use arrow_gbm::Monitor;
use async_trait::async_trait;
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::catalog::{MemTable, Session};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchemaRef, ScalarValue, exec_err};
use datafusion::config::ConfigOptions;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, Subquery, UserDefinedLogicalNode, UserDefinedLogicalNodeCore, lit,
};
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};
use datafusion_gbm::large::TRAIN;

use crate::job::Job;
use crate::scans::with_sendable_scans;
use crate::shards::with_models_trained;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Clone)]
pub struct ClientPlanner {
    pub ballista: Arc<dyn QueryPlanner + Send + Sync>,
    pub scheduler: String,
    pub monitor: Arc<dyn Monitor + Send>,
}

impl fmt::Debug for ClientPlanner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ballista.fmt(f)
    }
}

#[async_trait]
impl QueryPlanner for ClientPlanner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Plan> {
        if is_local(plan)? {
            return DefaultPhysicalPlanner::default().create_physical_plan(plan, session).await;
        }
        if let LogicalPlan::Explain(_) = plan {
            return self.job(plan.clone(), session).await;
        }
        let plan = self.with_subqueries_answered(plan.clone(), session).await?;
        let plan = with_models_trained(plan, self, session).await?;
        if is_sendable(&plan)? {
            return self.job(plan, session).await;
        }
        let cut = plan.transform_down(|node| match is_sendable(&node)? {
            true => Ok(Transformed::yes(LogicalPlan::Extension(Extension { node: Arc::new(OnCluster(node)) }))),
            false => Ok(Transformed::no(node)),
        })?;
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(self.clone())]);
        planner.create_physical_plan(&cut.data, session).await
    }
}

/// Whether a plan means the same after it has been sent. DataFusion's encoding drops these parts without a word.
pub fn is_sendable(plan: &LogicalPlan) -> Result<bool> {
    static DEFAULTS: LazyLock<ConfigOptions> = LazyLock::new(ConfigOptions::default);
    let loses_a_clause = |expr: &Expr| match expr {
        Expr::WindowFunction(call) => {
            call.params.filter.is_some() || call.params.null_treatment == Some(NullTreatment::IgnoreNulls)
        }
        // The session's time zone, which `to_timestamp` holds within it.
        Expr::ScalarFunction(call) => call.func.inner().with_updated_config(&DEFAULTS).is_some_and(|f| f != *call.func),
        _ => false,
    };
    let is_damaged = plan.exists(|node| match node {
        // Its options, and the folder that its path starts from.
        LogicalPlan::Copy(_) => Ok(true),
        // An executor that is lost would leave its files behind, and its successor would write the rows again.
        LogicalPlan::Dml(_) => Ok(true),
        // Its columns.
        LogicalPlan::EmptyRelation(empty) => Ok(!empty.schema.fields().is_empty()),
        // The table that its steps share.
        LogicalPlan::RecursiveQuery(_) => Ok(true),
        LogicalPlan::TableScan(scan) if source_as_provider(&scan.source)?.is::<CteWorkTable>() => Ok(true),
        _ => has_expression(node, loses_a_clause),
    })?;
    Ok(!is_damaged)
}

fn has_expression(node: &LogicalPlan, test: impl Fn(&Expr) -> bool) -> Result<bool> {
    let search = node.apply_expressions(|expr| {
        Ok(if expr.exists(|part| Ok(test(part)))? { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    Ok(search? == TreeNodeRecursion::Stop)
}

/// A part of a plan that runs as a job, beneath steps that the client runs.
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
        self.job(plan.clone(), session).await.map(Some)
    }
}

/// Whether the statement only describes a table, or changes one that lives in this process.
fn is_local(plan: &LogicalPlan) -> Result<bool> {
    Ok(match plan {
        LogicalPlan::DescribeTable(_) => true,
        LogicalPlan::Dml(change) => source_as_provider(&change.target)?.is::<MemTable>(),
        _ => false,
    })
}

impl ClientPlanner {
    pub async fn job(&self, plan: LogicalPlan, session: &dyn Session) -> Result<Plan> {
        // Ballista would give this no row, where it stands for one.
        if let LogicalPlan::EmptyRelation(_) = plan {
            return DefaultPhysicalPlanner::default().create_physical_plan(&plan, session).await;
        }
        let trains = |expr: &Expr| match expr {
            Expr::AggregateFunction(call) => call.func.name() == TRAIN,
            Expr::WindowFunction(call) => call.fun.name() == TRAIN,
            _ => false,
        };
        let trains = plan.exists(|node| has_expression(node, trains))?;
        let plan = self.ballista.create_physical_plan(&with_sendable_scans(plan, session).await?, session).await?;
        let (scheduler, monitor) = (self.scheduler.clone(), self.monitor.clone());
        Job { schema: plan.schema(), plan, scheduler, monitor, trains }.into_plan()
    }

    /// Runs each scalar subquery as a job of its own and puts its value in its place. Ballista would make it a join,
    /// which fails inside an aggregate and puts a model on every row.
    async fn with_subqueries_answered(&self, plan: LogicalPlan, session: &dyn Session) -> Result<LogicalPlan> {
        let mut answers = HashMap::new();
        for subquery in uncorrelated_subqueries(&plan)? {
            if let Entry::Vacant(entry) = answers.entry(subquery) {
                let answer = self.answer(&entry.key().subquery, session).await?;
                entry.insert(answer);
            }
        }
        let answered = plan.transform_up(|node| {
            let names = NamePreserver::new(&node);
            node.map_expressions(|expr| {
                let name = names.save(&expr);
                let answered = expr.transform_up(|part| match &part {
                    Expr::ScalarSubquery(subquery) if answers.contains_key(subquery) => {
                        Ok(Transformed::yes(lit(answers[subquery].clone())))
                    }
                    _ => Ok(Transformed::no(part)),
                })?;
                Ok(answered.update_data(|expr| name.restore(expr)))
            })
        })?;
        Ok(answered.data)
    }

    async fn answer(&self, subquery: &LogicalPlan, session: &dyn Session) -> Result<ScalarValue> {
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
    let mut found = Vec::new();
    let mut visit = |part: &Expr| {
        if let Expr::ScalarSubquery(subquery) = part
            && subquery.outer_ref_columns.is_empty()
        {
            found.push(subquery.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply(|node| node.apply_expressions(|expr| expr.apply(&mut visit)))?;
    Ok(found)
}
