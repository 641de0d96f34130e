//! Early stopping: follows the validation loss, and remembers its best round.

use crate::train::params::Params;

pub(super) struct EarlyStopping {
    patience: usize,
    tolerance: f64,
    /// Turns a metric into something to minimise.
    sign: f64,
    best: f64,
    pub best_round: Option<usize>,
    /// The loss that last renewed the patience, and its round.
    milestone: (f64, usize),
    /// A loss this near to zero is as good as zero.
    floor: f64,
}

impl EarlyStopping {
    /// `None` if training is not to stop early. `start` is the validation loss before the first round.
    pub fn new(params: &Params, start: Option<f64>) -> Option<Self> {
        Some(Self {
            patience: params.patience?,
            tolerance: params.tolerance,
            sign: if params.metric.is_some_and(|metric| metric.is_higher_better()) { -1.0 } else { 1.0 },
            best: f64::INFINITY,
            best_round: None,
            milestone: (f64::INFINITY, 0),
            floor: 1e-2 * start.unwrap_or(0.0).abs(),
        })
    }

    /// Takes a round's validation loss, and says whether to stop.
    pub fn ends(&mut self, round: usize, loss: Option<f64>) -> bool {
        if let Some(loss) = loss.map(|loss| self.sign * loss) {
            if loss < self.best {
                (self.best, self.best_round) = (loss, Some(round));
            }
            if loss + self.tolerance * (loss.abs() + self.floor) < self.milestone.0 {
                self.milestone = (loss, round);
            }
        }
        round - self.milestone.1 >= self.patience
    }

    pub fn note(&self, limit: usize, tried: usize) -> Option<String> {
        match self.best_round {
            None => Some(
                "The metric is undefined on the validation rows, so it could not choose the number of rounds.".into(),
            ),
            Some(_) if tried - self.milestone.1 < self.patience => Some(format!(
                "The limit of {limit} rounds came before early stopping. Raise n_trees or learning_rate for a better model."
            )),
            _ => None,
        }
    }
}
