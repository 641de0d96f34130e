//! Early stopping: tracks the validation loss, remembers the best round, and says when to stop.
//!
//! A *loss* here is the validation loss or metric, with its sign chosen so that lower is better.

use super::run::Ending;
use crate::plan::BoostParams;

/// Without `early_stopping`, training waits at least this fraction of the rounds so far for an improvement.
const MIN_PATIENCE_FRACTION: f64 = 0.15;
/// A loss that fell by this fraction in the last fifth of the rounds was still falling fast.
const FAST_FALL_FRACTION: f64 = 0.05;
/// A loss below this fraction of the starting loss is as good as zero.
const NEGLIGIBLE_LOSS_FRACTION: f64 = 1e-2;

pub(super) struct EarlyStopping {
    /// See [`BoostParams::patience`].
    patience: usize,
    /// See [`BoostParams::tolerance`].
    tolerance: Option<f64>,
    /// See [`BoostParams::metric_sign`].
    metric_sign: f64,
    /// The rounds of the GAM initialisation. Only the last of them can be the best round, so all are kept or none.
    gam_rounds: usize,
    /// The lowest loss up to each round, from round 0. It is infinite until the metric has been defined in some round.
    best_losses: Vec<f64>,
    /// The round with the lowest loss, or `None` if the metric has been undefined in every round.
    pub best_round: Option<usize>,
    /// The latest round that lowered the loss by more than the tolerance. Patience is counted from it.
    last_improvement: Improvement,
}

struct Improvement {
    round: usize,
    loss: f64,
}

impl EarlyStopping {
    /// Returns `None` if the run is not to stop early. `starting_loss` is the validation result before the first round.
    pub fn new(params: &BoostParams, starting_loss: Option<f64>, gam_rounds: usize) -> Option<Self> {
        let metric_sign = params.metric_sign();
        let loss = starting_loss.map_or(f64::INFINITY, |loss| metric_sign * loss);
        Some(Self {
            patience: params.patience?,
            tolerance: params.tolerance,
            metric_sign,
            gam_rounds,
            best_losses: vec![loss],
            best_round: starting_loss.map(|_| 0),
            last_improvement: Improvement { round: gam_rounds, loss },
        })
    }

    /// Records the validation result of the next round.
    pub fn record(&mut self, validation_loss: Option<f64>) {
        let (round, best_loss) = (self.latest_round() + 1, self.best_loss());
        let loss = match validation_loss {
            Some(loss) if round >= self.gam_rounds => self.metric_sign * loss,
            _ => f64::INFINITY,
        };
        self.best_losses.push(loss.min(best_loss));
        if loss < best_loss {
            self.best_round = Some(round);
            let min_improvement = self.tolerance.map_or(0.0, |tolerance| tolerance * self.loss_scale());
            if loss + min_improvement < self.last_improvement.loss {
                self.last_improvement = Improvement { round, loss };
            }
        }
    }

    /// Whether the patience has run out.
    pub fn has_stopped(&self) -> bool {
        let grown_rounds = self.last_improvement.round - self.gam_rounds;
        let min_patience = if self.tolerance.is_some() { MIN_PATIENCE_FRACTION * grown_rounds as f64 } else { 0.0 };
        self.latest_round() >= self.last_improvement.round + self.patience.max(min_patience as usize)
    }

    /// Returns why the run ended, given that the latest round was its last.
    pub fn ending(&self) -> Ending {
        let last_round = self.latest_round();
        let recent_fall = self.best_losses[last_round - last_round / 5] - self.best_loss();
        match self.best_round {
            None => Ending::MetricUndefined,
            Some(_) if last_round >= self.last_improvement.round + self.patience => Ending::Done,
            Some(_) => Ending::RoundLimit { is_falling_fast: recent_fall > FAST_FALL_FRACTION * self.loss_scale() },
        }
    }

    fn latest_round(&self) -> usize {
        self.best_losses.len() - 1
    }

    fn best_loss(&self) -> f64 {
        self.best_losses[self.latest_round()]
    }

    /// Returns the amount that improvements are measured as a fraction of. It is usually about the best loss.
    ///
    /// One outlier can add a huge loss that no model will lower, so the scale is at most the total improvement so far.
    fn loss_scale(&self) -> f64 {
        let (starting_loss, best_loss) = (self.best_losses[0], self.best_loss());
        if !starting_loss.is_finite() {
            return best_loss.abs();
        }
        (best_loss.abs() + NEGLIGIBLE_LOSS_FRACTION * starting_loss.abs()).min(starting_loss - best_loss)
    }
}
