//! Parallel loops that run on the calling thread when the work is too small to share.
//!
//! Results come back in the order of the input, whatever the number of threads.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::{Merge, serial_time};

/// The number of rows in one parallel task, for work that takes a few operations per row.
pub const TASK_ROWS: usize = 1 << 15;
/// Work with fewer simple operations than this finishes before another thread could join in.
const MIN_PARALLEL_OPERATIONS: usize = 20_000;

/// The threads that the workers of one [`run_concurrently`] call divide among themselves.
struct ThreadBudget {
    threads: usize,
    running_workers: AtomicUsize,
}

impl ThreadBudget {
    #[inline]
    fn threads_per_worker(&self) -> usize {
        self.threads.div_ceil(self.running_workers.load(Relaxed).max(1))
    }
}

thread_local! {
    /// The budget of the concurrent job that this thread is running, if it is running one.
    static BUDGET: RefCell<Option<Arc<ThreadBudget>>> = const { RefCell::new(None) };
    /// Whether this thread is inside [`single_threaded`].
    static IS_SINGLE_THREADED: Cell<bool> = const { Cell::new(false) };
}

/// Applies `work` to each item, and returns the results in order.
/// `operations` estimates the number of simple steps for all the items together.
#[inline]
pub fn map<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    operations: usize,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let items = items.into_iter();
    let has_at_most_one_item = items.size_hint().1.is_some_and(|count| count < 2);
    if has_at_most_one_item || threads_for(operations) == 1 {
        return items.map(work).collect();
    }
    let items: Vec<T> = items.collect();
    serial_time::waiting(|| {
        items.into_par_iter().with_max_len(1).map(|item| serial_time::working(|| work(item))).collect()
    })
}

/// Like [`map`], for work that returns nothing.
#[inline]
pub fn for_each<T: Send>(items: impl IntoIterator<Item = T>, operations: usize, work: impl Fn(T) + Sync) {
    map(items, operations, work);
}

/// Returns the number of threads that parallel work may use.
#[inline]
pub fn available_threads() -> usize {
    if IS_SINGLE_THREADED.get() { 1 } else { rayon::current_num_threads() }
}

/// Runs `work` with all of its tasks on the calling thread. This avoids starting Rayon's pool, which starts as soon as
/// anything asks for its size.
pub fn single_threaded<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_SINGLE_THREADED.set(self.0);
        }
    }
    let _restore = Restore(IS_SINGLE_THREADED.replace(true));
    work()
}

/// Returns the number of threads that are worth using for `operations` simple steps.
/// Inside [`run_concurrently`], this is the current job's portion of the threads.
#[inline]
pub fn threads_for(operations: usize) -> usize {
    if operations < MIN_PARALLEL_OPERATIONS {
        return 1;
    }
    BUDGET.with_borrow(|budget| budget.as_deref().map_or_else(available_threads, ThreadBudget::threads_per_worker))
}

/// Divides `0..count` into consecutive ranges of length `size`. The last range may be shorter.
pub fn ranges(count: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count).step_by(size).map(move |first| first..count.min(first + size))
}

/// Applies `work` to consecutive ranges of `0..rows`, and merges the results.
pub fn map_merge<R: Merge + Send>(rows: usize, work: impl Fn(Range<usize>) -> R + Sync) -> R {
    R::merge_all(map(ranges(rows, TASK_ROWS), rows, &work)).unwrap_or_else(|| work(0..0))
}

/// Calls `work` with the index of each row and a mutable reference to the row's value.
pub fn update<T: Send>(values: &mut [T], work: impl Fn(usize, &mut T) + Sync) {
    let rows = values.len();
    for_each(values.chunks_mut(TASK_ROWS).enumerate(), rows, |(task, values)| {
        values.iter_mut().enumerate().for_each(|(offset, value)| work(task * TASK_ROWS + offset, value));
    });
}

/// Returns `value(row)` for each row in `0..rows`.
pub fn collect<T: Clone + Default + Send>(rows: usize, value: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let mut values = vec![T::default(); rows];
    update(&mut values, |row, slot| *slot = value(row));
    values
}

/// Returns the rows in `0..rows` for which `keep` is true, in ascending order.
pub fn filter(rows: usize, keep: impl Fn(usize) -> bool + Sync) -> Vec<u32> {
    let filter_range = |rows: Range<usize>| {
        let (mut selected, mut count) = (vec![0; rows.len()], 0);
        for row in rows {
            // Writing every row and advancing only past the selected ones avoids a branch.
            selected[count] = row as u32;
            count += usize::from(keep(row));
        }
        selected.truncate(count);
        selected
    };
    map(ranges(rows, TASK_ROWS), rows, filter_range).concat()
}

/// Runs the long jobs `0..count` concurrently, and returns their results in order.
///
/// Each running job has exclusive use of one of the `workers`, which limits how many jobs run at once.
pub fn run_concurrently<W: Send, R: Send>(
    workers: &mut [W],
    count: usize,
    job: impl Fn(&mut W, usize) -> R + Sync,
) -> Vec<R> {
    let threads = if workers.len() > 1 { threads_for(usize::MAX) } else { 1 };
    let concurrency = threads.min(workers.len()).min(count);
    if concurrency <= 1 {
        return (0..count).map(|index| job(&mut workers[0], index)).collect();
    }
    let next_job = AtomicUsize::new(0);
    let budget = Arc::new(ThreadBudget { threads, running_workers: concurrency.into() });
    let run_worker = |worker: &mut W| {
        let _guard = WorkerGuard { outer_budget: BUDGET.replace(Some(budget.clone())) };
        let indices = std::iter::repeat_with(|| next_job.fetch_add(1, Relaxed)).take_while(|&index| index < count);
        indices.map(|index| (index, job(worker, index))).collect::<Vec<_>>()
    };
    let mut results: Vec<_> = map(&mut workers[..concurrency], usize::MAX, run_worker).into_iter().flatten().collect();
    results.sort_unstable_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// When a worker finishes, this guard gives the worker's threads to the others and restores the thread's budget.
struct WorkerGuard {
    /// The budget that the thread had before the worker started.
    outer_budget: Option<Arc<ThreadBudget>>,
}

impl Drop for WorkerGuard {
    fn drop(&mut self) {
        if let Some(budget) = BUDGET.replace(self.outer_budget.take()) {
            budget.running_workers.fetch_sub(1, Relaxed);
        }
    }
}
