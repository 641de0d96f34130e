//! Shows the progress of training on a terminal, takes its notes, and carries Ctrl-C to the threads that train.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow_gbm::{Messages, Monitor, Progress, ScoredRows};
use datafusion::prelude::SessionConfig;
use indicatif::{ProgressBar, ProgressStyle};

/// A query that ends sooner shows no progress.
const QUIET_START: Duration = Duration::from_millis(500);
const REDRAW: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Watch {
    pub messages: Messages,
    cancelled: AtomicBool,
    models: AtomicUsize,
    latest: Mutex<Option<Progress>>,
}

impl Monitor for Watch {
    fn progress(&self, progress: &Progress) {
        if progress.round == 1 && !progress.refitting {
            self.models.fetch_add(1, Relaxed);
        }
        // Another thread's round is as good to show as this one.
        if let Ok(mut latest) = self.latest.try_lock() {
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
        self.cancelled.load(Relaxed)
    }
}

impl Watch {
    /// Makes it the one that a session's files and statements report to.
    pub fn install(self: &Arc<Self>, config: &mut SessionConfig) {
        config.set_extension(self.clone());
        config.set_extension(Arc::new(gbm_files::Warnings(self.clone())));
    }

    pub fn set_cancelled(&self, cancelled: bool) {
        self.cancelled.store(cancelled, Relaxed);
    }

    /// Draws on standard error, if that is a terminal, until the future is dropped.
    pub async fn show(&self) -> ! {
        self.models.store(0, Relaxed);
        self.take_line();
        let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}").expect("the template is valid");
        let bar = ProgressBar::new_spinner().with_style(style);
        tokio::time::sleep(QUIET_START).await;
        loop {
            if let Some(line) = self.take_line() {
                bar.set_message(line);
            }
            bar.tick();
            tokio::time::sleep(REDRAW).await;
        }
    }

    fn take_line(&self) -> Option<String> {
        let progress = self.latest.lock().ok()?.take()?;
        let model = match self.models.load(Relaxed) {
            0 | 1 => String::new(),
            count => format!("model {count}, "),
        };
        let pass = if progress.refitting { "refit " } else { "" };
        let planned = progress.rounds.map(|rounds| format!(" of {rounds}")).unwrap_or_default();
        let watched = progress.validation_loss.map(|loss| format!(", validation {loss:.5}")).unwrap_or_default();
        Some(format!("{model}{pass}round {}{planned}: loss {:.5}{watched}", progress.round, progress.train_loss))
    }
}
