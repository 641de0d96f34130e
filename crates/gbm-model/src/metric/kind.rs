//! The list of metrics, with their names, their properties, and the objectives that each one suits.

use gbm_base::error::quote_list;
use gbm_base::{Result, error};

use crate::model::ObjectiveKind;
use crate::options::our_metric_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    Mse,
    Rmse,
    Mae,
    Mape,
    R2,
    Pinball,
    PoissonDeviance,
    GammaDeviance,
    TweedieDeviance,
    LogLoss,
    Brier,
    Auc,
    AveragePrecision,
    Accuracy,
    Precision,
    Recall,
    F1,
    Ndcg,
    Concordance,
    /// The mean of the formula that the model was trained on.
    Loss,
}

/// The metrics that users can ask for, with their names. [`Metric::Loss`] is not one of them.
pub(super) const NAMES: [(Metric, &str); 19] = [
    (Metric::Mse, "mse"),
    (Metric::Rmse, "rmse"),
    (Metric::Mae, "mae"),
    (Metric::Mape, "mape"),
    (Metric::R2, "r2"),
    (Metric::Pinball, "pinball"),
    (Metric::PoissonDeviance, "poisson_deviance"),
    (Metric::GammaDeviance, "gamma_deviance"),
    (Metric::TweedieDeviance, "tweedie_deviance"),
    (Metric::LogLoss, "log_loss"),
    (Metric::Brier, "brier"),
    (Metric::Auc, "auc"),
    (Metric::AveragePrecision, "average_precision"),
    (Metric::Accuracy, "accuracy"),
    (Metric::Precision, "precision"),
    (Metric::Recall, "recall"),
    (Metric::F1, "f1"),
    (Metric::Ndcg, "ndcg"),
    (Metric::Concordance, "concordance"),
];

impl Metric {
    /// The metrics of a plain regression. They also suit the probability that a target is 1.
    pub const REGRESSION: [Self; 5] = [Self::Mse, Self::Rmse, Self::Mae, Self::Mape, Self::R2];

    pub fn parse(name: &str) -> Result<Self> {
        match NAMES.iter().find(|(_, known_name)| *known_name == name) {
            Some(&(metric, _)) => Ok(metric),
            None => {
                let known_names = NAMES.map(|(_, known_name)| known_name);
                let hint = our_metric_name(name).map_or(String::new(), |ours| format!("Here it is called '{ours}'. "));
                Err(error!(Option, "there is no metric '{name}'. {hint}There are: {}.", quote_list(known_names)))
            }
        }
    }

    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(metric, _)| *metric == self).map_or("loss", |(_, name)| name)
    }

    pub fn is_higher_better(self) -> bool {
        matches!(self, Self::R2 | Self::Auc | Self::AveragePrecision | Self::Ndcg | Self::Concordance)
            || self.uses_predicted_labels()
    }

    /// Returns 1 or -1: the factor that turns the metric into a number to minimise.
    pub fn sign(self) -> f64 {
        if self.is_higher_better() { -1.0 } else { 1.0 }
    }

    /// Returns whether the metric's target is a label rather than a number.
    pub fn is_for_classification(self) -> bool {
        matches!(self, Self::LogLoss | Self::Brier | Self::Auc | Self::AveragePrecision) || self.uses_predicted_labels()
    }

    /// Returns whether the metric depends only on each row's predicted label, and not on its probabilities.
    pub fn uses_predicted_labels(self) -> bool {
        matches!(self, Self::Accuracy | Self::Precision | Self::Recall | Self::F1)
    }

    /// Returns the metrics to report for a model with this objective. The first is the closest to the objective's loss.
    pub fn for_objective(objective: &ObjectiveKind, n_labels: usize) -> Vec<Self> {
        use Metric::*;
        match objective {
            ObjectiveKind::SquaredError | ObjectiveKind::Huber { .. } | ObjectiveKind::Custom { .. } => {
                Self::REGRESSION.into()
            }
            ObjectiveKind::AbsoluteError => vec![Mae, Mse, Rmse, Mape, R2],
            ObjectiveKind::Quantile { .. } => vec![Pinball],
            ObjectiveKind::Poisson => vec![PoissonDeviance, Mse, Rmse, Mae, R2],
            ObjectiveKind::Gamma => vec![GammaDeviance, Mse, Rmse, Mae, Mape, R2],
            ObjectiveKind::Tweedie { .. } => vec![TweedieDeviance, Mse, Rmse, Mae, R2],
            ObjectiveKind::LogLoss if n_labels < 2 => vec![LogLoss, Brier, Accuracy],
            ObjectiveKind::LogLoss => vec![LogLoss, Brier, Auc, AveragePrecision, Accuracy, Precision, Recall, F1],
            ObjectiveKind::Hinge => vec![Accuracy, Precision, Recall, F1],
            ObjectiveKind::LambdaRank => vec![Ndcg],
            ObjectiveKind::Cox => vec![Concordance],
            ObjectiveKind::Formula(_) => vec![Loss, Mse, Rmse, Mae, R2],
        }
    }

    /// Returns whether the metric can be computed from the predictions of a model with this objective.
    pub(super) fn applies_to(self, objective: &ObjectiveKind, predictions_per_row: usize) -> bool {
        match objective {
            ObjectiveKind::LogLoss => self.is_for_classification() || (self == Self::Ndcg && predictions_per_row == 2),
            ObjectiveKind::Hinge => self.uses_predicted_labels(),
            ObjectiveKind::Cox => self == Self::Concordance,
            _ => !self.is_for_classification() && self != Self::Concordance,
        }
    }
}
