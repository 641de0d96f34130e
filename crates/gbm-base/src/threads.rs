//! Where work runs: on Rayon's pool, on a smaller one for the option `threads`, or on a new one after a fork.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::{process, thread};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Result, error};

/// The pools that this process has started beside Rayon's own.
struct Pools {
    process: u32,
    /// Stands in for Rayon's own pool, whose threads a fork leaves behind.
    after_fork: Option<Arc<ThreadPool>>,
    idle: Vec<ThreadPool>,
    /// The threads of the pools that are in use.
    lent: usize,
}

static POOLS: Mutex<Pools> = Mutex::new(Pools { process: 0, after_fork: None, idle: Vec::new(), lent: 0 });
/// The process that first called this crate, which alone may use Rayon's own pool.
static FIRST_PROCESS: OnceLock<u32> = OnceLock::new();
static RETURNED: Condvar = Condvar::new();

/// A panic ends the call that it is in, so what it leaves behind a lock needs no mark.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn pools() -> MutexGuard<'static, Pools> {
    let mut pools = lock(&POOLS);
    if pools.process != process::id() {
        // Dropping a parent's pools would signal threads that are not there.
        let own = Pools { process: process::id(), after_fork: None, idle: Vec::new(), lent: 0 };
        std::mem::forget(std::mem::replace(&mut *pools, own));
    }
    pools
}

fn start(threads: usize) -> Result<ThreadPool> {
    ThreadPoolBuilder::new().num_threads(threads).build().map_err(|e| error!(Limit, "could not start threads: {e}"))
}

/// Runs a call from outside this crate. A panic becomes an error, and in a forked child the work gets live threads.
pub fn guarded<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    contained(|| {
        if rayon::current_thread_index().is_some() || FIRST_PROCESS.get() == Some(&process::id()) {
            return work();
        }
        let mut pools = pools();
        let pool = pools.after_fork.clone().map_or_else(|| start(rayon::current_num_threads()).map(Arc::new), Ok)?;
        pools.after_fork = Some(pool.clone());
        drop(pools);
        pool.install(work)
    })
}

/// Runs a call from outside this crate that needs no other thread. A panic becomes an error.
pub fn contained<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    FIRST_PROCESS.get_or_init(process::id);
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(error!(Internal, "a fault in arrow-gbm, please report it: {}", text.unwrap_or("no message")))
    })
}

/// Runs work within a pool of at most so many threads.
/// A thread outside the pool would sleep through each parallel step, and be slow to wake.
pub fn within<T: Send>(most: Option<usize>, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    match most.filter(|&threads| threads < rayon::current_num_threads()) {
        Some(fewer) => on_fewer(fewer, work),
        None => rayon::scope(|_| work()),
    }
}

/// Runs work on so many threads, which are fewer than the current pool has.
///
/// The pools are kept for the next call, and together never have more threads than the current one.
fn on_fewer<T: Send>(threads: usize, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let loan = Loan::new(threads, rayon::current_num_threads())?;
    let pool = loan.0.as_ref().expect("a loan has its pool until it is dropped");
    if rayon::current_thread_index().is_none() {
        return pool.install(work);
    }
    // A worker that waits for another pool takes more work meanwhile, such as the next group, until its stack is full.
    thread::scope(|scope| {
        let waiter = thread::Builder::new().spawn_scoped(scope, || pool.install(work));
        let waiter = waiter.map_err(|e| error!(Limit, "could not start a thread: {e}"))?;
        waiter.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}

struct Loan(Option<ThreadPool>);

impl Loan {
    fn new(threads: usize, cores: usize) -> Result<Self> {
        let waited = RETURNED.wait_while(pools(), |pools| pools.lent + threads > cores);
        let mut pools = waited.unwrap_or_else(PoisonError::into_inner);
        pools.idle.retain(|pool| pool.current_num_threads() == threads);
        let pool = pools.idle.pop().map_or_else(|| start(threads), Ok)?;
        pools.lent += threads;
        Ok(Self(Some(pool)))
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let mut pools = pools();
        pools.lent -= self.0.as_ref().map_or(0, ThreadPool::current_num_threads);
        pools.idle.extend(self.0.take());
        RETURNED.notify_all();
    }
}
