//! Chooses the threads on which an aggregate is evaluated.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rayon::ThreadPoolBuilder;
use tokio::runtime::{Handle, RuntimeFlavor};

static USE_POOL_PER_CALL: AtomicBool = AtomicBool::new(false);

/// Makes each later call run on a new thread pool, as a server needs.
///
/// On one shared pool, a short call would wait behind a long one. With separate pools, the operating system divides
/// the cores fairly.
pub fn give_each_call_its_own_threads() {
    USE_POOL_PER_CALL.store(true, Relaxed);
}

/// Runs `work` with Rayon's global pool, or with a new pool after [`give_each_call_its_own_threads`].
pub fn run_in_pool<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    match USE_POOL_PER_CALL.load(Relaxed).then(|| ThreadPoolBuilder::new().build()) {
        Some(Ok(pool)) => pool.install(work),
        _ => work(),
    }
}

/// Does the same as [`run_in_pool`] from within an async task.
///
/// Tokio moves this thread's other tasks to another thread, so that timers, signals and other queries continue.
pub fn run_blocking<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(|| run_in_pool(work)),
        _ => run_in_pool(work),
    }
}
