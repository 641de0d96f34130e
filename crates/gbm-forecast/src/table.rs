//! Passes a row-major table of numbers to the trees, for training or prediction.

use std::sync::Arc;

use arrow_array::Float64Array;
use gbm_base::data::Rows;
use gbm_base::{Column, Monitor, Result};
use gbm_model::options::declared::{SCORING, TRAINING};
use gbm_model::predict::{FeatureColumns, predict_values};
use gbm_model::{Model, Options};
use gbm_train::InMemoryJob;

/// One column of a [`Table`].
pub(crate) struct Feature {
    pub name: String,
    /// Whether the values are the codes of categories.
    pub is_categorical: bool,
}

impl Feature {
    pub fn numeric(name: impl Into<String>) -> Self {
        Self { name: name.into(), is_categorical: false }
    }
}

pub(crate) struct Table<'a> {
    pub schema: &'a [Feature],
    /// The values in row-major order: for each row, a value for each feature of `schema`.
    pub cells: Vec<f64>,
}

impl Table<'_> {
    fn columns(&self) -> Vec<Column> {
        let column = |(index, feature): (usize, &Feature)| {
            float_column(&feature.name, self.cells.iter().skip(index).step_by(self.schema.len()).copied())
        };
        self.schema.iter().enumerate().map(column).collect()
    }

    /// Trains a model, or returns `None` if the table has no rows.
    pub fn train(self, targets: Vec<f64>, options: Options, monitor: &dyn Monitor) -> Result<Option<Model>> {
        let columns = self.columns();
        let categorical = self.schema.iter().filter(|feature| feature.is_categorical);
        let options = options.with("categorical", categorical.map(|feature| feature.name.as_str()).collect::<Vec<_>>());
        drop(self.cells);
        let (target, options) = (float_column("target", targets), &options.check(TRAINING)?);
        let monitor = &Quiet(monitor);
        InMemoryJob { target, features: columns, options, init_model: None, custom_loss: None, monitor }
            .run(gbm_train::train)
    }

    /// Predicts every row once for each entry of `round_limits`, which is a number of rounds or `None` for all.
    pub fn predict<const N: usize>(&self, model: &Model, round_limits: [Option<usize>; N]) -> Result<[Vec<f64>; N]> {
        let columns = self.columns();
        let feature_columns = FeatureColumns::from_columns(&columns)?;
        let rows = Rows::Range(0..self.cells.len() / self.schema.len());
        let inputs = feature_columns.inputs(model)?;
        let mut all_predictions = [const { Vec::new() }; N];
        for (predictions, n_rounds) in all_predictions.iter_mut().zip(round_limits) {
            let options = Options::new().with("n_trees", n_rounds).check(&[SCORING])?;
            *predictions = predict_values(&inputs, &options, &rows)?;
        }
        Ok(all_predictions)
    }
}

pub(crate) fn float_column(name: &str, values: impl IntoIterator<Item = f64>) -> Column {
    Column::new(name, Arc::new(Float64Array::from_iter_values(values)))
}

/// Forwards everything to another monitor except the notes, which would describe tables that the user never sees.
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
