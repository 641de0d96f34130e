//! Limits the sorts below an aggregate to half of the memory limit.
//!
//! Otherwise a sort that merges its spilled runs takes all the memory, and the aggregate cannot store even one group.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::common::resources_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PhysicalExpr, PlanProperties,
};

/// Runs a sort with a capped memory pool, and returns the sort's rows unchanged.
#[derive(Debug)]
pub struct HeadroomExec(pub Arc<dyn ExecutionPlan>);

impl DisplayAs for HeadroomExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for HeadroomExec {
    fn name(&self) -> &str {
        "GbmHeadroomExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.0]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self(children.swap_remove(0))))
    }

    fn execute(&self, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let MemoryLimit::Finite(limit) = task.memory_pool().memory_limit() else {
            return self.0.execute(partition, task);
        };
        let cap = limit / 2 / self.0.output_partitioning().partition_count();
        let mut runtime = task.runtime_env().as_ref().clone();
        runtime.memory_pool = Arc::new(SortCap { pool: runtime.memory_pool, cap, used: AtomicUsize::new(0) });
        let mut config = task.session_config().clone();
        let spill_reservation = &mut config.options_mut().execution.sort_spill_reservation_bytes;
        *spill_reservation = (*spill_reservation).min(cap / 4);
        let task = TaskContext::new(
            task.task_id(),
            task.session_id(),
            config,
            task.scalar_functions().clone(),
            task.higher_order_functions().clone(),
            task.aggregate_functions().clone(),
            task.window_functions().clone(),
            Arc::new(runtime),
        );
        self.0.execute(partition, Arc::new(task))
    }
}

/// Wraps the session's pool, and caps the memory that the sort of one partition can reserve.
#[derive(Debug)]
struct SortCap {
    pool: Arc<dyn MemoryPool>,
    /// The maximum number of bytes for the sort.
    cap: usize,
    /// The number of bytes that the sort has reserved.
    used: AtomicUsize,
}

/// Returns `bytes` if the reservation is a sort's, and otherwise 0. The scans and joins below the sort are not capped.
fn sort_bytes(reservation: &MemoryReservation, bytes: usize) -> usize {
    if reservation.consumer().name().starts_with("ExternalSorter") { bytes } else { 0 }
}

impl fmt::Display for SortCap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.pool, f)
    }
}

impl MemoryPool for SortCap {
    fn name(&self) -> &str {
        self.pool.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.pool.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.pool.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.used.fetch_add(sort_bytes(reservation, bytes), Relaxed);
        self.pool.grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.used.fetch_sub(sort_bytes(reservation, bytes), Relaxed);
        self.pool.shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let counted = sort_bytes(reservation, bytes);
        if counted > 0 && self.used.load(Relaxed) + counted > self.cap {
            return resources_err!("sorting the rows by group needs more than its share of {} bytes", self.cap);
        }
        self.pool.try_grow(reservation, bytes)?;
        self.used.fetch_add(counted, Relaxed);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.pool.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.pool.memory_limit()
    }
}
