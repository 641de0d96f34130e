//! The [`Monitor`] trait, through which a running call reports to its caller.

use super::unusual_inputs::{ScoredRows, UnusualInputs};
use crate::{Result, ensure};

/// Receives a call's progress and messages, and can cancel the call or limit its memory.
/// The monitor `()` ignores every report, never cancels, and grants all memory.
///
/// The methods are called from worker threads and should return quickly.
pub trait Monitor: Sync {
    /// Called after every boosting round.
    fn progress(&self, _progress: &Progress) {}

    /// Called once for each note about a model, after the model is trained.
    fn note(&self, _note: &str) {}

    /// Called when a call is valid but is likely to be a mistake. The same warning may be reported many times.
    fn warning(&self, _warning: &str) {}

    /// Called for each batch of rows that a model scores. The default reports a [warning](Self::warning) if a feature
    /// differs from its training values on nearly every row of the batch. `Messages` checks a whole query instead.
    fn scored(&self, rows: &ScoredRows) {
        if !rows.unusual.is_empty() {
            let mut inputs = UnusualInputs::default();
            inputs.add(rows);
            inputs.warning().inspect(|warning| self.warning(warning));
        }
    }

    /// Polled many times a second. Once it returns true, the call fails with
    /// [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled).
    fn cancelled(&self) -> bool {
        false
    }

    /// Called before training allocates about this many more bytes. Return false to refuse them. Training then
    /// continues without the memory if it can, and otherwise fails with
    /// [`ErrorKind::Memory`](crate::ErrorKind::Memory). The answers never change the trained model.
    fn reserve(&self, _bytes: usize) -> bool {
        true
    }

    /// Called to return bytes that [`Self::reserve`] granted. A call returns all of them before it ends.
    fn release(&self, _bytes: usize) {}
}

impl Monitor for () {}

/// The state of training after a boosting round.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The number of rounds finished. The count runs through all the candidates of a search, and restarts for
    /// the refit.
    pub round: usize,
    /// The number of rounds planned, or `None` if early stopping will decide it.
    pub rounds: Option<usize>,
    /// The loss on the training rows.
    pub train_loss: f64,
    /// The loss or metric on the validation set, if there is one.
    pub validation_loss: Option<f64>,
    /// Whether training is refitting the model on all rows.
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

/// Returns an error if the monitor has asked to cancel the call.
#[inline]
pub fn check_cancelled(monitor: &dyn Monitor) -> Result<()> {
    ensure!(!monitor.cancelled(), Cancelled, "the call was cancelled");
    Ok(())
}
