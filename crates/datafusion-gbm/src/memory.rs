//! Grants training its memory from the session's pool.
//!
//! An accumulator's size includes an estimate of what training will need. But labels, bins and trees can need far
//! more, which is known only once training is under way, and DataFusion does not tell an accumulator of the pool.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use arrow_gbm::{Monitor, Progress, ScoredRows};
use datafusion::arrow::array::Array;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The pool that a session had when it last planned a query. `SET` replaces it.
#[derive(Clone, Debug, Default)]
pub struct SessionPool(Arc<Mutex<Option<Arc<dyn MemoryPool>>>>);

impl SessionPool {
    pub fn set(&self, pool: &Arc<dyn MemoryPool>) {
        *lock(&self.0) = (!matches!(pool.memory_limit(), MemoryLimit::Infinite)).then(|| pool.clone());
    }
}

/// What an accumulator has already reported as its size.
#[derive(Default)]
pub struct Reported {
    pub rows: usize,
    pub estimate: usize,
    /// A chunk of the rows, if training has them all to itself. Once it is gone, so are the others.
    pub witness: Option<Weak<dyn Array>>,
}

/// The session's monitor, with the memory of the calls that one accumulator makes at once.
pub struct Budget<'a> {
    monitor: &'a dyn Monitor,
    /// Once this has no owner, nobody waits for the result.
    pub wanted: Option<Weak<()>>,
    reported: Reported,
    limit: usize,
    /// The bytes granted, and the reservation for those of them that were not reported. `None` with no limit.
    granted: Option<Mutex<(usize, MemoryReservation)>>,
}

impl<'a> Budget<'a> {
    pub fn new(name: &str, monitor: &'a dyn Monitor, pool: &SessionPool, reported: Reported) -> Self {
        let pool = lock(&pool.0).clone();
        let limit = match pool.as_ref().map(|pool| pool.memory_limit()) {
            Some(MemoryLimit::Finite(limit)) => limit,
            _ => usize::MAX,
        };
        let granted = pool.map(|pool| Mutex::new((0, MemoryConsumer::new(name).register(&pool))));
        Self { monitor, wanted: None, reported, limit, granted }
    }

    /// Changes the bytes granted, unless the pool refuses.
    fn resize(&self, change: impl FnOnce(usize) -> usize) -> bool {
        let Some(granted) = &self.granted else { return true };
        let ((granted, reservation), Reported { rows, estimate, witness }) = (&mut *lock(granted), &self.reported);
        let held = if witness.as_ref().is_some_and(|chunk| chunk.strong_count() == 0) { 0 } else { *rows };
        let wanted = change(*granted);
        // On a cluster the rows are in another pool, that of the task.
        let fits = (wanted <= *granted || held + wanted <= self.limit)
            && reservation.try_resize((held + wanted).saturating_sub(rows + estimate)).is_ok();
        *granted = if fits { wanted } else { *granted };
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
        self.monitor.cancelled() || self.wanted.as_ref().is_some_and(|wanted| wanted.strong_count() == 0)
    }
}
