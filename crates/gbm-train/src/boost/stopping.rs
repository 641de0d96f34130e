//! Early stopping: follows the validation loss, and remembers its best round.

use super::run::Ending;
use crate::plan::BoostParams;

/// Our own patience is at least this share of the rounds so far.
const OVERSHOOT: f64 = 0.15;
/// A loss that fell by this share in the last fifth of the rounds was still falling fast.
const FAST_FALL: f64 = 0.05;

pub(super) struct EarlyStopping {
    patience: usize,
    tolerance: Option<f64>,
    /// Turns a metric into something to minimise.
    sign: f64,
    /// The rounds of a smooth start, which count all together or not at all.
    first: usize,
    /// The least loss up to each round, from round 0. It is infinite while there has been none.
    least: Vec<f64>,
    pub best_round: Option<usize>,
    /// The loss that last renewed the patience, and its round.
    milestone: (f64, usize),
}

impl EarlyStopping {
    /// `None` if training is not to stop early. `start` is the validation loss before the first round.
    pub fn new(params: &BoostParams, start: Option<f64>, first: usize) -> Option<Self> {
        let sign = params.metric_sign();
        let loss = start.map_or(f64::INFINITY, |start| sign * start);
        Some(Self {
            patience: params.patience?,
            tolerance: params.tolerance,
            sign,
            first,
            least: vec![loss],
            best_round: start.map(|_| 0),
            milestone: (loss, first),
        })
    }

    /// Takes the next round's validation loss.
    pub fn watch(&mut self, loss: Option<f64>) {
        let (round, least) = (self.least.len(), self.least[self.least.len() - 1]);
        let loss = loss.filter(|_| round >= self.first).map_or(f64::INFINITY, |loss| self.sign * loss);
        self.least.push(loss.min(least));
        if loss < least {
            self.best_round = Some(round);
            let tolerance = self.tolerance.map_or(0.0, |share| share * self.scale());
            if loss + tolerance < self.milestone.0 {
                self.milestone = (loss, round);
            }
        }
    }

    /// What an improvement is measured against: the loss, where one far below the first is as good as zero. One wild
    /// target can make a loss huge that no model will lower, so it is never more than the improvement so far.
    fn scale(&self) -> f64 {
        let (start, least) = (self.least[0], self.least[self.least.len() - 1]);
        if start.is_finite() { (least.abs() + 1e-2 * start.abs()).min(start - least) } else { least.abs() }
    }

    pub fn has_stopped(&self) -> bool {
        let overshoot = if self.tolerance.is_some() { OVERSHOOT * (self.milestone.1 - self.first) as f64 } else { 0.0 };
        self.least.len() > self.milestone.1 + self.patience.max(overshoot as usize)
    }

    pub fn ending(&self) -> Ending {
        let last = self.least.len() - 1;
        let fall = self.least[last - last / 5] - self.least[last];
        match self.best_round {
            None => Ending::MetricUndefined,
            Some(_) if last >= self.milestone.1 + self.patience => Ending::Done,
            Some(_) => Ending::RoundLimit { is_falling_fast: fall > FAST_FALL * self.scale() },
        }
    }
}
