//! How a caller watches a long call, stops it, and limits its memory.

mod messages;
mod unusual_inputs;

pub use messages::{Message, Messages};
use unusual_inputs::UnusualInputs;
pub use unusual_inputs::{MIN_ROWS_TO_WARN, OddRows, Oddity, ScoredRows};

use crate::{Result, ensure};

/// Receives progress and is asked whether to stop. `()` ignores the one and never asks the other.
///
/// Its methods are called from worker threads and should return at once.
pub trait Monitor: Sync {
    /// Called after every boosting round.
    fn progress(&self, _progress: &Progress) {}

    /// Called with each of a new model's notes, once the model is trained.
    fn note(&self, _note: &str) {}

    /// Called when a call is valid, but is likely to be a mistake. The same warning may come many times.
    fn warning(&self, _warning: &str) {}

    /// Called with each batch of rows that a model scores. By default it gives a [warning](Self::warning) if a feature
    /// is unlike its training values on nearly all of that batch. [`Messages`] judges a whole query instead.
    fn scored(&self, rows: &ScoredRows) {
        if !rows.unusual.is_empty() {
            let mut inputs = UnusualInputs::default();
            inputs.add(rows);
            inputs.warning().inspect(|warning| self.warning(warning));
        }
    }

    /// Polled many times a second. Once it is true the call ends with
    /// [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled).
    fn cancelled(&self) -> bool {
        false
    }

    /// Asked before training takes about this many more bytes. On a refusal it does without them if it can, and
    /// otherwise ends with [`ErrorKind::Memory`](crate::ErrorKind::Memory). No answer changes a model.
    fn reserve(&self, _bytes: usize) -> bool {
        true
    }

    /// Gives back bytes that [`Self::reserve`] granted. By the end of a call, all have come back.
    fn release(&self, _bytes: usize) {}
}

impl Monitor for () {}

/// Where training stands after a round.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The rounds finished, from 1. They are counted through all the runs of a search, and afresh for the refit.
    pub round: usize,
    /// The rounds planned, or `None` while early stopping searches for the number.
    pub rounds: Option<usize>,
    /// The loss on the training rows.
    pub train_loss: f64,
    /// The loss or metric on the validation rows, if there are any.
    pub validation_loss: Option<f64>,
    /// Whether this is the second pass, over all rows.
    pub refitting: bool,
}

impl Progress {
    #[doc(hidden)]
    pub fn new(
        round: usize,
        rounds: Option<usize>,
        train_loss: f64,
        validation_loss: Option<f64>,
        refitting: bool,
    ) -> Self {
        Self { round, rounds, train_loss, validation_loss, refitting }
    }
}

/// Fails once the monitor has asked to stop.
pub fn check_cancelled(monitor: &dyn Monitor) -> Result<()> {
    ensure!(!monitor.cancelled(), Cancelled, "the call was cancelled");
    Ok(())
}
