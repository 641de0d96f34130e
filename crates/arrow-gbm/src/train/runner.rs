//! Does runs side by side, where one alone would not keep the threads busy.

use crate::numeric::tasks;
use crate::{ErrorKind, Result};

/// One run on this many rows keeps a thread busy.
const ROWS_FOR_A_THREAD: usize = 50_000;

/// The result of each of `count` jobs on about so many rows. A job is told its index, and the threads to keep busy.
pub(super) fn each<T: Send>(
    count: usize,
    rows: usize,
    job: impl Fn(usize, usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let threads = tasks::threads();
    let at_once = (threads / (rows / ROWS_FOR_A_THREAD).max(1)).min(count).max(1);
    if at_once == 1 {
        return (0..count).map(|index| job(index, threads)).collect();
    }
    let found = tasks::side_by_side(&mut vec![(); at_once], count, |(), index| job(index, threads.div_ceil(at_once)));
    // A job that had too little memory beside the others may have enough alone.
    let alone = |(index, found): (usize, Result<T>)| match found {
        Err(error) if error.kind() == ErrorKind::Memory => job(index, threads),
        found => found,
    };
    found.into_iter().enumerate().map(alone).collect()
}
