//! The result of a fit, from which a model is built.

use gbm_model::model::RoundLosses;
use gbm_shard::requests::validation_sample::ValidationSample;

use crate::boost::RiskSetTotals;
use crate::ensemble::Ensemble;
use crate::input::LossStats;
use crate::plan::{BoostParams, SearchPlan};

pub(crate) struct Fit<'a> {
    pub loss_stats: LossStats,
    pub plan: SearchPlan,
    /// The number of rows in the fit, including its validation rows.
    pub rows: usize,
    pub notes: Vec<String>,
    pub ensemble: Ensemble<'a>,
    pub report: FitReport,
}

/// What a fit chose and measured, apart from its trees.
pub(crate) struct FitReport {
    /// The final settings of the member with the largest weight.
    pub params: BoostParams,
    /// The patience of early stopping in that member's trials. A refit has none.
    pub trial_patience: Option<usize>,
    /// The losses after each round of that member's first trial or, without validation rows, of the only run.
    pub history: Vec<RoundLosses>,
    pub validation_loss: Option<f64>,
    /// The validation rows that calibrate the intervals. `None` if predictions are not in the target's units.
    pub validation_sample: Option<ValidationSample>,
    /// The fraction of the refit's rows that each trial of a search held out. It is 0 without a search and a refit.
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
            validation_loss: None,
            validation_sample: None,
            held_out_fraction: 0.0,
            validation_risks: None,
        }
    }
}
