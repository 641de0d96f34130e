//! The plan node that trains by scanning its input more than once, so that the raw rows are never all in memory.

use std::fmt;
use std::sync::{Arc, OnceLock, Weak};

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
use crate::error::catch_panic;
use crate::function::SqlFunction;
use crate::large::{RowReader, Rows, TRAIN, into_blocks, monitor_with_pool, train_error};
use crate::threads::run_in_pool;

type Plan = Arc<dyn ExecutionPlan>;

/// A call of an aggregate function.
#[derive(Clone, Debug)]
struct Call {
    aggregate: Arc<AggregateFunctionExpr>,
    /// The condition of its `FILTER` clause.
    filter: Option<Arc<dyn PhysicalExpr>>,
}

/// Returns the called function if it is `gbm_train`.
pub fn train_function(call: &AggregateFunctionExpr) -> Option<&SqlFunction> {
    call.fun().inner().downcast_ref().map(|Aggregate(function)| function).filter(|function| function.name == TRAIN)
}

/// Replaces an ungrouped aggregation. Each `gbm_train` scans the input separately, and all other calls share one scan.
#[derive(Clone, Debug)]
pub struct TrainExec {
    input: Plan,
    calls: Vec<Call>,
    properties: Arc<PlanProperties>,
}

impl TrainExec {
    /// `first` is the stage of the aggregation that reads the rows, and `schema` is that of the final result.
    pub fn new(first: &AggregateExec, schema: SchemaRef) -> Self {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Final,
            Boundedness::Bounded,
        ));
        let calls = first.aggr_expr().iter().cloned().zip(first.filter_expr().iter().cloned());
        let calls = calls.map(|(aggregate, filter)| Call { aggregate, filter }).collect();
        Self { input: first.input().clone(), calls, properties }
    }

    /// Returns the one row of the result, with a column for each call.
    async fn evaluate(self, task: Arc<TaskContext>) -> Result<RecordBatch> {
        let mut other_results = self.evaluate_other_calls(&task).await?.into_iter();
        let (mut columns, mut unscanned_input) = (Vec::new(), Some(self.input.clone()));
        // Dropping this future drops `query_alive`, which stops the training thread.
        let query_alive = Arc::new(());
        for call in &self.calls {
            let Some(function) = train_function(&call.aggregate).cloned() else {
                columns.extend(other_results.next());
                continue;
            };
            // The first scan runs the original plan, whose metrics `EXPLAIN ANALYZE` shows. Later scans run copies.
            let input = unscanned_input.take().map_or_else(|| reset_plan_states(self.input.clone()), Ok)?;
            let scanner = Scanner { input, call: call.clone(), task: task.clone(), runtime: Handle::current() };
            let query_alive = Arc::downgrade(&query_alive);
            let training = SpawnedTask::spawn_blocking(move || catch_panic(|| scanner.train(&function, query_alive)));
            columns.push(training.join().await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))??);
        }
        Ok(RecordBatch::try_new(self.schema(), columns)?)
    }

    /// Returns the results of the calls other than `gbm_train`, in order.
    async fn evaluate_other_calls(&self, task: &Arc<TaskContext>) -> Result<Vec<ArrayRef>> {
        let other_calls = self.calls.iter().filter(|call| train_function(&call.aggregate).is_none());
        let (calls, filters): (Vec<_>, _) =
            other_calls.map(|call| (call.aggregate.clone(), call.filter.clone())).unzip();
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

/// Scans the input of one `gbm_train`, from a thread that is allowed to block.
struct Scanner {
    input: Plan,
    call: Call,
    task: Arc<TaskContext>,
    runtime: Handle,
}

impl Scanner {
    /// Returns the model, or NULL if there are no rows to train on.
    fn train(&self, function: &SqlFunction, query_alive: Weak<()>) -> Result<ArrayRef> {
        let (pool, has_scanned, first_scan_error) = (self.task.memory_pool(), OnceLock::new(), OnceLock::new());
        let monitor = monitor_with_pool(function.monitor.as_ref(), pool, query_alive);
        let scan = || -> Scan {
            let (is_first, first_scan_error) = (has_scanned.set(()).is_ok(), &first_scan_error);
            let (batches, start_error) = match self.start_scan(is_first) {
                Ok(batches) => (Some(batches), None),
                Err(error) => (None, Some(Err(error))),
            };
            // An error in the first scan is the query's, and is reported unchanged. An error in a later scan suggests
            // that the input has changed, so the core's message is reported instead.
            let record_error = move |error| match is_first {
                true => DataFusionError::from(first_scan_error.get_or_init(|| Arc::new(error))),
                false => error,
            };
            let batches = batches.into_iter().flatten().chain(start_error);
            into_blocks(batches.map(move |rows| rows.map_err(record_error)), pool.as_ref())
        };
        let model = run_in_pool(|| large::train(&scan, &monitor));
        match first_scan_error.into_inner() {
            Some(error) => Err(Arc::try_unwrap(error).unwrap_or_else(DataFusionError::Shared)),
            None => Ok(model.map_err(train_error)?.unwrap_or_else(|| new_null_array(&function.core.result_type(), 1))),
        }
    }

    /// Starts to run the input, and returns its non-empty batches.
    fn start_scan(&self, is_first: bool) -> Result<impl Iterator<Item = Result<Rows>> + Send> {
        // A plan spawns tasks when it starts, and a Rayon thread belongs to no Tokio runtime.
        let _entered = self.runtime.enter();
        let (Call { aggregate, filter }, schema) = (&self.call, self.input.schema());
        let mut plan = if is_first { self.input.clone() } else { reset_plan_states(self.input.clone())? };
        if let Some(filter) = filter {
            plan = Arc::new(FilterExec::try_new(filter.clone(), plan)?);
        }
        let arguments = aggregate.expressions();
        let fields = arguments.iter().map(|argument| argument.return_field(&schema)).collect::<Result<Vec<_>>>()?;
        let mut reader = RowReader::new(&fields, &schema)?;
        let arguments = arguments.into_iter().enumerate().map(|(index, argument)| (argument, index.to_string()));
        let mut stream = execute_stream(Arc::new(ProjectionExec::try_new(arguments, plan)?), self.task.clone())?;
        let batches = std::iter::from_fn(move || self.runtime.block_on(stream.next()));
        let batches = batches.filter(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0));
        Ok(batches.map(move |batch| reader.read(batch?.columns()).map(|(rows, _)| rows)))
    }
}

impl DisplayAs for TrainExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let calls = self.calls.iter().map(|call| call.aggregate.name()).collect::<Vec<_>>().join(", ");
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
        for expr in
            self.calls.iter().flat_map(|call| call.aggregate.expressions().into_iter().chain(call.filter.clone()))
        {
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
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::once(self.clone().evaluate(task)))))
    }
}
