//! Reports each boosting round to the monitor. Rounds are numbered across all the runs of a search, or of a refit.

use std::sync::Mutex;

use gbm_base::threads::lock;
use gbm_base::{Monitor, Progress};

pub(crate) struct Reporter<'a> {
    monitor: &'a dyn Monitor,
    /// The total rounds of all the runs, or `None` if early stopping will decide.
    planned_rounds: Option<usize>,
    is_refit: bool,
    finished_rounds: Mutex<usize>,
}

impl<'a> Reporter<'a> {
    pub fn new(monitor: &'a dyn Monitor, planned_rounds: Option<usize>, is_refit: bool) -> Self {
        Self { monitor, planned_rounds, is_refit, finished_rounds: Mutex::new(0) }
    }

    /// Returns a reporter that tells nobody, for the auxiliary runs that are not part of the model.
    pub fn silent() -> Self {
        Self::new(&(), None, false)
    }

    pub fn report_round(&self, train_loss: f64, validation_loss: Option<f64>) {
        // Holding the lock keeps the reports of concurrent runs in order.
        let mut finished = lock(&self.finished_rounds);
        *finished += 1;
        // The plan can be too low, because it only estimates the rounds of a GAM initialisation.
        let rounds = self.planned_rounds.map(|planned| planned.max(*finished));
        self.monitor.progress(&Progress::new(*finished, rounds, train_loss, validation_loss, self.is_refit));
    }
}
