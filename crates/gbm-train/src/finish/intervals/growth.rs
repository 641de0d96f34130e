//! Fits how errors grow with the prediction, as a power of it.
//!
//! Trees would need many rows to follow that slope. They also could not extrapolate it, as a larger exposure requires.

use gbm_base::numeric::math;
use gbm_model::model::ObjectiveKind;
use gbm_shard::requests::validation_sample::ValidationSample;

/// The ridge penalty on the power. It halves the estimate if the log predictions' squared deviations add up to this.
const POWER_PENALTY: f64 = 5.0;
/// When the power is fitted, errors stop shrinking at this fraction of the mean prediction.
const FLOOR_FRACTION: f64 = 0.1;
/// This fraction of the mean error is added to each error, so that an error of 0 has a logarithm.
const ERROR_PADDING_FRACTION: f64 = 1e-3;

/// Errors are proportional to `max(prediction, floor)^power`.
pub(super) struct Growth {
    pub power: f64,
    pub floor: f64,
}

/// Returns the growth of the errors in `sample`, or `None` if it cannot be estimated. No target may be negative.
pub(super) fn fit(objective: &ObjectiveKind, sample: &ValidationSample) -> Option<Growth> {
    let predictions: Vec<f64> = sample.predictions.iter().map(|&[prediction, _]| prediction).collect();
    let mean_prediction = Some(mean(&predictions)).filter(|mean| mean.is_normal() && *mean > 0.0)?;
    if let Some(power) = assumed_power(objective) {
        return Some(Growth { power, floor: f64::MIN_POSITIVE });
    }

    // The power is the slope of a ridge regression of the log error on the log prediction.
    let errors: Vec<f64> =
        predictions.iter().zip(&sample.target).map(|(prediction, target)| (target - prediction).abs()).collect();
    let floor = FLOOR_FRACTION * mean_prediction;
    let padding = ERROR_PADDING_FRACTION * mean(&errors);
    let log_predictions: Vec<f64> = predictions.iter().map(|prediction| libm::log(prediction.max(floor))).collect();
    let mean_log_prediction = mean(&log_predictions);
    let deviations = || log_predictions.iter().map(|log_prediction| log_prediction - mean_log_prediction);
    let sum_of_products = math::order_independent_sum(
        deviations().zip(&errors).map(|(deviation, error)| deviation * libm::log(error + padding)),
    );
    let sum_of_squares = math::order_independent_sum(deviations().map(|deviation| deviation * deviation));
    let power = sum_of_products / (sum_of_squares + POWER_PENALTY);
    (power.is_finite() && floor > 0.0).then_some(Growth { power: power.clamp(0.0, 1.0), floor })
}

/// Returns the power of the mean that a loss with a log link assumes the standard deviation to grow as.
fn assumed_power(objective: &ObjectiveKind) -> Option<f64> {
    match objective {
        ObjectiveKind::Poisson => Some(0.5),
        ObjectiveKind::Tweedie { power } => Some(power / 2.0),
        ObjectiveKind::Gamma => Some(1.0),
        _ => None,
    }
}

fn mean(values: &[f64]) -> f64 {
    math::order_independent_sum(values.iter().copied()) / values.len() as f64
}
