//! Rows of numbers on their way to the trees.

use std::sync::Arc;

use arrow_array::Float64Array;
use gbm_base::data::Rows;
use gbm_base::{Column, Monitor, Result};
use gbm_model::options::declared::{SCORING, TRAINING};
use gbm_model::predict::{Frame, predict_values};
use gbm_model::{Model, Options};
use gbm_train::Job;

/// The names of some features, each with whether its numbers are categories.
pub(crate) type Names = Vec<(String, bool)>;

/// Row after row.
pub(crate) struct Table<'a> {
    pub names: &'a Names,
    pub cells: Vec<f64>,
}

impl Table<'_> {
    fn columns(&self) -> Vec<Column> {
        let column =
            |at: usize| numbers(&self.names[at].0, self.cells.iter().skip(at).step_by(self.names.len()).copied());
        (0..self.names.len()).map(column).collect()
    }

    pub fn train(self, targets: Vec<f64>, options: Options, monitor: &dyn Monitor) -> Result<Option<Model>> {
        let (columns, categories) = (self.columns(), self.names.iter().filter(|own| own.1).map(|own| own.0.as_str()));
        let options = options.with("categorical", categories.collect::<Vec<_>>());
        drop(self.cells);
        let (table, settings) = ((numbers("target", targets), columns), options.settings(TRAINING)?);
        Job::in_process(table, &settings, (None, None), &Quiet(monitor), |job, shard| job.train(shard))
    }

    /// For each of some numbers of rounds, the prediction on each row.
    pub fn predict<const N: usize>(&self, model: &Model, rounds: [Option<usize>; N]) -> Result<[Vec<f64>; N]> {
        let (columns, mut found) = (self.columns(), [const { Vec::new() }; N]);
        let (frame, rows) = (Frame::new(&columns)?, Rows::Range(0..self.cells.len() / self.names.len()));
        let inputs = frame.inputs(model)?;
        for (found, rounds) in found.iter_mut().zip(rounds) {
            let settings = Options::new().with("n_trees", rounds).settings(&[SCORING])?;
            *found = predict_values(&inputs, &settings, &rows)?;
        }
        Ok(found)
    }
}

pub fn numbers(name: &str, values: impl IntoIterator<Item = f64>) -> Column {
    Column::new(name, Arc::new(Float64Array::from_iter_values(values)))
}

/// Passes on all but the notes, which are about tables that the user never sees.
struct Quiet<'a>(&'a dyn Monitor);

impl Monitor for Quiet<'_> {
    fn progress(&self, progress: &gbm_base::Progress) {
        self.0.progress(progress);
    }

    fn cancelled(&self) -> bool {
        self.0.cancelled()
    }

    fn reserve(&self, bytes: usize) -> bool {
        self.0.reserve(bytes)
    }

    fn release(&self, bytes: usize) {
        self.0.release(bytes);
    }
}
