//! How errors grow with the prediction.
//!
//! Trees would need many rows to follow that slope, and could not follow it beyond those rows, as a larger exposure asks.

use gbm_base::numeric::math;
use gbm_model::model::ObjectiveKind;
use gbm_shard::requests::validation_sample::ValidationSample;

/// The spread of the predictions' logarithms, summed over the rows, that takes a power halfway from 0 to its estimate.
const PRIOR: f64 = 5.0;
/// Errors stop shrinking at a prediction of this share of the mean one, unless a log link says otherwise.
const FLOOR: f64 = 0.1;

/// The power of the prediction that errors grow as, and the least prediction that counts. The target is never negative.
pub(super) fn fit(objective: &ObjectiveKind, held_out: &ValidationSample) -> Option<(f64, f64)> {
    let mean_of = |values: &[f64]| math::sum(values.iter().copied()) / values.len() as f64;
    let predictions: Vec<f64> = held_out.predictions.iter().map(|own| own[0]).collect();
    let mean = Some(mean_of(&predictions)).filter(|mean| mean.is_normal() && *mean > 0.0)?;
    // A log link's loss assumes a variance.
    match objective {
        ObjectiveKind::Poisson => return Some((0.5, f64::MIN_POSITIVE)),
        ObjectiveKind::Tweedie { power } => return Some((power / 2.0, f64::MIN_POSITIVE)),
        ObjectiveKind::Gamma => return Some((1.0, f64::MIN_POSITIVE)),
        _ => {}
    }
    let sizes: Vec<f64> = predictions.iter().zip(&held_out.target).map(|(own, target)| (target - own).abs()).collect();
    let (floor, least) = (FLOOR * mean, 1e-3 * mean_of(&sizes));
    let logs: Vec<f64> = predictions.iter().map(|own| libm::log(own.max(floor))).collect();
    let middle = mean_of(&logs);
    let products = logs.iter().zip(&sizes).map(|(own, size)| (own - middle) * libm::log(size + least));
    let power = math::sum(products) / (math::sum(logs.iter().map(|own| (own - middle) * (own - middle))) + PRIOR);
    (power.is_finite() && floor > 0.0).then_some((power.clamp(0.0, 1.0), floor))
}
