//! The fits from which a model is built.

use gbm_model::model::{HoldoutSummary, RoundLosses};
use gbm_shard::requests::validation_sample::ValidationSample;

use super::drift::Drift;
use super::region::Region;
use crate::boost::RiskSetTotals;
use crate::ensemble::Ensemble;
use crate::hybrid::Hybrid;
use crate::plan::{BoostParams, SearchPlan};
use crate::search::TrialResult;

/// The fits of one model. They are all of the same rows, so they have the same base scores.
pub(crate) struct Fits<'a> {
    /// The first serves the rows that are like the training rows.
    pub fits: Vec<Fit<'a>>,
    /// Says which fit serves a row.
    pub region: Region,
    /// The weight of the first fit's trees in the region of the last fit, on top of that fit's own trees.
    pub ordinary_share: f64,
    /// The index of the fit that the model's summary describes.
    pub reported: usize,
    pub holdout: Option<HoldoutSummary>,
    pub notes: Vec<String>,
}

impl Fits<'_> {
    /// Returns the number of rounds that the fits add to the model.
    pub fn rounds(&self) -> usize {
        self.fits.iter().map(|fit| fit.ensemble.rounds() + usize::from(fit.report.drift.is_some())).sum()
    }
}

pub(crate) struct Fit<'a> {
    pub plan: SearchPlan,
    pub ensemble: Ensemble<'a>,
    pub hybrid: Option<Hybrid>,
    pub report: FitReport,
}

impl Fit<'_> {
    /// Returns the factor on all the trees in this fit's region.
    pub fn tree_share(&self) -> f64 {
        self.hybrid.as_ref().map_or(1.0, |hybrid| hybrid.tree_share)
    }
}

/// What a fit chose and measured, apart from its trees.
pub(crate) struct FitReport {
    /// The final settings of the member with the largest weight.
    pub params: BoostParams,
    /// The patience of early stopping in that member's trials. A refit has none.
    pub trial_patience: Option<usize>,
    /// The losses after each round of that member's first trial or, without validation rows, of the only run.
    pub history: Vec<RoundLosses>,
    /// The ensemble's loss on the validation rows, as it was measured.
    pub measured_loss: Option<f64>,
    /// That loss without the members that are not trees.
    pub loss_of_trees: Option<f64>,
    /// The measured loss, corrected for what has flattered it.
    pub validation_loss: Option<f64>,
    /// The loss on the validation rows before the first tree: that of a constant, or of `init_model`.
    pub starting_loss: Option<f64>,
    /// The number of validation folds.
    pub n_folds: usize,
    pub notes: Vec<String>,
    /// A drift that the trees miss on later rows.
    pub drift: Option<Drift>,
    /// The validation rows that calibrate the intervals. `None` if predictions are not in the target's units.
    pub validation_sample: Option<ValidationSample>,
    /// The fraction of the refit's rows that each trial of a search held out. It is 0 unless those were random rows.
    pub held_out_fraction: f64,
    /// For Cox's loss, the risk sets of the validation rows, if those were drawn at random.
    pub validation_risks: Option<RiskSetTotals>,
}

impl FitReport {
    /// Returns a report that has no validation results yet.
    pub fn new(params: BoostParams, history: Vec<RoundLosses>) -> Self {
        Self {
            trial_patience: params.patience,
            params,
            history,
            measured_loss: None,
            loss_of_trees: None,
            validation_loss: None,
            starting_loss: None,
            n_folds: 0,
            notes: Vec::new(),
            drift: None,
            validation_sample: None,
            held_out_fraction: 0.0,
            validation_risks: None,
        }
    }

    /// Returns the trees' result, for comparison with that on another holdout.
    pub fn result(&self) -> Option<TrialResult> {
        Some(TrialResult::new(&self.params, self.loss_of_trees?, self.starting_loss?))
    }
}
