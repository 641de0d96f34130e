//! Decides whether a call of a scalar function, such as `predict`, should use several threads.
//!
//! An engine that already runs batches in parallel has no cores to spare, so its small calls stay on one thread.
//! Two overlapping calls are the sign of such an engine.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{LazyLock, Mutex};
use std::time::Instant;

use crate::threads::lock;

/// After two calls overlap, the engine counts as busy for this long, because it does other work between its calls.
const BUSY_MILLISECONDS: u64 = 20;
/// A call on more rows than this uses several threads even if the engine is busy.
const MAX_SMALL_CALL_ROWS: usize = 1 << 14;

static RUNNING_CALLS: AtomicUsize = AtomicUsize::new(0);
/// The value of [`elapsed_milliseconds`] until which the engine counts as busy.
static BUSY_UNTIL: AtomicU64 = AtomicU64::new(0);

fn elapsed_milliseconds() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_millis() as u64
}

/// A guard that counts a call as running until the guard is dropped.
pub struct RunningCall(());

impl RunningCall {
    pub fn begin() -> Self {
        if RUNNING_CALLS.fetch_add(1, Relaxed) > 0 {
            BUSY_UNTIL.store(elapsed_milliseconds() + BUSY_MILLISECONDS, Relaxed);
        }
        Self(())
    }
}

impl Drop for RunningCall {
    fn drop(&mut self) {
        RUNNING_CALLS.fetch_sub(1, Relaxed);
    }
}

fn is_engine_busy() -> bool {
    RUNNING_CALLS.load(Relaxed) > 1 || elapsed_milliseconds() < BUSY_UNTIL.load(Relaxed)
}

/// Runs the tasks of a call on `rows` rows. The calling thread starts at once, and the pool's threads join it as they
/// wake up.
pub fn run_tasks<T>(rows: usize, tasks: impl ExactSizeIterator<Item = T> + Send, work: impl Fn(T) + Sync) {
    let extra_threads = super::tasks::available_threads().min(tasks.len()).saturating_sub(1);
    if extra_threads == 0 || (rows <= MAX_SMALL_CALL_ROWS && is_engine_busy()) {
        return tasks.for_each(work);
    }
    let tasks = Mutex::new(tasks);
    let run_remaining_tasks = || std::iter::from_fn(|| lock(&tasks).next()).for_each(&work);
    rayon::in_place_scope(|scope| {
        (0..extra_threads).for_each(|_| scope.spawn(|_| run_remaining_tasks()));
        run_remaining_tasks();
    });
}
