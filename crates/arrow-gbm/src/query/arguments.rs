//! The input of one call of a query function.

use gbm_base::data::row_count;
use gbm_base::{Column, Result};
use gbm_model::Options;

/// The columns of one call: a batch of rows for a scalar function, or a whole group for an aggregate.
#[derive(Clone, Debug)]
pub struct Arguments {
    pub(super) values: Vec<Column>,
    pub(super) features: Vec<Column>,
    pub(super) options: Options,
}

impl Arguments {
    /// Gathers the columns of a call. `values` holds a column for each parameter other than the features, in order.
    pub fn new(values: Vec<Column>, features: Vec<Column>, options: Options) -> Self {
        Self { values, features: features.into_iter().map(Column::with_embeddings).collect(), options }
    }

    /// Returns the target and the features of a call that trains.
    pub(super) fn into_table(mut self) -> (Column, Vec<Column>) {
        (self.values.swap_remove(0), self.features)
    }

    /// Returns the number of rows, on which the columns must agree. A column of one value stands for every row.
    pub(super) fn row_count(&self) -> Result<usize> {
        let option_columns = self.options.columns().map(|(_, column)| column);
        row_count(self.values.iter().chain(&self.features).chain(option_columns))
    }
}
