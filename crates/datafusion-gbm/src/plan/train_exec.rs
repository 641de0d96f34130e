//! The plan node that trains by scanning its input more than once, and so never holds the raw rows.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow_gbm::query::large::{self, Scan};
use datafusion::arrow::array::{ArrayRef, RecordBatch, new_null_array};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::{EquivalenceProperties, Partitioning};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, reset_plan_states};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties, collect, execute_stream,
};
use futures::{StreamExt, stream};
use tokio::runtime::Handle;

use crate::aggregate::Aggregate;
use crate::error::contained;
use crate::function::SqlFunction;
use crate::large::{RowReader, Rows, TRAIN, blocks, failure, within_pool};

type Plan = Arc<dyn ExecutionPlan>;

/// A call of an aggregate, and its `FILTER`.
type Call = (Arc<AggregateFunctionExpr>, Option<Arc<dyn PhysicalExpr>>);

/// The function, if this is a call of `gbm_train`.
pub fn training_of(call: &AggregateFunctionExpr) -> Option<&SqlFunction> {
    call.fun().inner().downcast_ref().map(|Aggregate(function)| function).filter(|function| function.name == TRAIN)
}

/// Stands for an ungrouped aggregation. Calls other than `gbm_train` share one scan of their own.
#[derive(Clone, Debug)]
pub struct TrainExec {
    input: Plan,
    calls: Vec<Call>,
    properties: Arc<PlanProperties>,
}

impl TrainExec {
    /// From the stage that reads the rows, and the schema of the result.
    pub fn new(first: &AggregateExec, schema: SchemaRef) -> Self {
        let (known, one) = (EquivalenceProperties::new(schema), Partitioning::UnknownPartitioning(1));
        let properties = Arc::new(PlanProperties::new(known, one, EmissionType::Final, Boundedness::Bounded));
        let calls = first.aggr_expr().iter().cloned().zip(first.filter_expr().iter().cloned()).collect();
        Self { input: first.input().clone(), calls, properties }
    }

    async fn row(self, task: Arc<TaskContext>) -> Result<RecordBatch> {
        let mut others = self.other_results(&task).await?.into_iter();
        let (mut columns, wanted, mut unread) = (Vec::new(), Arc::new(()), Some(self.input.clone()));
        for call in &self.calls {
            let Some(function) = training_of(&call.0).cloned() else {
                columns.extend(others.next());
                continue;
            };
            // The first scan runs the plan that `EXPLAIN ANALYZE` shows.
            let input = unread.take().map_or_else(|| reset_plan_states(self.input.clone()), Ok)?;
            let scans = Scans { input, call: call.clone(), task: task.clone(), runtime: Handle::current() };
            let wanted = Arc::downgrade(&wanted);
            let training = SpawnedTask::spawn_blocking(move || contained(|| scans.train(&function, wanted)));
            columns.push(training.join().await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))??);
        }
        Ok(RecordBatch::try_new(self.schema(), columns)?)
    }

    async fn other_results(&self, task: &Arc<TaskContext>) -> Result<Vec<ArrayRef>> {
        let (calls, filters): (Vec<_>, _) =
            self.calls.iter().filter(|call| training_of(&call.0).is_none()).cloned().unzip();
        if calls.is_empty() {
            return Ok(Vec::new());
        }
        let rows = Arc::new(CoalescePartitionsExec::new(reset_plan_states(self.input.clone())?));
        let plan = AggregateExec::try_new(
            AggregateMode::Single,
            PhysicalGroupBy::default(),
            calls,
            filters,
            rows,
            self.input.schema(),
        )?;
        Ok(collect(Arc::new(plan), task.clone()).await?.iter().flat_map(RecordBatch::columns).cloned().collect())
    }
}

/// One call's input, for a thread that may block.
struct Scans {
    input: Plan,
    call: Call,
    task: Arc<TaskContext>,
    runtime: Handle,
}

impl Scans {
    fn train(&self, function: &SqlFunction, wanted: std::sync::Weak<()>) -> Result<ArrayRef> {
        let (pool, begun, first_failure) = (self.task.memory_pool(), OnceLock::new(), OnceLock::new());
        let monitor = within_pool(function.monitor.as_ref(), pool, wanted);
        let scan = || -> Scan {
            let (is_first, first_failure) = (begun.set(()).is_ok(), &first_failure);
            let (batches, refused) = match self.batches(is_first) {
                Ok(batches) => (Some(batches), None),
                Err(error) => (None, Some(Err(error))),
            };
            // A later scan's failure suggests that the input has changed, which the core will say.
            let keep = move |error| match is_first {
                true => DataFusionError::from(first_failure.get_or_init(|| Arc::new(error))),
                false => error,
            };
            blocks(batches.into_iter().flatten().chain(refused).map(move |rows| rows.map_err(keep)), pool.as_ref())
        };
        let model = crate::threads::pooled(|| large::train(&scan, &monitor));
        match first_failure.into_inner() {
            Some(error) => Err(Arc::try_unwrap(error).unwrap_or_else(DataFusionError::Shared)),
            None => Ok(model.map_err(failure)?.unwrap_or_else(|| new_null_array(&function.core.result_type(), 1))),
        }
    }

    fn batches(&self, is_first: bool) -> Result<impl Iterator<Item = Result<Rows>> + Send> {
        // A pool's thread belongs to no runtime, and a plan spawns tasks as it starts.
        let _entered = self.runtime.enter();
        let ((call, filter), schema) = (&self.call, self.input.schema());
        let mut plan = if is_first { self.input.clone() } else { reset_plan_states(self.input.clone())? };
        if let Some(filter) = filter {
            plan = Arc::new(FilterExec::try_new(filter.clone(), plan)?);
        }
        let fields = call.expressions().iter().map(|own| own.return_field(&schema)).collect::<Result<Vec<_>>>()?;
        let mut reader = RowReader::new(&fields, &schema)?;
        let arguments = call.expressions().into_iter().zip((0..).map(|place: usize| place.to_string()));
        let mut stream = execute_stream(Arc::new(ProjectionExec::try_new(arguments, plan)?), self.task.clone())?;
        let batches = std::iter::from_fn(move || self.runtime.block_on(stream.next()));
        let batches = batches.filter(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0));
        Ok(batches.map(move |batch| Ok(reader.read(batch?.columns())?.0)))
    }
}

impl DisplayAs for TrainExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let calls = self.calls.iter().map(|(call, _)| call.name()).collect::<Vec<_>>().join(", ");
        match format {
            DisplayFormatType::TreeRender => write!(f, "aggr={calls}"),
            _ => write!(f, "{}: aggr=[{calls}]", self.name()),
        }
    }
}

impl ExecutionPlan for TrainExec {
    fn name(&self) -> &str {
        "GbmTrainExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        for expr in self.calls.iter().flat_map(|(call, filter)| call.expressions().into_iter().chain(filter.clone())) {
            if visit(&expr)? == TreeNodeRecursion::Stop {
                return Ok(TreeNodeRecursion::Stop);
            }
        }
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { input: children.swap_remove(0), ..Arc::unwrap_or_clone(self) }))
    }

    fn execute(&self, _: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::once(self.clone().row(task)))))
    }
}
