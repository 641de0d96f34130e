//! Does runs side by side, where one alone would not keep the threads busy.

use gbm_base::numeric::tasks;
use gbm_base::{ErrorKind, Result};

/// One run on this many rows keeps a thread busy.
const ROWS_FOR_A_THREAD: usize = 50_000;

/// How many runs on so many rows it takes to keep the threads busy.
pub(crate) fn runs_at_once(rows: usize) -> usize {
    (tasks::threads() / (rows / ROWS_FOR_A_THREAD).max(1)).max(1)
}

/// The result of each of `count` jobs, which are told their index.
pub fn each<T: Send>(count: usize, at_once: usize, job: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    if at_once.min(count) <= 1 {
        return (0..count).map(job).collect();
    }
    let found = tasks::side_by_side(&mut vec![(); at_once], count, |(), index| job(index));
    // A job that had too little memory beside the others may have enough alone.
    let alone = |(index, found): (usize, Result<T>)| match found {
        Err(error) if error.kind() == ErrorKind::Memory => job(index),
        found => found,
    };
    found.into_iter().enumerate().map(alone).collect()
}
