//! Runs several boosting runs at once, when one alone would leave threads idle.

use gbm_base::numeric::tasks;
use gbm_base::{ErrorKind, Result};

/// A boosting run keeps about one thread busy for this many training rows.
const ROWS_PER_THREAD: usize = 500_000;

/// Returns how many boosting runs on `rows` rows it takes to keep every thread busy.
pub(crate) fn concurrent_runs(rows: usize) -> usize {
    (tasks::available_threads() / (rows / ROWS_PER_THREAD).max(1)).max(1)
}

/// Calls `task` with each index below `count`, up to `concurrency` at a time, and returns the results in order.
pub(crate) fn map<T: Send>(
    count: usize,
    concurrency: usize,
    task: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    if concurrency.min(count) <= 1 {
        return (0..count).map(task).collect();
    }
    let results = tasks::run_concurrently(&mut vec![(); concurrency], count, |(), index| task(index));
    // A task that ran out of memory beside the others may have enough when it runs alone.
    let retry_alone = |(index, result): (usize, Result<T>)| match result {
        Err(error) if error.kind() == ErrorKind::Memory => task(index),
        result => result,
    };
    results.into_iter().enumerate().map(retry_alone).collect()
}

/// Works like [`map`], with a task for each of `costs`. The costliest start first, so that the threads finish together.
pub(crate) fn map_longest_first<T: Send>(
    costs: &[f64],
    concurrency: usize,
    task: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let mut order: Vec<usize> = (0..costs.len()).collect();
    order.sort_by(|&a, &b| costs[b].total_cmp(&costs[a]));
    let mut results = map(order.len(), concurrency, |position| Ok((order[position], task(order[position])?)))?;
    results.sort_by_key(|&(index, _)| index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
