//! What the stages of one fit share. `cross_validate` makes a fit for each fold. `train` makes one, or one for each
//! kind of row that the model must serve.

use gbm_base::Result;
use gbm_shard::Selection;
use gbm_shard::requests::counts::RowCounts;

use crate::boost::Booster;
use crate::input::{BinnedDataset, LossStats};
use crate::plan::SearchPlan;
use crate::progress::Reporter;
use crate::validation::Holdout;

/// The rows to fit. `'a` is the lifetime of the job, and `'b` is that of the fit.
#[derive(Clone, Copy)]
pub(crate) struct FitRows<'a, 'b> {
    pub dataset: &'b BinnedDataset<'a>,
    pub loss_stats: &'b LossStats,
    /// The rows of this fit, including any that it will hold out for validation.
    pub rows: &'b Selection,
    /// The counts of `rows`.
    pub counts: &'b RowCounts,
    /// The fold that cross-validation wants predictions for. It shares no row with `rows`.
    pub test_rows: Option<&'b Selection>,
    /// The number of regions of the features for which the model is likely to have separate trees.
    pub n_regions: usize,
}

/// The rows of [`FitRows`], and the plan for fitting them.
#[derive(Clone, Copy)]
pub(crate) struct FitContext<'a, 'b> {
    pub dataset: &'b BinnedDataset<'a>,
    pub loss_stats: &'b LossStats,
    pub rows: &'b Selection,
    pub counts: &'b RowCounts,
    pub test_rows: Option<&'b Selection>,
    pub plan: &'b SearchPlan,
}

impl<'a, 'b> FitRows<'a, 'b> {
    pub fn plan(&self, holdout: Holdout) -> Result<SearchPlan> {
        Ok(SearchPlan::choose(self.dataset, self.rows, self.counts, holdout)?.share_budgets(self.n_regions))
    }

    pub fn with_plan(self, plan: &'b SearchPlan) -> FitContext<'a, 'b> {
        let Self { dataset, loss_stats, rows, counts, test_rows, .. } = self;
        FitContext { dataset, loss_stats, rows, counts, test_rows, plan }
    }
}

impl<'a, 'b> FitContext<'a, 'b> {
    pub fn booster(&self, reporter: &'b Reporter<'a>, keeps_train_scores: bool) -> Booster<'a, 'b> {
        Booster { dataset: self.dataset, loss_stats: self.loss_stats, reporter, keeps_train_scores }
    }
}
