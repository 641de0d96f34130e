//! What the stages of one fit share. `train` makes one fit, and `cross_validate` makes one for each fold.

use gbm_shard::Selection;
use gbm_shard::requests::counts::RowCounts;

use crate::boost::Booster;
use crate::input::{BinnedDataset, LossStats};
use crate::plan::SearchPlan;
use crate::progress::Reporter;

/// The inputs of one fit. `'a` is the lifetime of the job, and `'b` is that of the fit.
#[derive(Clone, Copy)]
pub(crate) struct FitContext<'a, 'b> {
    pub dataset: &'b BinnedDataset<'a>,
    pub loss_stats: &'b LossStats,
    pub plan: &'b SearchPlan,
    /// The rows of this fit, including any that it will hold out for validation.
    pub rows: &'b Selection,
    /// The counts of `rows`.
    pub counts: &'b RowCounts,
    /// The fold that cross-validation wants predictions for. It shares no row with `rows`.
    pub test_rows: Option<&'b Selection>,
}

impl<'a, 'b> FitContext<'a, 'b> {
    pub fn booster(&self, reporter: &'b Reporter<'a>, keeps_train_scores: bool) -> Booster<'a, 'b> {
        Booster { dataset: self.dataset, loss_stats: self.loss_stats, reporter, keeps_train_scores }
    }
}
