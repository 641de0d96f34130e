//! The first request. It finds the usable rows, and converts every column that is not a feature to numbers.
//!
//! Values that are out of range are only summarised here. Training rejects them from the merged summary, so that its
//! error message does not depend on the order of the rows.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use gbm_base::data::{
    Categories, ColumnReader, FeatureType, MISSING_CODE, RowMetadata, Rows, check_long_integers, factorize, row_count,
    survival,
};
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::numeric::{MinMax, tasks};
use gbm_base::threads::lock;
use gbm_base::{Column, Result, ensure, limits, merge_fields};
use gbm_model::model::ObjectiveKind;
use serde::{Deserialize, Serialize};

use crate::error::out_of_order;
use crate::requests::profile::ProfileFeatures;
use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::raw_columns::RawColumns;
use crate::state::usable_rows::UsableRows;

/// Turns the shard's raw columns into usable rows, and asks for a summary of those rows.
#[derive(Serialize, Deserialize)]
pub struct ReadRows {
    pub objective: ObjectiveKind,
    pub prefetch: Prefetch,
}

/// The requests that will follow [`ReadRows`], unless some text turns out to be prose.
///
/// A shard that scans its input answers them during its first scan. A local shard ignores them.
#[derive(Default, Serialize, Deserialize)]
pub struct Prefetch {
    /// Whether `CompareOffsets` may be asked.
    pub compares_offsets: bool,
    /// The features of `CountTextLengths` and `SampleTexts`.
    pub text_features: Vec<usize>,
    pub profile: Option<ProfileFeatures<'static>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct RowSummary {
    /// The number of usable rows.
    pub rows: usize,
    /// The number of rows with a NULL or NaN target, event, weight, offset or exposure, or with an exposure of 0.
    /// Rows with a weight of 0 are not usable either, but are not counted here.
    pub skipped: usize,
    pub values: ValueSummary,
    /// The distinct targets, if the objective is a classifier's.
    pub labels: Option<Categories>,
    /// The distinct groups, not including NULL.
    pub groups: Option<Categories>,
    pub folds: FoldSummary,
}

/// The ranges of the values on the usable rows.
#[derive(Default, Serialize, Deserialize)]
pub struct ValueSummary {
    pub target: MinMax,
    pub weight: MinMax,
    /// The offsets include the logarithm of any exposure.
    pub offset: MinMax,
    pub exposure: MinMax,
    /// The range of the finite targets that the loss does not accept.
    pub out_of_domain: MinMax,
    /// Whether any target is neither 0 nor 1.
    pub is_not_binary: bool,
    /// Whether any weight is not a whole number.
    pub has_fractional_weight: bool,
}

/// A summary of the option `fold`.
#[derive(Default, Serialize, Deserialize)]
pub struct FoldSummary {
    /// The distinct fold numbers. A shard stops collecting them once it has more than the limit allows.
    pub numbers: BTreeSet<i64>,
    /// Whether any fold number is not a whole number.
    pub has_fraction: bool,
    /// Whether any group has rows in two folds.
    pub splits_a_group: bool,
}

merge_fields!(RowSummary { rows, skipped, values, labels, groups, folds });
merge_fields!(ValueSummary { target, weight, offset, exposure, out_of_domain, is_not_binary, has_fractional_weight });
merge_fields!(FoldSummary { numbers, has_fraction, splits_a_group });

impl ValueSummary {
    /// Returns which of 0 and 1 occur as targets. The target must hold no other value.
    pub fn binary_labels(&self) -> Categories {
        let extremes = [self.target.min, self.target.max];
        Categories::Numbers([0.0, 1.0].into_iter().filter(|label| extremes.contains(label)).collect())
    }
}

impl Request for ReadRows {
    type Answer = RowSummary;

    fn answer(&self, shard: &LocalShard) -> Result<RowSummary> {
        let raw = lock(&shard.raw).take().ok_or_else(out_of_order)?;
        let n_raw_rows = row_count(raw.all())?;
        let n_non_features = raw.all().count() - raw.features.len();
        let reservation =
            Reservation::reserve(shard.monitor, n_raw_rows * size_of::<f64>() * n_non_features, Purpose::Rows)?;
        let (mut metadata, mut labels) = read_metadata(&raw, &Rows::Range(0..n_raw_rows))?;
        let (row_indices, skipped) = find_usable_rows(&metadata);
        if let Some(row_indices) = &row_indices {
            metadata = metadata.take(row_indices);
        }
        let rows = Rows::subset_or_all(&row_indices, n_raw_rows);
        let exposure = MinMax::of(read_numbers(&raw.exposure, "exposure", &rows)?.into_iter().flatten());
        let values = ValueSummary { exposure, ..self.summarise_values(shard, &metadata) };

        if let Some(column) = &raw.event {
            let events = survival::read_events(column, &rows)?;
            tasks::update(&mut metadata.target, |row, time| *time = survival::encode_target(*time, events[row] == 1.0));
        }
        let mut observed_labels = None;
        if labels.is_none() && !values.is_not_binary {
            // A target of 0 and 1 has labels under any objective, since training may yet choose to classify it.
            labels = Some(Categories::Numbers(vec![0.0, 1.0]));
            observed_labels = self.objective.is_classifier().then(|| values.binary_labels());
        } else if self.objective.is_classifier() {
            // A text target already has codes, but some of its labels may occur only on rows that were dropped.
            if labels.is_none() || row_indices.is_some() {
                let (categories, codes) = read_categories(&raw.target, "target", &rows)?;
                labels = Some(categories);
                metadata.target = tasks::collect(codes.len(), |row| codes[row].into());
            }
            observed_labels = labels.clone();
        }
        let mut groups = None;
        if let Some(column) = &raw.group {
            let (categories, codes) = read_categories(column, "group", &rows)?;
            groups = Some(categories);
            metadata.group = Some(codes);
        }
        let validation_mask = match &raw.validation {
            Some(column) => read_validation_mask(column, &rows)?,
            None => Vec::new(),
        };
        let folds = read_numbers(&raw.fold, "fold", &rows)?.unwrap_or_default();
        let summary = RowSummary {
            rows: metadata.len(),
            skipped,
            values,
            labels: observed_labels,
            groups: groups.clone(),
            folds: summarise_folds(&folds, &metadata),
        };
        let factorized = BTreeMap::new();
        *lock(&shard.usable) = Some(UsableRows {
            raw,
            row_indices,
            metadata,
            labels,
            groups,
            validation_mask,
            folds,
            factorized,
            reservation,
        });
        Ok(summary)
    }
}

impl ReadRows {
    /// Summarises everything except the exposure, which the metadata does not hold apart from the offset.
    fn summarise_values(&self, shard: &LocalShard, metadata: &RowMetadata) -> ValueSummary {
        let domain_test = self.objective.target_domain().map(|domain| domain.contains);
        let is_in_domain = |target| {
            domain_test.is_none_or(|test| test(target)) && shard.custom_loss.is_none_or(|loss| loss.accepts(target))
        };
        tasks::map_merge(metadata.len(), |rows| {
            let range_of =
                |values: &Option<Vec<f64>>| MinMax::of(values.iter().flat_map(|values| &values[rows.clone()]).copied());
            let targets = || metadata.target[rows.clone()].iter().copied();
            ValueSummary {
                target: MinMax::of(targets()),
                weight: range_of(&metadata.weight),
                offset: range_of(&metadata.offset),
                exposure: MinMax::EMPTY,
                out_of_domain: MinMax::of(targets().filter(|&target| target.is_finite() && !is_in_domain(target))),
                is_not_binary: targets().any(|target| (target != 0.0) & (target != 1.0)),
                has_fractional_weight: metadata.weight.is_some()
                    && rows.clone().any(|row| metadata.weight_of(row).fract() != 0.0),
            }
        })
    }
}

/// Reads an optional numeric column, with NaN for NULL. `option` names the column in an error.
fn read_numbers(column: &Option<Column>, option: &str, rows: &Rows) -> Result<Option<Vec<f64>>> {
    column.as_ref().map(|column| Ok(ColumnReader::numeric(column, option)?.numbers(rows))).transpose()
}

/// Returns a column's distinct values, and each row's code. `option` names the column in an error.
fn read_categories(column: &Column, option: &str, rows: &Rows) -> Result<(Categories, Vec<u32>)> {
    let reader = ColumnReader::new(column, option)?;
    let (categories, codes) = factorize(&reader, rows);
    check_long_integers(&reader, option, rows, &categories, &codes)?;
    Ok((categories, codes))
}

/// Reads the target, weight and offset, with NaN for NULL. A text target becomes codes of the returned labels.
///
/// The logarithm of any exposure is added to the offset. A NULL event makes the target NaN.
fn read_metadata(raw: &RawColumns, rows: &Rows) -> Result<(RowMetadata, Option<Categories>)> {
    let reader = ColumnReader::new(&raw.target, "target")?;
    let (labels, mut target) = if reader.feature_type == FeatureType::Text {
        let (labels, codes) = factorize(&reader, rows);
        let target =
            tasks::collect(codes.len(), |row| if codes[row] == MISSING_CODE { f64::NAN } else { codes[row].into() });
        (Some(labels), target)
    } else {
        (None, ColumnReader::numeric(&raw.target, "target")?.numbers(rows))
    };
    if let Some(events) = read_numbers(&raw.event, "event", rows)? {
        tasks::update(&mut target, |row, time| *time = if events[row].is_nan() { f64::NAN } else { *time });
    }
    let weight = read_numbers(&raw.weight, "weight", rows)?;
    let mut offset = read_numbers(&raw.offset, "offset", rows)?;
    if let Some(exposures) = read_numbers(&raw.exposure, "exposure", rows)? {
        // `abs` keeps a row with a negative exposure usable, so that training sees the exposure and rejects it.
        let log_exposure = |exposure: f64| if exposure == 0.0 { f64::NAN } else { libm::log(exposure.abs()) };
        let offsets = offset.get_or_insert_with(|| vec![0.0; rows.len()]);
        tasks::update(offsets, |row, offset| *offset += log_exposure(exposures[row]));
    }
    Ok((RowMetadata { target, weight, offset, ..RowMetadata::default() }, labels))
}

/// Returns the positions of the usable rows, or `None` if all are usable, and the count for [`RowSummary::skipped`].
fn find_usable_rows(metadata: &RowMetadata) -> (Option<Vec<u32>>, usize) {
    let has_null = |row: usize| {
        metadata.target[row].is_nan() | metadata.weight_of(row).is_nan() | metadata.offset_of(row).is_nan()
    };
    let has_zero_weight = |row: usize| metadata.weight_of(row) == 0.0;
    let is_unusable = |row: usize| has_null(row) | has_zero_weight(row);
    if !tasks::map_merge(metadata.len(), |mut rows| rows.any(is_unusable)) {
        return (None, 0);
    }
    let skipped =
        tasks::map_merge(metadata.len(), |rows| rows.filter(|&row| has_null(row) & !has_zero_weight(row)).count());
    (Some(tasks::filter(metadata.len(), |row| !is_unusable(row))), skipped)
}

/// Reads the option `validation`. NULL counts as false.
fn read_validation_mask(column: &Column, rows: &Rows) -> Result<Vec<bool>> {
    let reader = ColumnReader::new(column, "validation")?;
    ensure!(
        reader.is_boolean() || column.is_all_null(),
        Data,
        "validation '{}' must hold booleans, but its type is {}. Compare it with something, as in x > 0. \
         To hold out a share of the rows, use 'validation_fraction'.",
        column.name(),
        column.value_type()
    );
    Ok(reader.numbers(rows).into_iter().map(|value| value == 1.0).collect())
}

fn summarise_folds(folds: &[f64], metadata: &RowMetadata) -> FoldSummary {
    let mut summary = FoldSummary::default();
    let mut fold_of_group = HashMap::default();
    for (row, &fold) in folds.iter().enumerate() {
        let number = (!fold.is_nan()).then_some(fold as i64);
        if summary.numbers.len() <= limits::FOLDS {
            summary.numbers.extend(number);
        }
        summary.has_fraction |= number.is_some() && fold.fract() != 0.0;
        if let Some(groups) = &metadata.group {
            summary.splits_a_group |= *fold_of_group.entry(groups[row]).or_insert(number) != number;
        }
    }
    summary
}
