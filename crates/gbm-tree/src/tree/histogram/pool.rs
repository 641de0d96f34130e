//! Recycles the histograms of a growing tree, and limits how much memory they take.

use gbm_base::memory::{Purpose, Reservation};
use gbm_base::{Monitor, Result};

use super::cumulative::Histogram;

/// Leaves keep their histograms, for histogram subtraction, up to this many bytes in all. When a leaf without a
/// histogram is split, both of its children are built from their rows.
const MAX_BYTES: usize = 1 << 30;
/// The bytes of a bin that has been used in both the packed and the float form.
pub(super) const BIN_BYTES: usize = 32;

pub(crate) struct HistogramPool<'a> {
    /// The number of bins in all the columns together.
    pub total_bins: usize,
    /// The histograms that no leaf is using. One that has never been used is still empty.
    spare: Vec<Histogram>,
    /// The number of further histograms that may be created.
    allowance: usize,
    reservation: Reservation<'a>,
}

impl<'a> HistogramPool<'a> {
    /// Reserves memory for two histograms, which is the most that one split needs.
    pub fn new(total_bins: usize, monitor: &'a dyn Monitor) -> Result<Self> {
        let reservation = Reservation::reserve(monitor, 2 * total_bins * BIN_BYTES, Purpose::Bins)?;
        let allowance = (MAX_BYTES / BIN_BYTES / total_bins.max(1)).saturating_sub(2);
        Ok(Self { total_bins, spare: vec![Vec::new(), Vec::new()], allowance, reservation })
    }

    /// Tries to have `count` spare histograms, reserving memory for more if necessary. Returns whether it has them.
    pub fn try_reserve(&mut self, count: usize) -> bool {
        while self.spare.len() < count && self.allowance > 0 {
            let is_granted = self.reservation.try_grow_with_margin(self.total_bins * BIN_BYTES);
            self.allowance = if is_granted { self.allowance - 1 } else { 0 };
            self.spare.extend(is_granted.then(Vec::new));
        }
        self.spare.len() >= count
    }

    /// Removes up to `count` spare histograms from the pool.
    pub fn take(&mut self, count: usize) -> Vec<Histogram> {
        self.try_reserve(count);
        self.spare.split_off(self.spare.len().saturating_sub(count))
    }

    /// Puts a histogram back in the pool. An empty one stands for no histogram, and is dropped.
    pub fn recycle(&mut self, histogram: Histogram) {
        self.spare.extend((!histogram.is_empty()).then_some(histogram));
    }
}
