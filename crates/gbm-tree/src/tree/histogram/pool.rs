//! The histograms that a growing tree may hold, within the memory that there is.

use gbm_base::memory::{Purpose, Reservation};
use gbm_base::{Monitor, Result};

use super::Histogram;

/// Leaves keep their histograms until these take this many bytes. Past that, both children build their own.
const MAX_BYTES: usize = 1 << 30;
/// What a bin takes once it has been both packed and wide.
pub(super) const BIN_BYTES: usize = 32;

pub(crate) struct HistogramPool<'a> {
    /// The bins of all the columns.
    pub bins: usize,
    /// Those that no leaf is using. One that has never been used is empty.
    spare: Vec<Histogram>,
    /// How many more may be made.
    allowance: usize,
    reservation: Reservation<'a>,
}

impl<'a> HistogramPool<'a> {
    /// It starts with the two that any split may need.
    pub fn new(bins: usize, monitor: &'a dyn Monitor) -> Result<Self> {
        let reservation = Reservation::of(monitor, 2 * bins * BIN_BYTES, Purpose::Bins)?;
        let allowance = (MAX_BYTES / BIN_BYTES / bins.max(1)).saturating_sub(2);
        Ok(Self { bins, spare: vec![Vec::new(), Vec::new()], allowance, reservation })
    }

    /// Whether so many are spare, or can be made.
    pub fn has(&mut self, count: usize) -> bool {
        while self.spare.len() < count && self.allowance > 0 {
            let is_granted = self.reservation.grow_if_plenty(self.bins * BIN_BYTES);
            self.allowance = if is_granted { self.allowance - 1 } else { 0 };
            self.spare.extend(is_granted.then(Vec::new));
        }
        self.spare.len() >= count
    }

    pub fn take(&mut self, count: usize) -> Vec<Histogram> {
        self.has(count);
        self.spare.split_off(self.spare.len().saturating_sub(count))
    }

    pub fn give(&mut self, histogram: Histogram) {
        self.spare.extend((!histogram.is_empty()).then_some(histogram));
    }
}
