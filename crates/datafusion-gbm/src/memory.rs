//! Reserves training's memory from the session's memory pool.
//!
//! The size that an accumulator reports includes an estimate of what training will need. But labels, bins and trees
//! can need far more, and that is known only during training. DataFusion gives an accumulator no access to the pool,
//! so the planner records the pool in a [`SessionPool`].

use std::sync::{Arc, Weak};

use arrow_gbm::{Monitor, Progress, ScoredRows};
use datafusion::arrow::array::Array;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use parking_lot::Mutex;

/// The memory pool that a session had when it last planned a query, or `None` if that pool has no limit.
/// A `SET` statement can replace the pool.
#[derive(Clone, Debug, Default)]
pub struct SessionPool(Arc<Mutex<Option<Arc<dyn MemoryPool>>>>);

impl SessionPool {
    pub fn set(&self, pool: &Arc<dyn MemoryPool>) {
        *self.0.lock() = (!matches!(pool.memory_limit(), MemoryLimit::Infinite)).then(|| pool.clone());
    }
}

/// The memory that an accumulator has reported as its size, and that DataFusion has therefore reserved already.
#[derive(Default)]
pub struct ReportedSize {
    /// The size of the stored rows.
    pub row_bytes: usize,
    /// The estimate of what training needs in addition to the rows.
    pub working_bytes: usize,
    /// One chunk of the rows, if training is their only owner. When this chunk is freed, so are all the rows.
    pub row_chunk: Option<Weak<dyn Array>>,
}

impl ReportedSize {
    /// Returns the size of the rows that are still in memory.
    fn live_row_bytes(&self) -> usize {
        let are_freed = self.row_chunk.as_ref().is_some_and(|chunk| chunk.strong_count() == 0);
        if are_freed { 0 } else { self.row_bytes }
    }
}

/// The memory that training has been granted.
struct Grant {
    bytes: usize,
    /// Covers only the memory that exceeds the [`ReportedSize`].
    reservation: MemoryReservation,
}

/// A monitor that reserves memory from the session's pool, and forwards every call to the session's monitor.
///
/// The groups that one accumulator evaluates in parallel share one budget.
pub struct Budget<'a> {
    monitor: &'a dyn Monitor,
    /// Training is cancelled once this has no strong reference, because nothing is waiting for the result.
    pub query_alive: Option<Weak<()>>,
    reported: ReportedSize,
    limit: usize,
    /// `None` if the pool has no limit.
    grant: Option<Mutex<Grant>>,
}

impl<'a> Budget<'a> {
    pub fn new(name: &str, monitor: &'a dyn Monitor, pool: &SessionPool, reported: ReportedSize) -> Self {
        let pool = pool.0.lock().clone();
        let limit = match pool.as_ref().map(|pool| pool.memory_limit()) {
            Some(MemoryLimit::Finite(limit)) => limit,
            _ => usize::MAX,
        };
        let grant =
            pool.map(|pool| Mutex::new(Grant { bytes: 0, reservation: MemoryConsumer::new(name).register(&pool) }));
        Self { monitor, query_alive: None, reported, limit, grant }
    }

    /// Applies `change` to the number of bytes granted. Returns `false`, and changes nothing, if the result does not
    /// fit.
    fn resize(&self, change: impl FnOnce(usize) -> usize) -> bool {
        let Some(grant) = &self.grant else { return true };
        let mut grant = grant.lock();
        let new_bytes = change(grant.bytes);
        let total_bytes = self.reported.live_row_bytes() + new_bytes;
        let unreported_bytes = total_bytes.saturating_sub(self.reported.row_bytes + self.reported.working_bytes);
        // On a cluster the rows are reserved in the task's pool, so this pool alone would not enforce the limit.
        let is_within_limit = new_bytes <= grant.bytes || total_bytes <= self.limit;
        let fits = is_within_limit && grant.reservation.try_resize(unreported_bytes).is_ok();
        if fits {
            grant.bytes = new_bytes;
        }
        fits
    }
}

impl Monitor for Budget<'_> {
    fn reserve(&self, bytes: usize) -> bool {
        if !self.monitor.reserve(bytes) {
            return false;
        }
        let fits = self.resize(|granted| granted + bytes);
        if !fits {
            self.monitor.release(bytes);
        }
        fits
    }

    fn release(&self, bytes: usize) {
        self.resize(|granted| granted - bytes);
        self.monitor.release(bytes);
    }

    fn progress(&self, progress: &Progress) {
        self.monitor.progress(progress);
    }

    fn note(&self, note: &str) {
        self.monitor.note(note);
    }

    fn warning(&self, warning: &str) {
        self.monitor.warning(warning);
    }

    fn scored(&self, rows: &ScoredRows) {
        self.monitor.scored(rows);
    }

    fn cancelled(&self) -> bool {
        self.monitor.cancelled() || self.query_alive.as_ref().is_some_and(|query_alive| query_alive.strong_count() == 0)
    }
}
