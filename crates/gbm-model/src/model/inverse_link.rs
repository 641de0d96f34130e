//! Turns raw scores into predictions. A NaN score gives NaN predictions.

use gbm_base::numeric::math::{exp, sigmoid};

use super::ObjectiveKind;

impl ObjectiveKind {
    /// Writes the predictions for raw scores. Both slices are laid out row by row, and each comes with the number of
    /// its values on a row.
    ///
    /// A row gets one value, a value for each quantile, or a probability for each label. Hinge has no probabilities, so
    /// it gives 1 to the label that it chooses and 0 to the other.
    #[inline(always)]
    pub fn apply_inverse_link(
        &self,
        (scores, n_outputs): (&[f64], usize),
        (predictions, predictions_per_row): (&mut [f64], usize),
    ) {
        let is_binary = n_outputs < predictions_per_row;
        match self {
            Self::LogLoss if is_binary => {
                for (pair, &score) in predictions.as_chunks_mut().0.iter_mut().zip(scores) {
                    *pair = [sigmoid(-score), sigmoid(score)];
                }
            }
            Self::Hinge if is_binary => {
                for (pair, &score) in predictions.as_chunks_mut().0.iter_mut().zip(scores) {
                    *pair = if score.is_nan() { [score; 2] } else { [score <= 0.0, score > 0.0].map(f64::from) };
                }
            }
            Self::LogLoss | Self::Hinge => softmax(scores, predictions, predictions_per_row),
            _ if self.has_logit_link() => {
                for (prediction, &score) in predictions.iter_mut().zip(scores) {
                    *prediction = sigmoid(score);
                }
            }
            _ if self.is_exponential() => {
                for (prediction, &score) in predictions.iter_mut().zip(scores) {
                    *prediction = inverse_log_link(score);
                }
            }
            // Sorting a row keeps its quantiles from crossing, and never raises their total loss.
            _ => {
                predictions.copy_from_slice(scores);
                predictions.chunks_mut(predictions_per_row).for_each(|row| row.sort_unstable_by(f64::total_cmp));
            }
        }
    }
}

/// Writes the softmax of each row of scores. The exponentials have a loop of their own so that it vectorises.
#[inline(always)]
fn softmax(scores: &[f64], probabilities: &mut [f64], n_labels: usize) {
    for (row, scores) in probabilities.chunks_mut(n_labels).zip(scores.chunks(n_labels)) {
        let max = scores.iter().fold(f64::MIN, |max, &score| if score > max { score } else { max });
        row.iter_mut().zip(scores).for_each(|(value, score)| *value = score - max);
    }
    for value in &mut *probabilities {
        *value = exp(*value);
    }
    for row in probabilities.chunks_mut(n_labels) {
        let total: f64 = row.iter().sum();
        row.iter_mut().for_each(|value| *value /= total);
    }
}

/// Returns `exp(score)`. An exposure of zero gives a score of minus infinity, for which the result is exactly zero.
#[inline(always)]
pub fn inverse_log_link(score: f64) -> f64 {
    if score == f64::NEG_INFINITY { 0.0 } else { exp(score) }
}
