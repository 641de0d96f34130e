//! Measures predictions against targets, on plain slices.
//!
//! The order of the rows changes no bit of a result. A metric that the rows leave undefined is `None`.

mod classification;
pub mod ranked;
mod ranking;
mod regression;
mod stability;
mod survival;

use gbm_base::error::listed;
use gbm_base::numeric::{Merge, math};
use gbm_base::{Result, ensure, error};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
pub use stability::Observed;

use crate::formula::Formula;
use crate::model::ObjectiveKind;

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
    /// The mean of a model's own formula.
    Loss,
}

/// Rows to measure. None has a NaN or a weight of zero.
#[derive(Clone, Copy, Debug)]
pub struct Scored<'a> {
    /// The value, the label's index for a classifier, or a [time with its event](gbm_base::data::survival).
    pub target: &'a [f64],
    /// `width` for each row, as [`ObjectiveKind::link`] writes them.
    pub predictions: &'a [f64],
    pub width: usize,
    pub weight: Option<&'a [f64]>,
    /// The list that each row is ranked in. Without it, all rows form one.
    pub group: Option<&'a [u32]>,
}

/// The same as [`Scored`], but owned. The order of the rows means nothing.
#[derive(Serialize, Deserialize)]
pub struct Predicted {
    pub target: Vec<f64>,
    pub predictions: Vec<f64>,
    pub width: usize,
    pub weight: Option<Vec<f64>>,
    pub group: Option<Vec<u32>>,
}

impl Predicted {
    pub fn scored(&self) -> Scored<'_> {
        let Self { target, predictions, width, weight, group } = self;
        Scored { target, predictions, width: *width, weight: weight.as_deref(), group: group.as_deref() }
    }
}

impl Merge for Predicted {
    fn merge(&mut self, other: Self) {
        self.target.extend(other.target);
        self.predictions.extend(other.predictions);
        self.weight.iter_mut().zip(other.weight).for_each(|(own, other)| own.extend(other));
        self.group.iter_mut().zip(other.group).for_each(|(own, other)| own.extend(other));
    }
}

/// What some metrics need beside the rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings<'a> {
    /// The quantile that each of a row's predictions stands for.
    pub quantiles: &'a [f64],
    pub tweedie_power: f64,
    /// The probability from which a row is given the label. Without it, a row gets its likeliest label.
    pub threshold: Option<f64>,
    /// The label to set against all others. Without it, that is the second of two, or each of more in turn.
    pub label: Option<usize>,
    pub formula: Option<&'a Formula>,
}

impl<'a> Settings<'a> {
    pub const DEFAULT: Self =
        Self { quantiles: &[0.5], tweedie_power: 1.5, threshold: None, label: None, formula: None };

    /// The settings that a model was trained with.
    pub fn of(objective: &'a ObjectiveKind) -> Self {
        match objective {
            ObjectiveKind::Quantile { levels } => Self { quantiles: levels, ..Self::DEFAULT },
            ObjectiveKind::Tweedie { power } => Self { tweedie_power: *power, ..Self::DEFAULT },
            _ => Self { formula: objective.formula(), ..Self::DEFAULT },
        }
    }
}

const NAMES: [(Metric, &str); 19] = [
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
    pub fn parse(name: &str) -> Result<Self> {
        let found = NAMES.iter().find(|(_, known)| *known == name).map(|(metric, _)| *metric);
        found.ok_or_else(|| error!(Option, "there is no metric '{name}'. There are: {}.", listed(NAMES.map(|n| n.1))))
    }

    pub fn name(self) -> &'static str {
        NAMES.get(self as usize).map_or("loss", |own| own.1)
    }

    pub fn is_higher_better(self) -> bool {
        matches!(self, Self::R2 | Self::Auc | Self::AveragePrecision | Self::Ndcg | Self::Concordance)
            || self.counts_decisions()
    }

    /// Whether the target is a label rather than a number.
    pub fn is_for_labels(self) -> bool {
        matches!(self, Self::LogLoss | Self::Brier | Self::Auc | Self::AveragePrecision) || self.counts_decisions()
    }

    /// Whether only the label that each row is given matters, and not its probability.
    pub fn counts_decisions(self) -> bool {
        matches!(self, Self::Accuracy | Self::Precision | Self::Recall | Self::F1)
    }

    /// The metrics of a regression with no objective of its user's choice. They also suit the probability of a 1.
    pub const OF_REGRESSION: [Self; 5] = [Self::Mse, Self::Rmse, Self::Mae, Self::Mape, Self::R2];

    /// The metrics that say something about such a model, the one nearest to its loss first.
    pub fn suited(objective: &ObjectiveKind, n_labels: usize) -> Vec<Self> {
        use Metric::*;
        match objective {
            ObjectiveKind::SquaredError | ObjectiveKind::Huber { .. } | ObjectiveKind::Custom { .. } => {
                Self::OF_REGRESSION.into()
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

    /// The metric of a model's predictions.
    pub fn of_model(self, objective: &ObjectiveKind, scored: &Scored) -> Result<Option<f64>> {
        let fits = match objective {
            ObjectiveKind::LogLoss => self.is_for_labels() || (self == Self::Ndcg && scored.width == 2),
            ObjectiveKind::Hinge => self.counts_decisions(),
            ObjectiveKind::Cox => self == Self::Concordance,
            _ => !self.is_for_labels() && self != Self::Concordance,
        };
        ensure!(
            fits,
            Option,
            "the metric '{}' does not suit the objective '{}'. Use one of {}.",
            self.name(),
            objective.name(),
            listed(Self::suited(objective, scored.width).into_iter().filter(|own| *own != Self::Loss).map(Self::name))
        );
        self.of(scored, &Settings::of(objective))
    }

    /// The factor that makes it something to minimise.
    pub fn sign(self) -> f64 {
        if self.is_higher_better() { -1.0 } else { 1.0 }
    }

    /// The metric of predictions from anywhere.
    pub fn of(self, scored: &Scored, settings: &Settings) -> Result<Option<f64>> {
        if scored.target.is_empty() {
            return Ok(None);
        }
        let value = match self {
            Self::Ndcg => ranking::ndcg(scored, settings)?,
            Self::Concordance => survival::concordance(scored),
            Self::Loss => settings.formula.map_or(Ok(f64::NAN), |formula| mean_loss(formula, scored))?,
            _ if self.is_for_labels() => classification::measure(self, scored, settings)?,
            _ => regression::measure(self, scored, settings)?,
        };
        Ok(defined(value))
    }

    /// A metric that [counts decisions](Self::counts_decisions), where a row's one prediction is the index of
    /// the label that it was given. Without a `positive` label, the mean is over all that occur.
    pub fn of_decisions(self, scored: &Scored, labels: usize, positive: Option<usize>) -> Option<f64> {
        defined(classification::of_decisions(self, scored, labels, positive, |given| given[0] as usize))
    }
}

fn mean_loss(formula: &Formula, scored: &Scored) -> Result<f64> {
    let mut losses = vec![0.0; scored.target.len()];
    formula.loss.run(scored.target, scored.predictions, &mut [&mut losses]);
    let faults = (0..losses.len()).filter(|&row| !losses[row].is_finite());
    match faults.map(|row| [scored.target[row], scored.predictions[row]]).min_by_key(|own| own.map(math::key_of)) {
        Some([target, prediction]) => Err(formula.fault(target, prediction)),
        None => Ok(Scored { predictions: &losses, ..*scored }.mean(|_, loss| loss[0])),
    }
}

fn defined(value: f64) -> Option<f64> {
    (!value.is_nan()).then_some(value + 0.0)
}

impl Settings<'_> {
    /// Which of a row's predictions stands for it where one is needed: the median, or the last label's.
    fn central(&self, width: usize) -> usize {
        if self.quantiles.len() != width {
            return width - 1;
        }
        let distance = |index: &usize| (self.quantiles[*index] - 0.5).abs();
        (0..width).min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(0)
    }
}

impl Scored<'_> {
    fn row(&self, row: usize) -> &[f64] {
        &self.predictions[row * self.width..][..self.width]
    }

    fn weight_of(&self, row: usize) -> f64 {
        self.weight.map_or(1.0, |weight| weight[row])
    }

    /// The weighted mean of a term of each row's target and predictions.
    fn mean(&self, term: impl Fn(f64, &[f64]) -> f64 + Sync) -> f64 {
        let rows = (0..self.target.len()).into_par_iter().with_min_len(1 << 14);
        let terms: Vec<f64> = rows.map(|row| self.weight_of(row) * term(self.target[row], self.row(row))).collect();
        let total = self.weight.map_or(terms.len() as f64, |weight| math::sum(weight.iter().copied()));
        math::sum(terms.iter().copied()) / total
    }
}

/// Refuses values outside a metric's domain. It shows the least, so that row order does not change the message.
fn check_domain(
    metric: Metric,
    needs: &str,
    values: impl Iterator<Item = f64>,
    allowed: impl Fn(f64) -> bool,
) -> Result<()> {
    match values.filter(|&value| !allowed(value)).min_by(f64::total_cmp) {
        Some(value) => Err(error!(Data, "the metric '{}' needs {needs}, but one is {value}", metric.name())),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests;
