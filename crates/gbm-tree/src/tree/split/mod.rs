//! Finds the best split of one leaf on one column, from the leaf's histogram.
//!
//! All the values here are in scaled units (see [`Scales`](crate::loss::Scales)). The split score of a set of rows is
//! `G² / (H + l2)`, where `G` and `H` are its total gradient and hessian. A split's gain is the score of its two sides
//! minus the score of the whole leaf. In this module, "score" never means a row's raw score.

mod bounds;
mod categorical;
mod info;
mod numerical;
mod params;
#[cfg(target_arch = "x86_64")]
mod prefilter;
mod search;
mod zero_gain;

pub(super) use bounds::StepBounds;
pub(super) use info::{SplitCondition, SplitInfo};
pub(super) use params::SplitParams;
pub(super) use search::ColumnSearch;

use super::histogram::{CumulativeHistogram, HistogramView};

impl ColumnSearch<'_> {
    /// Returns the column's best split. It may return `None` for a split that does not exceed [`Self::gain_to_beat`].
    pub fn best_split(&self, totals: &CumulativeHistogram) -> Option<SplitInfo> {
        let is_numerical = self.feature_bins.edges.is_some();
        match (totals.view(), is_numerical) {
            (HistogramView::Packed(totals), true) => numerical::best_split(self, totals),
            (HistogramView::Float(totals), true) => numerical::best_split(self, totals),
            (HistogramView::Packed(totals), false) => categorical::best_split(self, totals),
            (HistogramView::Float(totals), false) => categorical::best_split(self, totals),
        }
    }

    /// Draws a random split, and returns it if its two sides have the same step.
    pub fn zero_gain_split(&self, totals: &CumulativeHistogram) -> Option<SplitInfo> {
        match totals.view() {
            HistogramView::Packed(totals) => zero_gain::random_split(self, totals),
            HistogramView::Float(totals) => zero_gain::random_split(self, totals),
        }
    }
}
