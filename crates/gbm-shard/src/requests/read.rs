//! The first look at the rows: which can be used, and what their targets hold.

use std::collections::BTreeSet;

use gbm_base::data::{
    Categories, Dataset, FeatureType, MISSING, Rows, Source, check_long_integers, factorize, row_count, survival,
};
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::numeric::{Extent, tasks};
use gbm_base::threads::lock;
use gbm_base::{Column, Result, ensure, limits, merge_fields};
use gbm_model::model::ObjectiveKind;
use serde::{Deserialize, Serialize};

use crate::error::out_of_turn;
use crate::requests::profile::ProfileFeatures;
use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::raw_columns::RawColumns;
use crate::state::usable_rows::Usable;

#[derive(Serialize, Deserialize)]
pub struct ReadRows {
    pub objective: ObjectiveKind,
    pub prefetch: Prefetch,
}

#[derive(Default, Serialize, Deserialize)]
pub struct RowSummary {
    pub rows: usize,
    /// The rows with a NULL or NaN target, weight or offset, or with no exposure.
    pub skipped: usize,
    pub values: ValueSummary,
    /// A classifier's distinct targets.
    pub labels: Option<Categories>,
    /// The distinct groups, but for NULL.
    pub groups: Option<Categories>,
    pub folds: FoldSummary,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ValueSummary {
    pub target: Extent,
    pub weight: Extent,
    pub offset: Extent,
    pub exposure: Extent,
    /// The targets that the loss does not accept.
    pub out_of_domain: Extent,
    /// Whether any target is neither 0 nor 1.
    pub is_not_binary: bool,
}

impl ValueSummary {
    /// Which of 0 and 1 occur in a target that holds nothing else.
    pub fn binary_labels(&self) -> Categories {
        let ends = [self.target.low, self.target.high];
        Categories::Numbers([0.0, 1.0].into_iter().filter(|label| ends.contains(label)).collect())
    }
}

/// What the option `fold` holds.
#[derive(Default, Serialize, Deserialize)]
pub struct FoldSummary {
    /// All of them, or enough to pass the limit.
    pub numbers: BTreeSet<i64>,
    pub has_fraction: bool,
    pub splits_a_group: bool,
}

merge_fields!(RowSummary { rows, skipped, values, labels, groups, folds });
merge_fields!(ValueSummary { target, weight, offset, exposure, out_of_domain, is_not_binary });
merge_fields!(FoldSummary { numbers, has_fraction, splits_a_group });

impl Request for ReadRows {
    type Answer = RowSummary;

    fn answer(&self, shard: &LocalShard) -> Result<RowSummary> {
        let raw = lock(&shard.raw).take().ok_or_else(out_of_turn)?;
        let count = row_count(raw.all())?;
        let reservation =
            Reservation::of(shard.monitor, count * 8 * (raw.all().count() - raw.features.len()), Purpose::Rows)?;
        let (mut dataset, mut labels) = read_numbers(&raw, &Rows::Range(0..count))?;
        let (picked, skipped) = usable_rows(&dataset);
        if let Some(picked) = &picked {
            dataset = dataset.take(picked);
        }
        let rows = Rows::of(&picked, count);
        let exposure = Extent::of(numbers(&raw.exposure, "exposure", &rows)?.into_iter().flatten());
        let values = ValueSummary { exposure, ..self.summarise(shard, &dataset) };

        if let Some(column) = &raw.event {
            let events = survival::events(column, &rows)?;
            tasks::update(&mut dataset.target, |row, time| *time = survival::target(*time, events[row] == 1.0));
        }
        let mut found_labels = None;
        if labels.is_none() && !values.is_not_binary {
            // These are kept under any objective, since a target of 0 and 1 may yet make the model a classifier.
            labels = Some(Categories::Numbers(vec![0.0, 1.0]));
            found_labels = self.objective.is_classifier().then(|| values.binary_labels());
        } else if self.objective.is_classifier() {
            if labels.is_none() || picked.is_some() {
                let target = Source::new(&raw.target, "target")?;
                let (distinct, codes) = factorize(&target, &rows);
                check_long_integers(&target, "target", &rows, &distinct, &codes)?;
                (labels, dataset.target) = (Some(distinct), tasks::collect(codes.len(), |row| codes[row].into()));
            }
            found_labels = labels.clone();
        }
        let group = raw.group.as_ref().map(|column| Source::new(column, "group")).transpose()?;
        let mut groups = None;
        if let Some(source) = group {
            let (distinct, codes) = factorize(&source, &rows);
            check_long_integers(&source, "group", &rows, &distinct, &codes)?;
            (groups, dataset.group) = (Some(distinct), Some(codes));
        }
        let marks = raw.validation.as_ref().map_or(Ok(Vec::new()), |column| marks(column, &rows))?;
        let folds = numbers(&raw.fold, "fold", &rows)?.unwrap_or_default();
        let summary = RowSummary {
            rows: dataset.len(),
            skipped,
            values,
            labels: found_labels,
            groups: groups.clone(),
            folds: FoldSummary::new(&folds, &dataset),
        };
        let codes = Default::default();
        *lock(&shard.usable) = Some(Usable { raw, picked, dataset, labels, groups, marks, folds, codes, reservation });
        Ok(summary)
    }
}

impl ReadRows {
    fn summarise(&self, shard: &LocalShard, dataset: &Dataset) -> ValueSummary {
        let test = self.objective.targets().map(|(_, test)| test);
        let accepts =
            |target| test.is_none_or(|test| test(target)) && shard.loss.is_none_or(|loss| loss.accepts(target));
        tasks::merged(dataset.len(), |rows| {
            let of =
                |values: &Option<Vec<f64>>| Extent::of(values.iter().flat_map(|values| &values[rows.clone()]).copied());
            let target = || dataset.target[rows.clone()].iter().copied();
            ValueSummary {
                target: Extent::of(target()),
                weight: of(&dataset.weight),
                offset: of(&dataset.offset),
                exposure: Extent::EMPTY,
                out_of_domain: Extent::of(target().filter(|&target| target.is_finite() && !accepts(target))),
                is_not_binary: target().any(|target| (target != 0.0) & (target != 1.0)),
            }
        })
    }
}

fn numbers(column: &Option<Column>, role: &str, rows: &Rows) -> Result<Option<Vec<f64>>> {
    column.as_ref().map(|column| Ok(Source::numeric(column, role)?.numbers(rows))).transpose()
}

/// The target, weight and offset, with NaN for NULL. The offset takes in any exposure, and a NULL event
/// makes the target NaN.
/// A text target is given as codes among its categories.
fn read_numbers(raw: &RawColumns, rows: &Rows) -> Result<(Dataset, Option<Categories>)> {
    let source = Source::new(&raw.target, "target")?;
    let (texts, mut target) = match source.feature_type {
        FeatureType::Text => {
            let (texts, codes) = factorize(&source, rows);
            (
                Some(texts),
                tasks::collect(codes.len(), |row| if codes[row] == MISSING { f64::NAN } else { codes[row].into() }),
            )
        }
        _ => (None, Source::numeric(&raw.target, "target")?.numbers(rows)),
    };
    if let Some(events) = numbers(&raw.event, "event", rows)? {
        tasks::update(&mut target, |row, time| *time = if events[row].is_nan() { f64::NAN } else { *time });
    }
    let (weight, mut offset) = (numbers(&raw.weight, "weight", rows)?, numbers(&raw.offset, "offset", rows)?);
    if let Some(exposure) = numbers(&raw.exposure, "exposure", rows)? {
        // A negative exposure keeps its row, so that it is seen and out_of_domain.
        let logarithm = |own: f64| if own == 0.0 { f64::NAN } else { libm::log(own.abs()) };
        tasks::update(offset.get_or_insert_with(|| vec![0.0; rows.len()]), |row, own| *own += logarithm(exposure[row]));
    }
    Ok((Dataset { target, weight, offset, ..Dataset::default() }, texts))
}

/// The usable rows, unless those are all, and the number of others that have a weight.
fn usable_rows(dataset: &Dataset) -> (Option<Vec<u32>>, usize) {
    let is_null =
        |row: usize| dataset.target[row].is_nan() | dataset.weight_of(row).is_nan() | dataset.offset_of(row).is_nan();
    let is_absent = |row: usize| dataset.weight_of(row) == 0.0;
    if !tasks::merged(dataset.len(), |mut rows| rows.any(|row| is_null(row) | is_absent(row))) {
        return (None, 0);
    }
    let skipped = tasks::merged(dataset.len(), |rows| rows.filter(|&row| is_null(row) & !is_absent(row)).count());
    (Some(tasks::filter(dataset.len(), |row| !(is_null(row) | is_absent(row)))), skipped)
}

fn marks(column: &Column, rows: &Rows) -> Result<Vec<bool>> {
    let source = Source::new(column, "validation")?;
    ensure!(
        source.is_boolean() || column.is_all_null(),
        Data,
        "validation '{}' must hold booleans, but its type is {}. Compare it with something, as in x > 0. \
         To hold out a share of the rows, use 'validation_fraction'.",
        column.name(),
        column.value_type()
    );
    Ok(source.numbers(rows).into_iter().map(|mark| mark == 1.0).collect())
}

impl FoldSummary {
    fn new(folds: &[f64], dataset: &Dataset) -> Self {
        let (mut summary, mut of_group) = (Self::default(), foldhash::HashMap::default());
        for (row, &fold) in folds.iter().enumerate() {
            let number = (!fold.is_nan()).then_some(fold as i64);
            summary.numbers.extend(number.filter(|_| summary.numbers.len() <= limits::FOLDS));
            summary.has_fraction |= number.is_some() && fold.fract() != 0.0;
            if let Some(group) = &dataset.group {
                summary.splits_a_group |= *of_group.entry(group[row]).or_insert(number) != number;
            }
        }
        summary
    }
}
/// What will be asked after [`ReadRows`], unless some text turns out to be prose.
#[derive(Default, Serialize, Deserialize)]
pub struct Prefetch {
    pub compares_offsets: bool,
    /// The features for [`CountTextLengths`] and [`SampleTexts`].
    pub text_features: Vec<usize>,
    pub profile: Option<ProfileFeatures<'static>>,
}
