//! Shows a running statement's progress on the terminal.

use std::time::Duration;

use arrow_gbm::Progress;
use gbm_session::QueryMonitor;
use indicatif::{ProgressBar, ProgressStyle};

/// A statement that ends within this time shows no progress.
const INITIAL_DELAY: Duration = Duration::from_millis(500);
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

/// Draws a spinner on standard error, if that is a terminal, until the future is dropped.
pub async fn show(monitor: &QueryMonitor) -> ! {
    let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}").expect("the template is valid");
    let bar = ProgressBar::new_spinner().with_style(style);
    tokio::time::sleep(INITIAL_DELAY).await;
    loop {
        if let Some(progress) = monitor.take_progress() {
            bar.set_message(describe(&progress, monitor.n_models_started()));
        }
        bar.tick();
        tokio::time::sleep(REDRAW_INTERVAL).await;
    }
}

fn describe(progress: &Progress, n_models: usize) -> String {
    let model = if n_models > 1 { format!("model {n_models}, ") } else { String::new() };
    let refit = if progress.refitting { "refit " } else { "" };
    let total = progress.rounds.map(|rounds| format!(" of {rounds}")).unwrap_or_default();
    let validation = progress.validation_loss.map(|loss| format!(", validation {loss:.5}")).unwrap_or_default();
    format!("{model}{refit}round {}{total}: loss {:.5}{validation}", progress.round, progress.train_loss)
}
