//! Gives a modest call of a scalar function more threads, unless its engine is running batches side by side already.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{LazyLock, Mutex};
use std::time::Instant;

use crate::threads::lock;

/// The milliseconds for which two calls at once show that an engine is busy. It has other work between its calls.
const MEMORY: u64 = 20;
/// A call on more rows than this takes threads even from a busy engine.
const MODEST_ROWS: usize = 1 << 14;

static RUNNING: AtomicUsize = AtomicUsize::new(0);
static BUSY_UNTIL: AtomicU64 = AtomicU64::new(0);

fn now() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_millis() as u64
}

/// Counts a call as running until it is dropped.
pub struct Call(());

impl Call {
    pub fn begin() -> Self {
        if RUNNING.fetch_add(1, Relaxed) > 0 {
            BUSY_UNTIL.store(now() + MEMORY, Relaxed);
        }
        Self(())
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        RUNNING.fetch_sub(1, Relaxed);
    }
}

fn is_busy() -> bool {
    RUNNING.load(Relaxed) > 1 || now() < BUSY_UNTIL.load(Relaxed)
}

/// Does the tasks of a call on so many rows. The caller begins at once, and the pool's threads join it as they wake.
pub fn share<T>(rows: usize, tasks: impl ExactSizeIterator<Item = T> + Send, work: impl Fn(T) + Sync) {
    let helpers = super::tasks::threads().min(tasks.len()).saturating_sub(1);
    if helpers == 0 || rows <= MODEST_ROWS && is_busy() {
        return tasks.for_each(work);
    }
    let tasks = Mutex::new(tasks);
    let take_turns = || std::iter::from_fn(|| lock(&tasks).next()).for_each(&work);
    rayon::in_place_scope(|scope| {
        (0..helpers).for_each(|_| scope.spawn(|_| take_turns()));
        take_turns();
    });
}
