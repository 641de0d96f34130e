//! Runs a scalar function on rows whose models and options may all differ.
//!
//! Rows that agree on both form a [`Batch`]. The batches' results are then put back in the order of the rows.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Float64Array, UInt32Array, new_empty_array, new_null_array};
use foldhash::HashMap;
use gbm_base::data::{MISSING, Order, Rows, Source, factorize};
use gbm_base::monitor::{MIN_ROWS_TO_WARN, check_cancelled};
use gbm_base::numeric::crowd;
use gbm_base::{Column, Error, Monitor, Result};
use gbm_model::options::Settings;
use gbm_model::predict::{Frame, Inputs, Records};
use gbm_model::{Model, options};
use rayon::prelude::*;

use super::models::Models;
use super::{Arguments, Body, Function};

/// Rows with one model and one value of each option and parameter.
pub(crate) struct Batch<'a> {
    pub model: &'a Model,
    pub settings: &'a Settings,
    pub rows: Rows<'a>,
    /// The call's parameters other than its features.
    pub values: &'a [Column],
    pub monitor: &'a dyn Monitor,
    pub given: Given<'a>,
    /// Whether to compare the rows with those of training, and tell the monitor.
    pub checks_inputs: bool,
}

/// The features of a call.
#[derive(Clone, Copy)]
pub(crate) enum Given<'a> {
    Columns(&'a Frame<'a>),
    Records(&'a Records<'a>),
}

impl<'a> Batch<'a> {
    /// The model's features among the call's.
    pub fn inputs(&self) -> Result<Inputs<'a>> {
        let inputs = match self.given {
            Given::Columns(frame) => frame.inputs(self.model)?,
            Given::Records(records) => records.inputs(),
        };
        inputs.check_unseen(self.settings, &self.rows)?;
        if self.checks_inputs {
            inputs.report_unusual(&self.rows, self.monitor);
        }
        Ok(inputs)
    }
}

/// Calls of fewer rows than this run on the caller's thread: engines run those side by side themselves.
const MIN_FOR_THREADS: usize = 16_384;
const MIN_TO_REGROUP: usize = 1 << 16;
/// Where a call has many models with a few rows each, the inputs of about this many rows are checked.
const MAX_CHECKED_ROWS: usize = 256;

pub(super) fn call(
    function: &Function,
    run: fn(&Batch) -> Result<ArrayRef>,
    arguments: &Arguments,
    monitor: &dyn Monitor,
) -> Result<ArrayRef> {
    let (_running, rows) = (crowd::Call::begin(), arguments.rows()?);
    let shared = arguments.options.settings_at(function.options, 0)?;
    if rows == 0 {
        return Ok(new_empty_array(&function.result_type()));
    }
    let models = Models::read(&arguments.values[0])?;
    let mut frame = Frame::new(&arguments.features)?;
    let varying = varying(function, arguments)?;
    let of_model = matches!(function.body, Body::OfModel(_));
    let run = |frame: &Frame, rows: Rows, checks_inputs: bool| {
        check_cancelled(monitor)?;
        let first = rows.get(0);
        let own = (!varying.is_empty()).then(|| arguments.options.settings_at(function.options, first)).transpose()?;
        let model = &models.distinct[models.codes[first % models.codes.len()] as usize];
        let settings = own.as_ref().unwrap_or(&shared);
        run(&Batch {
            model,
            settings,
            rows,
            values: &arguments.values,
            monitor,
            given: Given::Columns(frame),
            checks_inputs,
        })
    };

    if models.distinct.is_empty() {
        return Ok(new_null_array(&function.result_type(), rows));
    }
    if models.distinct.len() == 1 && varying.is_empty() && !models.codes.contains(&MISSING) {
        let result = run(&frame, Rows::Range(0..rows), true)?;
        if !of_model || rows == 1 {
            return Ok(result);
        }
        return arrow_select::take::take(&result, &UInt32Array::from(vec![0; rows]), None).map_err(Error::arrow);
    }
    let batches = Batches::new(&models, &varying, rows)?;
    let order = (!of_model && batches.are_scattered()).then(|| Order::new(&batches.rows, rows));
    if let Some(order) = &order {
        frame.regroup(&models.distinct[0], order);
    }
    let step = (rows / MAX_CHECKED_ROWS).max(1);
    let run = |batch: usize| {
        let rows = batches.rows(batch);
        run(&frame, Rows::Picked(rows), rows.len() >= MIN_ROWS_TO_WARN || batch.is_multiple_of(step))
    };
    let results: Vec<ArrayRef> = match rows {
        ..MIN_FOR_THREADS => (0..batches.count()).map(run).collect::<Result<_>>()?,
        _ => (0..batches.count()).into_par_iter().map(run).collect::<Result<_>>()?,
    };
    batches.reassemble(results, of_model, rows)
}

/// The parameters and options, other than per-row ones, that differ between rows.
fn varying<'a>(function: &Function, arguments: &'a Arguments) -> Result<Vec<&'a Column>> {
    let mut columns: Vec<_> = arguments.values[1..].iter().collect();
    for (name, column) in arguments.options.columns() {
        if !options::find(function.options, name)?.is_per_row() {
            columns.push(column);
        }
    }
    columns.retain(|column| !options::is_constant(column));
    Ok(columns)
}

/// The rows of each batch. Rows with a NULL model are in none.
pub(crate) struct Batches {
    rows: Vec<u32>,
    starts: Vec<usize>,
}

impl Batches {
    pub fn new(models: &Models, varying: &[&Column], rows: usize) -> Result<Self> {
        let mut count = models.distinct.len();
        let mut keys: Vec<u32> = models.codes.iter().copied().cycle().take(rows).collect();
        for column in varying {
            let (_, codes) = factorize(&Source::new(column, "option")?, &Rows::Range(0..rows));
            let mut pairs = HashMap::default();
            for (key, code) in keys.iter_mut().zip(codes).filter(|(key, _)| **key != MISSING) {
                let next = pairs.len() as u32;
                *key = *pairs.entry((*key, code)).or_insert(next);
            }
            count = pairs.len();
        }
        let (rows, starts) = gbm_base::data::rows_by_key(&keys, count);
        Ok(Self { rows, starts })
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn rows(&self, batch: usize) -> &[u32] {
        &self.rows[self.starts[batch]..self.starts[batch + 1]]
    }

    /// Whether the columns are too long to stay in a cache, and most rows lie far from the last of their batch.
    fn are_scattered(&self) -> bool {
        let jumps = || self.rows.windows(2).filter(|pair| pair[0].abs_diff(pair[1]) >= 8).count();
        self.rows.len() >= MIN_TO_REGROUP && jumps() > self.rows.len() / 2
    }

    fn reassemble(&self, mut results: Vec<ArrayRef>, of_model: bool, rows: usize) -> Result<ArrayRef> {
        let plain = |result: &ArrayRef| result.as_any().downcast_ref().filter(|_| result.null_count() == 0).cloned();
        let numbers: Option<Vec<Float64Array>> = results.iter().map(plain).collect();
        if let Some(numbers) = numbers.filter(|_| !of_model && self.rows.len() == rows) {
            let mut all = vec![0.0; rows];
            for (batch, numbers) in numbers.iter().enumerate() {
                self.rows(batch).iter().zip(numbers.values()).for_each(|(&row, &number)| all[row as usize] = number);
            }
            return Ok(Arc::new(Float64Array::from(all)));
        }
        let mut sources = vec![(results.len(), 0); rows];
        for batch in 0..self.count() {
            for (place, &row) in self.rows(batch).iter().enumerate() {
                sources[row as usize] = (batch, if of_model { 0 } else { place });
            }
        }
        results.push(new_null_array(results[0].data_type(), 1));
        let results: Vec<&dyn Array> = results.iter().map(AsRef::as_ref).collect();
        arrow_select::interleave::interleave(&results, &sources).map_err(Error::arrow)
    }
}
