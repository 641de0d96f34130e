//! Where an aggregate's work runs.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rayon::ThreadPoolBuilder;
use tokio::runtime::{Handle, RuntimeFlavor};

static ARE_APART: AtomicBool = AtomicBool::new(false);

/// For a server. On one pool a short call would wait behind a long one, whereas the system shares the cores fairly.
pub fn give_each_call_its_own_threads() {
    ARE_APART.store(true, Relaxed);
}

/// Runs work on Rayon's pool, or on one of its own if that was asked for.
pub fn pooled<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    match ARE_APART.load(Relaxed).then(|| ThreadPoolBuilder::new().build()) {
        Some(Ok(pool)) => pool.install(work),
        _ => work(),
    }
}

/// Also hands this worker's other tasks to another thread, so that timers, signals and other queries go on meanwhile.
pub fn blocking<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(|| pooled(work)),
        _ => pooled(work),
    }
}
