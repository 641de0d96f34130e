//! Tells the monitor of each round, numbered through all the runs of a search or of a refit.

use std::sync::Mutex;

use gbm_base::threads::lock;
use gbm_base::{Monitor, Progress};

pub(crate) struct Reporter<'a> {
    monitor: &'a dyn Monitor,
    planned: Option<usize>,
    refitting: bool,
    finished: Mutex<usize>,
}

impl<'a> Reporter<'a> {
    pub fn new(monitor: &'a dyn Monitor, planned: Option<usize>, refitting: bool) -> Self {
        Self { monitor, planned, refitting, finished: Mutex::new(0) }
    }

    pub fn round(&self, train_loss: f64, validation_loss: Option<f64>) {
        // The lock keeps the reports of runs that go side by side in order.
        let mut finished = lock(&self.finished);
        *finished += 1;
        // The length of a smooth start is only known roughly beforehand.
        let (round, rounds) = (*finished, self.planned.map(|planned| planned.max(*finished)));
        self.monitor.progress(&Progress::new(round, rounds, train_loss, validation_loss, self.refitting));
    }
}
