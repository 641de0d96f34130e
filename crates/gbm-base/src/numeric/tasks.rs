//! Spreads work over the threads, where there is enough of it.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::{Merge, TASK_ROWS, meter};

/// With fewer simple operations than this, work is over before another thread could join it.
const MIN_OPERATIONS: usize = 20_000;

/// The threads that some jobs which run [`side_by_side`] have between them, and how many of those are still running.
struct Sharing {
    threads: usize,
    running: AtomicUsize,
}

thread_local! {
    /// That of the job which this thread is doing.
    static SHARING: RefCell<Option<Arc<Sharing>>> = const { RefCell::new(None) };
    static IS_ALONE: Cell<bool> = const { Cell::new(false) };
}

/// The result for each item, in order. `operations` is roughly the number of simple steps in all of them.
#[inline]
pub fn map<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    operations: usize,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let items = items.into_iter();
    if items.size_hint().1.is_some_and(|count| count < 2) || threads_for(operations) == 1 {
        return items.map(work).collect();
    }
    let items: Vec<T> = items.collect();
    meter::waiting(|| items.into_par_iter().with_max_len(1).map(|item| meter::working(|| work(item))).collect())
}

/// As [`map`], for work that gives nothing.
#[inline]
pub fn each<T: Send>(items: impl IntoIterator<Item = T>, operations: usize, work: impl Fn(T) + Sync) {
    map(items, operations, work);
}

pub fn threads() -> usize {
    if IS_ALONE.get() { 1 } else { rayon::current_num_threads() }
}

/// Keeps the tasks of some work on this thread. Even to ask for the size of Rayon's pool would start it.
pub fn alone<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_ALONE.set(self.0);
        }
    }
    let _restore = Restore(IS_ALONE.replace(true));
    work()
}

/// The threads that so many simple operations can keep busy now. Those that have long jobs of their own do not count.
#[inline]
pub fn threads_for(operations: usize) -> usize {
    let share = |own: &Arc<Sharing>| own.threads.div_ceil(own.running.load(Relaxed).max(1));
    if operations < MIN_OPERATIONS { 1 } else { SHARING.with_borrow(|own| own.as_ref().map_or_else(threads, share)) }
}

/// The numbers below `count`, in runs of `size`.
pub fn ranges(count: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count).step_by(size).map(move |first| first..count.min(first + size))
}

/// The merged results for stretches of the rows.
pub fn merged<R: Merge + Send>(rows: usize, work: impl Fn(Range<usize>) -> R + Sync) -> R {
    R::merge_all(map(ranges(rows, TASK_ROWS), rows, &work)).unwrap_or_else(|| work(0..0))
}

/// Calls `work` with each row's number and its place in `values`.
pub fn update<T: Send>(values: &mut [T], work: impl Fn(usize, &mut T) + Sync) {
    let rows = values.len();
    each(values.chunks_mut(TASK_ROWS).enumerate(), rows, |(index, values)| {
        values.iter_mut().enumerate().for_each(|(place, value)| work(index * TASK_ROWS + place, value));
    });
}

/// A value for each row.
pub fn collect<T: Clone + Default + Send>(rows: usize, value: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let mut values = vec![T::default(); rows];
    update(&mut values, |row, slot| *slot = value(row));
    values
}

/// The rows that pass a test, in ascending order.
pub fn filter(rows: usize, keep: impl Fn(usize) -> bool + Sync) -> Vec<u32> {
    let part = |rows: Range<usize>| {
        let (mut kept, mut count) = (vec![0; rows.len()], 0);
        for row in rows {
            kept[count] = row as u32;
            count += usize::from(keep(row));
        }
        kept.truncate(count);
        kept
    };
    map(ranges(rows, TASK_ROWS), rows, part).concat()
}

/// Runs `count` long jobs side by side, but no more at once than there are `workers`. Each job has one to itself.
pub fn side_by_side<W: Send, R: Send>(
    workers: &mut [W],
    count: usize,
    job: impl Fn(&mut W, usize) -> R + Sync,
) -> Vec<R> {
    let threads = if workers.len() > 1 { threads_for(usize::MAX) } else { 1 };
    let at_once = threads.min(workers.len()).min(count);
    if at_once <= 1 {
        return (0..count).map(|index| job(&mut workers[0], index)).collect();
    }
    let (next, sharing) = (AtomicUsize::new(0), Arc::new(Sharing { threads, running: at_once.into() }));
    let work = |worker: &mut W| {
        let _turn = Turn(SHARING.replace(Some(sharing.clone())));
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&index| index < count);
        indexes.map(|index| (index, job(worker, index))).collect::<Vec<_>>()
    };
    let mut results: Vec<_> = map(&mut workers[..at_once], usize::MAX, work).into_iter().flatten().collect();
    results.sort_unstable_by_key(|result| result.0);
    results.into_iter().map(|result| result.1).collect()
}

/// A worker's time among the running ones. It holds what its thread was sharing before.
struct Turn(Option<Arc<Sharing>>);

impl Drop for Turn {
    fn drop(&mut self) {
        SHARING.replace(self.0.take()).inspect(|own| _ = own.running.fetch_sub(1, Relaxed));
    }
}
