//! Reads and checks a job: its features, its usable rows, and what is to be learned from them.

mod conflicts;
mod features;
mod job;
pub(super) mod misread;
mod rows;
mod task;

use features::Features;
pub(crate) use job::Job;
use rows::Usable;
pub(super) use rows::marks;
use task::Task;

use crate::Result;
use crate::data::{Dataset, Source};

/// A job whose columns have been read and checked.
pub(crate) struct Prepared<'a> {
    pub job: Job<'a>,
    pub task: Task,
    pub(super) features: Features<'a>,
    pub(super) skipped: usize,
    pub(super) notes: Vec<String>,
}

impl<'a> Job<'a> {
    /// Reads the job and its usable rows. `None` if there are none.
    pub fn prepare(self) -> Result<Option<(Prepared<'a>, Dataset)>> {
        let objective = task::objective(&self)?;
        let features = Features::new(&self)?;
        let Usable { mut dataset, skipped, texts } = rows::read(&self)?;
        conflicts::check(&self, &objective)?;
        if dataset.len() == 0 {
            return Ok(None);
        }
        let mut notes = Vec::new();
        let task = Task::new(&self, objective, texts, &mut dataset, &mut notes)?;
        Ok(Some((Prepared { job: self, task, features, skipped, notes }, dataset)))
    }
}

impl Prepared<'_> {
    pub(super) fn sources(&self) -> &[Source<'_>] {
        &self.features.sources
    }
}
