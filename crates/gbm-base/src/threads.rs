//! Chooses the thread pool that a call runs on, and turns panics into errors.
//!
//! Work normally runs on Rayon's global pool. It runs on a smaller pool if the option `threads` asks for fewer
//! threads, and on a new pool in a forked process, because a fork does not copy the global pool's threads.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::{process, thread};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Result, error};

/// The thread pools that this process has started in addition to Rayon's global pool.
struct Pools {
    /// The process that started these pools.
    process_id: u32,
    /// The pool that replaces the global pool in a forked process.
    after_fork: Option<Arc<ThreadPool>>,
    /// Small pools that no call is using, kept for the next call.
    idle: Vec<ThreadPool>,
    /// The total number of threads in the small pools that are in use.
    leased_threads: usize,
}

impl Pools {
    const fn new(process_id: u32) -> Self {
        Self { process_id, after_fork: None, idle: Vec::new(), leased_threads: 0 }
    }
}

static POOLS: Mutex<Pools> = Mutex::new(Pools::new(0));
/// The id of the process that first called this library. Only that process may use Rayon's global pool.
static FIRST_PROCESS: OnceLock<u32> = OnceLock::new();
/// Wakes the calls that wait for a [`PoolLease`].
static POOL_RETURNED: Condvar = Condvar::new();

/// Locks a mutex and ignores poisoning. A panic ends the call in which it happens, so poisoning adds no protection.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Locks the pools of the current process. After a fork, it first discards the pools of the parent process.
fn lock_pools() -> MutexGuard<'static, Pools> {
    let mut pools = lock(&POOLS);
    if pools.process_id != process::id() {
        let parent_pools = std::mem::replace(&mut *pools, Pools::new(process::id()));
        // Dropping the parent's pools would signal threads that do not exist in this process.
        std::mem::forget(parent_pools);
    }
    pools
}

fn start_pool(threads: usize) -> Result<ThreadPool> {
    ThreadPoolBuilder::new().num_threads(threads).build().map_err(|e| error!(Limit, "could not start threads: {e}"))
}

/// Runs a public entry point that may use threads. A panic becomes an error, and in a forked process the work runs on
/// a new pool.
pub fn catch_panics_fork_safe<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    catch_panics(|| {
        let is_on_a_pool = rayon::current_thread_index().is_some();
        if is_on_a_pool || FIRST_PROCESS.get() == Some(&process::id()) {
            return work();
        }
        let mut pools = lock_pools();
        let pool = match &pools.after_fork {
            Some(pool) => pool.clone(),
            None => Arc::new(start_pool(rayon::current_num_threads())?),
        };
        pools.after_fork = Some(pool.clone());
        drop(pools);
        pool.install(work)
    })
}

/// Runs a public entry point that uses only the calling thread. A panic becomes an error.
pub fn catch_panics<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    FIRST_PROCESS.get_or_init(process::id);
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(error!(Internal, "a fault in arrow-gbm, please report it: {}", text.unwrap_or("no message")))
    })
}

/// Runs `work` inside a pool of at most `max_threads` threads, or inside the current pool if there is no limit.
///
/// The work moves into the pool even without a limit. A thread outside the pool would sleep during every parallel
/// step, and would be slow to wake after it.
pub fn with_max_threads<T: Send>(max_threads: Option<usize>, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    match max_threads.filter(|&threads| threads < rayon::current_num_threads()) {
        Some(threads) => run_on_small_pool(threads, work),
        None => rayon::scope(|_| work()),
    }
}

/// Runs `work` on a pool of `threads` threads, which must be fewer than the current pool has.
///
/// The small pools in use never have more threads in total than the current pool.
fn run_on_small_pool<T: Send>(threads: usize, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let lease = PoolLease::acquire(threads, rayon::current_num_threads())?;
    let pool = lease.pool.as_ref().expect("a lease has its pool until it is dropped");
    if rayon::current_thread_index().is_none() {
        return pool.install(work);
    }
    // A Rayon worker that waits for another pool steals more work meanwhile, such as training the next group, and can
    // overflow its stack that way. So a plain thread does the waiting.
    thread::scope(|scope| {
        let waiter = thread::Builder::new().spawn_scoped(scope, || pool.install(work));
        let waiter = waiter.map_err(|e| error!(Limit, "could not start a thread: {e}"))?;
        waiter.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}

/// The exclusive use of a small pool. Dropping the lease makes the pool idle.
struct PoolLease {
    pool: Option<ThreadPool>,
}

impl PoolLease {
    /// Waits until `threads` more threads fit within `max_total_threads`, then reuses or starts a pool of that size.
    fn acquire(threads: usize, max_total_threads: usize) -> Result<Self> {
        let is_full = |pools: &mut Pools| pools.leased_threads + threads > max_total_threads;
        let mut pools = POOL_RETURNED.wait_while(lock_pools(), is_full).unwrap_or_else(PoisonError::into_inner);
        pools.idle.retain(|pool| pool.current_num_threads() == threads);
        let pool = pools.idle.pop().map_or_else(|| start_pool(threads), Ok)?;
        pools.leased_threads += threads;
        Ok(Self { pool: Some(pool) })
    }
}

impl Drop for PoolLease {
    fn drop(&mut self) {
        let mut pools = lock_pools();
        pools.leased_threads -= self.pool.as_ref().map_or(0, ThreadPool::current_num_threads);
        pools.idle.extend(self.pool.take());
        POOL_RETURNED.notify_all();
    }
}
