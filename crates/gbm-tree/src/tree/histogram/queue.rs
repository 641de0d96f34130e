//! Hands out the rows of some leaves to threads, so that the threads finish at the same time.
//!
//! Every thread that works on a leaf needs a partial histogram, which takes time to clear and to merge. So a thread
//! starts a new job while there is one, the largest first, and only then helps with another thread's job.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::partial::{LeafRows, RowSlice};

/// Rows are handed out in slices of at most this many.
const SLICE_ROWS: usize = 512;
/// A thread helps with a job only if this many rows remain. A partial histogram costs about as much as half of them.
pub(super) const MIN_ROWS_TO_HELP: usize = 1_024;

pub(super) struct JobQueue<'a> {
    /// The rows of each leaf.
    slices: Vec<Vec<RowSlice<'a>>>,
    /// In descending order of rows.
    pub jobs: Vec<Job>,
    /// The index of the first job that no thread has started.
    next_unstarted: AtomicUsize,
    threads: usize,
}

/// One leaf's rows, to be summed over one matrix.
pub(super) struct Job {
    pub leaf: usize,
    pub matrix: usize,
    pub rows: usize,
    /// The number of the leaf's slices that have been handed out.
    claimed: AtomicUsize,
}

impl<'a> JobQueue<'a> {
    pub fn new(leaves: impl Iterator<Item = LeafRows<'a>>, matrices: usize, threads: usize) -> Self {
        let (mut slices, mut jobs) = (Vec::new(), Vec::new());
        for (leaf, leaf_rows) in leaves.enumerate() {
            let subdivide = |(first, rows): RowSlice<'a>| rows.chunks(SLICE_ROWS).map(move |rows| (first, rows));
            slices.push(leaf_rows.slices().flat_map(subdivide).collect());
            jobs.extend((0..matrices).map(|matrix| Job { leaf, matrix, rows: leaf_rows.count(), claimed: 0.into() }));
        }
        jobs.sort_by_key(|job| std::cmp::Reverse(job.rows));
        Self { slices, jobs, next_unstarted: 0.into(), threads }
    }

    /// Returns the index of a job that no thread has started. If there is none, returns the job with the most rows
    /// left, provided that it is worth helping with.
    pub fn next_job(&self) -> Option<usize> {
        let rows_left = |&index: &usize| {
            let job = &self.jobs[index];
            job.rows * self.slices_left(job) / self.slices[job.leaf].len().max(1)
        };
        let unstarted = Some(self.next_unstarted.fetch_add(1, Relaxed)).filter(|&index| index < self.jobs.len());
        unstarted
            .or_else(|| (0..self.jobs.len()).max_by_key(rows_left).filter(|index| rows_left(index) >= MIN_ROWS_TO_HELP))
    }

    /// Claims a job's slices until none are left. It claims many at a time at first, and fewer towards the end.
    pub fn take_slices<'b>(&'b self, job: &'b Job) -> impl Iterator<Item = RowSlice<'a>> + 'b {
        let claim = move || {
            let count = (self.slices_left(job) / (2 * self.threads)).max(1);
            self.slices[job.leaf].get(job.claimed.fetch_add(count, Relaxed)..)?.chunks(count).next()
        };
        std::iter::from_fn(claim).flatten().copied()
    }

    fn slices_left(&self, job: &Job) -> usize {
        self.slices[job.leaf].len().saturating_sub(job.claimed.load(Relaxed))
    }
}
