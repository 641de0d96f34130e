//! A request for a model.

use crate::options::Settings;
use crate::options::declared::THREADS;
use crate::{Column, Loss, Model, Monitor, Result, threads};

#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub target: &'a Column,
    pub features: &'a [Column],
    pub settings: &'a Settings,
    pub init: Option<&'a Model>,
    pub loss: Option<&'a dyn Loss>,
    pub monitor: &'a dyn Monitor,
}

impl Job<'_> {
    /// Runs work on the threads that the options ask for.
    pub fn on_threads<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        match self.settings.count(THREADS).filter(|&threads| threads < rayon::current_num_threads()) {
            Some(fewer) => threads::on_fewer(fewer, work),
            // A thread outside the pool would sleep through each parallel step, and be slow to wake.
            None if self.target.len() > 2_048 => rayon::scope(|_| work()),
            None => work(),
        }
    }
}
