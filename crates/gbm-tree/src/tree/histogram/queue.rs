//! Hands out the rows of some leaves, so that the threads finish together.
//!
//! Each thread that sums some of a leaf's rows costs a set of bins. So a thread takes whole leaves while there are any,
//! the largest first, and only then helps with another's.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::LeafRows;

/// Rows are handed out in pieces of at most this many.
const PIECE_ROWS: usize = 512;
/// A set of bins takes about as long as half of these rows do.
pub(super) const MIN_ROWS_TO_HELP: usize = 1_024;

type Piece<'a> = (usize, &'a [u16]);

pub(super) struct Queue<'a> {
    /// For each leaf.
    pieces: Vec<Vec<Piece<'a>>>,
    /// The largest first.
    pub jobs: Vec<Job>,
    begun: AtomicUsize,
    threads: usize,
}

/// One leaf's rows, to be summed over one matrix.
pub(super) struct Job {
    pub leaf: usize,
    pub matrix: usize,
    pub rows: usize,
    /// The pieces that have been handed out.
    taken: AtomicUsize,
}

impl<'a> Queue<'a> {
    pub fn new(leaves: impl Iterator<Item = LeafRows<'a>>, matrices: usize, threads: usize) -> Self {
        let (mut pieces, mut jobs) = (Vec::new(), Vec::new());
        for (leaf, own) in leaves.enumerate() {
            let cut = |(first, rows): Piece<'a>| rows.chunks(PIECE_ROWS).map(move |rows| (first, rows));
            pieces.push(own.parts().flat_map(cut).collect());
            jobs.extend((0..matrices).map(|matrix| Job { leaf, matrix, rows: own.count(), taken: 0.into() }));
        }
        jobs.sort_by_key(|job| std::cmp::Reverse(job.rows));
        Self { pieces, jobs, begun: 0.into(), threads }
    }

    /// The index of a job that no thread has begun, or else of the one with most left, if that is worth helping with.
    pub fn next(&self) -> Option<usize> {
        let left = |&index: &usize| {
            let job = &self.jobs[index];
            job.rows * self.pieces_left(job) / self.pieces[job.leaf].len().max(1)
        };
        let fresh = Some(self.begun.fetch_add(1, Relaxed)).filter(|&index| index < self.jobs.len());
        fresh.or_else(|| (0..self.jobs.len()).max_by_key(left).filter(|index| left(index) >= MIN_ROWS_TO_HELP))
    }

    /// Takes pieces of a job until none is left: long stretches at first, and shorter ones towards the end.
    pub fn take<'b>(&'b self, job: &'b Job) -> impl Iterator<Item = Piece<'a>> + 'b {
        let stretch = move || {
            let count = (self.pieces_left(job) / (2 * self.threads)).max(1);
            self.pieces[job.leaf].get(job.taken.fetch_add(count, Relaxed)..)?.chunks(count).next()
        };
        std::iter::from_fn(stretch).flatten().copied()
    }

    fn pieces_left(&self, job: &Job) -> usize {
        self.pieces[job.leaf].len().saturating_sub(job.taken.load(Relaxed))
    }
}
