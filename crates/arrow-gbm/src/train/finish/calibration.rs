//! The errors on held-out rows, from which intervals are made.

use crate::metric::Predicted;
use crate::model::{Calibration, ObjectiveKind};
use crate::train::fit::Fit;

/// The most errors that a model keeps. Coverage can then be met to a tenth of a point.
const KEPT_ERRORS: usize = 1_000;

impl Fit<'_> {
    /// How far each validation target lies outside its prediction, or outside the span of its quantiles.
    pub(super) fn calibration(&self) -> Option<Calibration> {
        let (Predicted { target, predictions, width, .. }, factor) =
            (self.report.validation.as_ref()?, self.refit_factor());
        let error = |(row, target): (&[f64], &f64)| factor * (row[0] - target).max(target - row[row.len() - 1]) + 0.0;
        let mut errors: Vec<f64> = predictions.chunks(*width).zip(target).map(error).collect();
        errors.sort_unstable_by(f64::total_cmp);
        let (rows, kept) = (errors.len(), errors.len().min(KEPT_ERRORS));
        let errors = (1..=kept).map(|i| errors[(i * rows).div_ceil(kept) - 1]).collect();
        Some(Calibration { rows: rows as u64, errors })
    }

    /// The size of the final model's errors over that of its trials', which had fewer rows and learned faster.
    ///
    /// Neither helps against noise, and both do where the fitted rows are matched far better than new ones. On real
    /// tables with a fifth held out, errors shrink by about a fifth of the square of that gap.
    fn refit_factor(&self) -> f64 {
        let is_squared = self.goal.objective == ObjectiveKind::SquaredError || self.goal.objective.has_log_link();
        let losses = self.ensemble.train_loss.zip(self.report.validation_loss);
        match losses
            .filter(|(train, validation)| is_squared && self.report.params.metric.is_none() && train < validation)
        {
            Some((train, validation)) => {
                1.0 - self.report.regained_share.min(0.2) * (1.0 - (train / validation).max(0.0).sqrt()).powi(2)
            }
            None => 1.0,
        }
    }
}
