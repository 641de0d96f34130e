//! Runs a query so that it stops soon after it is cancelled or its result is dropped.
//!
//! Dropping a stream aborts the query's tasks, but a task ends only when it yields. A join or a sort can compute for a
//! long time without yielding. So every node of the plan, every join's filter and every sort's first key checks whether
//! the query has ended.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::exec_err;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::{ColumnarValue, LogicalPlan, Volatility, create_udf};
use datafusion::physical_expr::{LexOrdering, ScalarFunctionExpr};
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties, execute_stream,
};
use futures::StreamExt;
use tokio_util::sync::CancellationToken;

type Plan = Arc<dyn ExecutionPlan>;

/// An extension of a session's configuration, with the token that cancels the current statement.
pub struct Cancellation(pub CancellationToken);

/// Starts a plan, and returns its rows.
pub async fn execute_query(plan: LogicalPlan, state: &SessionState) -> Result<SendableRecordBatchStream> {
    let statement = state.config().get_extension::<Cancellation>();
    let ended = statement.map(|statement| statement.0.child_token()).unwrap_or_default();
    // `EXPLAIN ANALYZE` shows the plan that it runs, so there only the joins get a check.
    let is_shown = matches!(plan, LogicalPlan::Analyze(_));
    let add_checks = |node: Plan| {
        if is_shown && !node.name().contains("Join") {
            return Ok(Transformed::no(node));
        }
        // A checked key hides the order of a sort's rows, so the wrapper keeps the properties from before.
        let properties = node.properties().clone();
        let input = with_checked_expression(node, &ended, state.config_options())?;
        Ok(Transformed::yes(Arc::new(CheckedExec { input, properties, ended: ended.clone() }) as Plan))
    };
    let checked = state.create_physical_plan(&plan).await?.transform_up(add_checks)?.data;
    let (rows, end_on_drop) = (execute_stream(checked, state.task_ctx())?, ended.drop_guard());
    let schema = rows.schema();
    let rows = rows.inspect(move |_| {
        let _kept_with_the_stream = &end_on_drop;
    });
    Ok(Box::pin(RecordBatchStreamAdapter::new(schema, rows)))
}

fn check(ended: &CancellationToken) -> Result<()> {
    if ended.is_cancelled() { exec_err!("the statement was cancelled") } else { Ok(()) }
}

/// Returns a join or a sort whose filter or first key fails once the query has ended. Any other node stays as it is.
fn with_checked_expression(node: Plan, ended: &CancellationToken, config: &Arc<ConfigOptions>) -> Result<Plan> {
    const NAME: &str = "unless_cancelled";
    let checked_value = |value: &Arc<dyn PhysicalExpr>, data_type: DataType| {
        let ended = ended.clone();
        let pass_on = Arc::new(move |values: &[ColumnarValue]| check(&ended).map(|()| values[0].clone()));
        let function = create_udf(NAME, vec![data_type.clone()], data_type.clone(), Volatility::Immutable, pass_on);
        let result = Arc::new(Field::new(NAME, data_type, true));
        Arc::new(ScalarFunctionExpr::new(NAME, Arc::new(function), vec![value.clone()], result, config.clone()))
    };
    let checked = |filter: &JoinFilter| {
        let condition = checked_value(filter.expression(), DataType::Boolean);
        Some(JoinFilter::new(condition, filter.column_indices().into(), filter.schema().clone()))
    };
    if let Some(join) = node.downcast_ref::<HashJoinExec>()
        && let Some(filter) = join.filter()
    {
        join.builder().with_filter(checked(filter)).build_exec()
    } else if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>()
        && let Some(filter) = join.filter()
    {
        let (left, right, projection) =
            (join.left().clone(), join.right().clone(), join.projection().as_deref().map(Vec::from));
        Ok(Arc::new(NestedLoopJoinExec::try_new(left, right, checked(filter), join.join_type(), projection)?))
    } else if let Some(sort) = node.downcast_ref::<SortExec>()
        && sorts_all_rows(sort)?
    {
        let mut keys = sort.expr().to_vec();
        keys[0].expr = checked_value(&keys[0].expr, keys[0].expr.data_type(&sort.schema())?);
        let keys = LexOrdering::new(keys).expect("a sort has a key");
        Ok(Arc::new(SortExec::new(keys, sort.input().clone()).with_preserve_partitioning(sort.preserve_partitioning())))
    } else {
        Ok(node)
    }
}

/// A sort has shortcuts for a limit and for input that is in order already. A checked key would turn them off.
fn sorts_all_rows(sort: &SortExec) -> Result<bool> {
    Ok(sort.fetch().is_none() && !sort.input().properties().eq_properties.ordering_satisfy(sort.expr().clone())?)
}

/// Returns the rows of its input, and fails once the query has ended.
#[derive(Debug)]
struct CheckedExec {
    input: Plan,
    properties: Arc<PlanProperties>,
    ended: CancellationToken,
}

impl DisplayAs for CheckedExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for CheckedExec {
    fn name(&self) -> &str {
        "UnlessCancelledExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self {
            input: children.swap_remove(0),
            properties: self.properties.clone(),
            ended: self.ended.clone(),
        }))
    }

    fn execute(&self, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (rows, ended) = (self.input.execute(partition, task)?, self.ended.clone());
        Ok(Box::pin(RecordBatchStreamAdapter::new(rows.schema(), rows.map(move |batch| check(&ended).and(batch)))))
    }
}
