//! Runs a scalar function on rows whose models and options may all differ.
//!
//! Rows that agree on both form a [`Batch`]. The batches' results are then put back in the order of the rows.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Float64Array, UInt32Array, new_empty_array, new_null_array};
use arrow_schema::DataType;
use foldhash::HashMap;
use gbm_base::data::{ColumnReader, MISSING_CODE, ReadOrder, Rows, factorize};
use gbm_base::monitor::{MIN_ROWS_TO_WARN, check_cancelled};
use gbm_base::numeric::scalar_calls;
use gbm_base::{Column, Error, Monitor, Result};
use gbm_model::options::{self, Specs};
use gbm_model::predict::FeatureColumns;
use rayon::prelude::*;

use super::arguments::Arguments;
use super::batch::{Batch, FeatureValues};
use super::models::ModelColumn;

/// With fewer rows, the batches run one after another on the caller's thread. Engines run such calls in parallel.
const MIN_ROWS_FOR_THREADS: usize = 16_384;
/// With fewer rows, the columns stay in the processor's cache, so copying them into batch order gains nothing.
const MIN_ROWS_TO_REGROUP: usize = 1 << 16;
/// In a column of 8-byte values, two rows at least this far apart are not in the same cache line.
const MIN_JUMP: u32 = 8;
/// If a call has many small batches, only enough of them to hold about this many rows have their inputs checked.
const MAX_CHECKED_ROWS: usize = 256;

/// A function whose first parameter is a model, and which gives a value for each row.
pub(super) struct ScalarFunction {
    pub run: fn(&Batch) -> Result<ArrayRef>,
    /// Whether `run` returns one value for the whole batch, rather than one for each row.
    pub is_per_model: bool,
    pub options: Specs,
    pub result_type: fn() -> DataType,
}

impl ScalarFunction {
    /// Returns a value for each row, which is NULL where the model is NULL.
    pub fn call(&self, arguments: &Arguments, monitor: &dyn Monitor) -> Result<ArrayRef> {
        let _running = scalar_calls::RunningCall::begin();
        let n_rows = arguments.row_count()?;
        let first_row_settings = arguments.options.check_at_row(self.options, 0)?;
        if n_rows == 0 {
            return Ok(new_empty_array(&(self.result_type)()));
        }
        let models = ModelColumn::read(&arguments.values[0])?;
        let mut feature_columns = FeatureColumns::from_columns(&arguments.features)?;
        let varying_columns = self.varying_columns(arguments)?;
        let run_rows = |feature_columns: &FeatureColumns, rows: Rows, checks_inputs: bool| {
            check_cancelled(monitor)?;
            let first_row = rows.get(0);
            let batch_settings = match varying_columns.is_empty() {
                true => None,
                false => Some(arguments.options.check_at_row(self.options, first_row)?),
            };
            (self.run)(&Batch {
                model: &models.distinct[models.code_at(first_row)],
                options: batch_settings.as_ref().unwrap_or(&first_row_settings),
                rows,
                values: &arguments.values,
                monitor,
                features: FeatureValues::Columns(feature_columns),
                checks_inputs,
            })
        };

        if models.distinct.is_empty() {
            return Ok(new_null_array(&(self.result_type)(), n_rows));
        }
        let is_one_batch = models.distinct.len() == 1 && varying_columns.is_empty() && !models.has_nulls();
        if is_one_batch {
            let result = run_rows(&feature_columns, Rows::Range(0..n_rows), true)?;
            if !self.is_per_model || n_rows == 1 {
                return Ok(result);
            }
            return arrow_select::take::take(&result, &UInt32Array::from(vec![0; n_rows]), None).map_err(Error::arrow);
        }

        let batches = Batches::group(&models, &varying_columns, n_rows)?;
        let order = (!self.is_per_model && batches.are_scattered()).then(|| ReadOrder::new(&batches.rows, n_rows));
        if let Some(order) = &order {
            feature_columns.regroup(&models.distinct[0], order);
        }
        let check_every = (n_rows / MAX_CHECKED_ROWS).max(1);
        let run_batch = |batch: usize| {
            let rows = batches.rows(batch);
            let checks_inputs = rows.len() >= MIN_ROWS_TO_WARN || batch.is_multiple_of(check_every);
            run_rows(&feature_columns, Rows::Indices(rows), checks_inputs)
        };
        let results: Vec<ArrayRef> = match n_rows {
            ..MIN_ROWS_FOR_THREADS => (0..batches.count()).map(run_batch).collect::<Result<_>>()?,
            _ => (0..batches.count()).into_par_iter().map(run_batch).collect::<Result<_>>()?,
        };
        batches.reassemble(results, self.is_per_model, n_rows)
    }

    /// Returns the parameters and options that differ between rows, apart from the model and the per-row options.
    fn varying_columns<'a>(&self, arguments: &'a Arguments) -> Result<Vec<&'a Column>> {
        let mut columns: Vec<_> = arguments.values[1..].iter().collect();
        for (name, column) in arguments.options.columns() {
            if !options::find_spec(self.options, name)?.is_per_row() {
                columns.push(column);
            }
        }
        columns.retain(|column| !options::is_constant(column));
        Ok(columns)
    }
}

/// The rows of each batch. A row with a NULL model is in no batch.
struct Batches {
    /// The rows, one batch after another.
    rows: Vec<u32>,
    /// The index in `rows` at which each batch starts, followed by the length of `rows`.
    starts: Vec<usize>,
}

impl Batches {
    /// Groups the rows by their model and their values in `varying_columns`.
    fn group(models: &ModelColumn, varying_columns: &[&Column], n_rows: usize) -> Result<Self> {
        let mut n_batches = models.distinct.len();
        let mut batch_of_row: Vec<u32> = models.codes.iter().copied().cycle().take(n_rows).collect();
        // Each column divides the batches so far: every distinct pair of a batch and a value becomes a batch.
        for column in varying_columns {
            let (_, codes) = factorize(&ColumnReader::new(column, "option")?, &Rows::Range(0..n_rows));
            let mut new_batches = HashMap::default();
            for (batch, code) in batch_of_row.iter_mut().zip(codes).filter(|(batch, _)| **batch != MISSING_CODE) {
                let next = new_batches.len() as u32;
                *batch = *new_batches.entry((*batch, code)).or_insert(next);
            }
            n_batches = new_batches.len();
        }
        let (rows, starts) = gbm_base::data::rows_by_key(&batch_of_row, n_batches);
        Ok(Self { rows, starts })
    }

    fn count(&self) -> usize {
        self.starts.len() - 1
    }

    fn rows(&self, batch: usize) -> &[u32] {
        &self.rows[self.starts[batch]..self.starts[batch + 1]]
    }

    /// Returns whether the columns are long, and most rows lie far from the previous row of their batch.
    fn are_scattered(&self) -> bool {
        let count_jumps = || self.rows.windows(2).filter(|pair| pair[0].abs_diff(pair[1]) >= MIN_JUMP).count();
        self.rows.len() >= MIN_ROWS_TO_REGROUP && count_jumps() > self.rows.len() / 2
    }

    /// Merges the batches' results into one array in the order of the rows, with NULL for a row in no batch.
    fn reassemble(&self, mut results: Vec<ArrayRef>, is_per_model: bool, n_rows: usize) -> Result<ArrayRef> {
        // Floats without NULLs, which `predict` usually gives, are scattered directly.
        let as_floats =
            |result: &ArrayRef| result.as_any().downcast_ref().filter(|_| result.null_count() == 0).cloned();
        let float_results: Option<Vec<Float64Array>> = results.iter().map(as_floats).collect();
        if let Some(float_results) = float_results.filter(|_| !is_per_model && self.rows.len() == n_rows) {
            let mut merged = vec![0.0; n_rows];
            for (batch, result) in float_results.iter().enumerate() {
                self.rows(batch).iter().zip(result.values()).for_each(|(&row, &value)| merged[row as usize] = value);
            }
            return Ok(Arc::new(Float64Array::from(merged)));
        }
        // Each row's source is a result and an index in it. The default is an extra result that holds one NULL.
        let mut sources = vec![(results.len(), 0); n_rows];
        for batch in 0..self.count() {
            for (index, &row) in self.rows(batch).iter().enumerate() {
                sources[row as usize] = (batch, if is_per_model { 0 } else { index });
            }
        }
        results.push(new_null_array(results[0].data_type(), 1));
        let results: Vec<&dyn Array> = results.iter().map(AsRef::as_ref).collect();
        arrow_select::interleave::interleave(&results, &sources).map_err(Error::arrow)
    }
}
