//! Connects the threads that run a statement to the thread that waits for it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow_gbm::{Messages, Monitor, Progress, ScoredRows};
use datafusion::prelude::SessionConfig;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::notes::{self, Note};

/// Collects a running statement's progress, notes and warnings, and tells training when to stop.
#[derive(Default)]
pub struct QueryMonitor {
    messages: Messages,
    /// Each statement has a new token, so one that was cancelled stays so.
    cancelled: Mutex<CancellationToken>,
    n_models_started: AtomicUsize,
    latest_progress: Mutex<Option<Progress>>,
}

impl Monitor for QueryMonitor {
    fn progress(&self, progress: &Progress) {
        if progress.round == 1 && !progress.refitting {
            self.n_models_started.fetch_add(1, Relaxed);
        }
        // If another thread holds the lock, this round can be skipped: the display needs only a recent one.
        if let Some(mut latest) = self.latest_progress.try_lock() {
            *latest = Some(progress.clone());
        }
    }

    fn note(&self, note: &str) {
        self.messages.note(note);
    }

    fn warning(&self, warning: &str) {
        self.messages.warning(warning);
    }

    fn scored(&self, rows: &ScoredRows) {
        self.messages.scored(rows);
    }

    fn cancelled(&self) -> bool {
        self.cancelled.lock().is_cancelled()
    }
}

impl QueryMonitor {
    /// Makes a statement's file readers send their warnings to this monitor, and its queries stop when this is
    /// cancelled.
    pub(crate) fn watch_statement(self: &Arc<Self>, config: &mut SessionConfig) {
        config.set_extension(Arc::new(gbm_sql::Cancellation(self.cancelled.lock().clone())));
        config.set_extension(Arc::new(gbm_files::Warnings(self.clone())));
    }

    /// Forgets the previous statement, which may have been cancelled before its messages were taken.
    pub fn reset(&self) {
        self.messages.take();
        *self.cancelled.lock() = CancellationToken::new();
        self.n_models_started.store(0, Relaxed);
        *self.latest_progress.lock() = None;
    }

    /// Tells the statement, and any training in it, to stop.
    pub fn cancel(&self) {
        self.cancelled.lock().cancel();
    }

    /// Removes and returns the warnings and notes that have been collected since the last call.
    pub fn take_notes(&self) -> Vec<Note> {
        notes::take(&self.messages)
    }

    /// Returns the latest round of training, if one has been reported since the last call.
    pub fn take_progress(&self) -> Option<Progress> {
        self.latest_progress.lock().take()
    }

    /// Returns how many models have started to train, not counting refits.
    pub fn n_models_started(&self) -> usize {
        self.n_models_started.load(Relaxed)
    }
}
