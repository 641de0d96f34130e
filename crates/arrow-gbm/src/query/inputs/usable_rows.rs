//! Selects the rows that an aggregate counts, and reads their weights, ranking groups and numeric columns.

use gbm_base::data::{ColumnReader, FeatureType, Rows, check_long_integers, factorize, survival};
use gbm_base::numeric::ExactSum;
use gbm_base::{Column, Result, ensure, error};
use gbm_model::metric::MetricRows;
use gbm_model::options::CheckedOptions;
use gbm_model::options::declared::{EVENT, LIST, SCORE_EXPOSURE, WEIGHT};

/// The rows that have a weight above zero, and a value in every required column.
pub(crate) struct UsableRows {
    rows: Vec<u32>,
    /// The weight of each usable row, if the option `weight` is given.
    weights: Option<Vec<f64>>,
    /// The code of each usable row's ranking group, if the option `group` is given.
    groups: Option<Vec<u32>>,
}

impl UsableRows {
    /// Selects the rows whose predictions can be compared with a target, which leaves out an exposure of zero.
    pub fn select(n_rows: usize, required: &[&Column], options: &CheckedOptions) -> Result<Self> {
        Self::filter(n_rows, required, options, false)
    }

    /// Selects the rows whose predictions can be averaged, which includes an exposure of zero.
    pub fn select_with_zero_exposure(n_rows: usize, required: &[&Column], options: &CheckedOptions) -> Result<Self> {
        Self::filter(n_rows, required, options, true)
    }

    fn filter(
        n_rows: usize,
        required: &[&Column],
        options: &CheckedOptions,
        keeps_zero_exposure: bool,
    ) -> Result<Self> {
        let all_rows = Rows::Range(0..n_rows);
        let mut mask = vec![true; n_rows];
        for column in required.iter().copied().chain(options.column(EVENT)) {
            clear_missing(column, &mut mask)?;
        }
        if let Some(column) = options.column(SCORE_EXPOSURE) {
            for (is_usable, exposure) in
                mask.iter_mut().zip(ColumnReader::numeric(column, "exposure")?.numbers(&all_rows))
            {
                *is_usable &= (keeps_zero_exposure || exposure != 0.0) && !exposure.is_nan();
            }
        }
        let mut weights = None;
        if let Some(column) = options.column(WEIGHT) {
            let all_weights = ColumnReader::numeric(column, "weight")?.numbers(&all_rows);
            if let Some(invalid) = all_weights.iter().find(|weight| **weight < 0.0 || weight.is_infinite()) {
                let name = column.name();
                return Err(error!(Data, "weight '{name}' must be finite and 0 or more, but it holds {invalid}."));
            }
            mask.iter_mut().zip(&all_weights).for_each(|(is_usable, &weight)| *is_usable &= weight > 0.0);
            let usable_weights = all_weights.into_iter().zip(&mask).filter(|(_, is_usable)| **is_usable);
            weights = Some(usable_weights.map(|(weight, _)| weight).collect());
        }
        let rows: Vec<_> = (0..n_rows as u32).filter(|&row| mask[row as usize]).collect();
        let mut groups = None;
        if let Some(column) = options.column(LIST) {
            let (reader, rows) = (ColumnReader::new(column, "group")?, Rows::Indices(&rows));
            let (distinct, codes) = factorize(&reader, &rows);
            check_long_integers(&reader, "group", &rows, &distinct, &codes)?;
            groups = Some(codes);
        }
        Ok(Self { rows, weights, groups })
    }

    pub fn rows(&self) -> Rows<'_> {
        Rows::from_indices(&self.rows)
    }

    /// Converts indices among the usable rows to rows of the call.
    pub fn rows_at(&self, indices: &[usize]) -> Vec<u32> {
        indices.iter().map(|&index| self.rows[index]).collect()
    }

    /// Returns the weight of the `index`th usable row.
    pub fn weight(&self, index: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[index])
    }

    pub fn total_weight(&self) -> f64 {
        match &self.weights {
            Some(weights) => ExactSum::from_iter(weights.iter().copied()).value(),
            None => self.rows.len() as f64,
        }
    }

    /// Reads a column's numbers on the usable rows, which must be finite. `role` names the column's purpose in
    /// messages.
    pub fn numbers(&self, column: &Column, role: &str) -> Result<Vec<f64>> {
        let reader = ColumnReader::new(column, role)?;
        let reader =
            if reader.feature_type == FeatureType::Text { ColumnReader::numeric(column, role)? } else { reader };
        let values = reader.numbers(&self.rows());
        match values.iter().find(|value| value.is_infinite()) {
            Some(value) => Err(error!(Data, "{role} '{}' must be finite, but it holds {value}.", column.name())),
            None => Ok(values),
        }
    }

    /// Reads survival times, and combines each with the option `event` into one target.
    pub fn survival_targets(&self, column: &Column, options: &CheckedOptions) -> Result<Vec<f64>> {
        let advice = "true for a row whose time ended in the event, false for one that is still waiting";
        let events =
            options.column(EVENT).ok_or_else(|| error!(Option, "concordance needs the option 'event': {advice}."))?;
        let (times, events) = (self.numbers(column, "target")?, survival::read_events(events, &self.rows())?);
        let min = times.iter().fold(0.0, |min: f64, &time| min.min(time));
        ensure!(min == 0.0, Data, "target '{}' must be a time of 0 or more, but it holds {min}.", column.name());
        Ok(times.into_iter().zip(events).map(|(time, event)| survival::encode_target(time, event == 1.0)).collect())
    }

    /// Bundles targets and predictions with the weights and groups, for a metric.
    pub fn metric_rows<'a>(
        &'a self,
        target: &'a [f64],
        predictions: &'a [f64],
        predictions_per_row: usize,
    ) -> MetricRows<'a> {
        MetricRows {
            target,
            predictions,
            predictions_per_row,
            weight: self.weights.as_deref(),
            group: self.groups.as_deref(),
        }
    }
}

/// Clears the mask on each row where a column is NULL or NaN.
fn clear_missing(column: &Column, mask: &mut [bool]) -> Result<()> {
    let all_rows = Rows::Range(0..mask.len());
    if FeatureType::of(column.value_type()).is_some_and(|feature_type| feature_type != FeatureType::Text) {
        let values = ColumnReader::new(column, "column")?.numbers(&all_rows);
        mask.iter_mut().zip(values).for_each(|(is_usable, value)| *is_usable &= !value.is_nan());
        return Ok(());
    }
    let mut validity = vec![true; mask.len()];
    column.read(&all_rows, &mut validity, |array, indices, out| {
        if let Some(nulls) = array.logical_nulls() {
            indices.for_each(out, |index, is_valid| *is_valid = nulls.is_valid(index));
        }
    });
    mask.iter_mut().zip(validity).for_each(|(is_usable, is_valid)| *is_usable &= is_valid);
    Ok(())
}
