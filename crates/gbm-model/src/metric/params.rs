//! The parameters that some metrics need in addition to the rows.

use crate::formula::Formula;
use crate::model::ObjectiveKind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MetricParams<'a> {
    /// The quantile level of each of a row's predictions.
    pub quantiles: &'a [f64],
    pub tweedie_power: f64,
    /// A row is predicted to have the positive label if its probability is at least this. Without a threshold, a row is
    /// predicted to have its most probable label.
    pub threshold: Option<f64>,
    /// The index of the label to compare with all others. By default, it is the second of two labels. With more labels,
    /// each is the positive label in turn.
    pub positive_label: Option<usize>,
    /// The formula of [`Metric::Loss`](super::Metric::Loss).
    pub formula: Option<&'a Formula>,
}

impl<'a> MetricParams<'a> {
    pub const DEFAULT: Self =
        Self { quantiles: &[0.5], tweedie_power: 1.5, threshold: None, positive_label: None, formula: None };

    /// Returns the parameters that match a model's objective.
    pub fn for_objective(objective: &'a ObjectiveKind) -> Self {
        match objective {
            ObjectiveKind::Quantile { levels } => Self { quantiles: levels, ..Self::DEFAULT },
            ObjectiveKind::Tweedie { power } => Self { tweedie_power: *power, ..Self::DEFAULT },
            _ => Self { formula: objective.formula(), ..Self::DEFAULT },
        }
    }

    /// Returns which of a row's predictions to use for a metric that needs only one. That is the quantile nearest to
    /// the median, or the probability of the last label.
    pub(super) fn point_prediction_index(&self, predictions_per_row: usize) -> usize {
        if self.quantiles.len() != predictions_per_row {
            return predictions_per_row - 1;
        }
        let distance = |index: &usize| (self.quantiles[*index] - 0.5).abs();
        (0..predictions_per_row).min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(0)
    }
}
