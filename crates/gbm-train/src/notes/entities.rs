//! Detects a table with many rows for each *entity*, such as a customer or a patient, but without the option `group`.
//!
//! An entity's fixed attributes form a *fingerprint* that trees can memorise, and a holdout of random rows rewards them
//! for doing so. A fingerprint shows as a few columns that occur in far fewer combinations than they could. If there is
//! one, further runs hold out whole combinations, and their loss is compared with the loss on random rows.

use std::cmp::Reverse;

use gbm_base::Result;
use gbm_base::error::quote_list;
use gbm_shard::requests::counts::HashCombinations;
use gbm_shard::{FoldAssignment, RowSplit};

use crate::boost::{Booster, Run, RunRows};
use crate::context::FitContext;
use crate::input::BinnedDataset;
use crate::plan::BoostParams;
use crate::progress::Reporter;
use crate::search::Search;
use crate::text_features::encode_text_features;
use crate::validation::Holdout;

/// A column with fewer values than this could be a month or a weekday, which changes among an entity's rows.
const MIN_ATTRIBUTE_VALUES: usize = 13;
/// A fingerprint is sought among this many columns: those with the most values.
const MAX_ATTRIBUTES: usize = 8;
/// The search for a fingerprint starts from each of this many columns in turn.
const MAX_STARTING_ATTRIBUTES: usize = 3;
const MIN_ENTITIES: f64 = 30.0;
const MIN_ROWS_PER_ENTITY: f64 = 2.5;
/// A fingerprint's columns could form at least this many times as many combinations as occur.
const MIN_SPARSITY: f64 = 8.0;
/// A column varies within an entity if it multiplies the other columns' number of combinations by at least this.
const MIN_FACTOR_OF_VARYING_COLUMN: f64 = 1.5;

/// The entities are divided into this many folds.
const FOLDS: u64 = 4;
/// One fold may be hard by chance, so this many must agree.
const TESTED_FOLDS: i64 = 2;
/// For a note, the relative loss on new entities must be more than this many times the relative loss on new rows.
const MIN_LOSS_RATIO: f64 = 1.5;
/// It must also be higher by more than this.
const MIN_LOSS_GAP: f64 = 0.15;
/// Categories are meant to be learned one by one, so a fingerprint that includes any needs a wider gap.
const MIN_LOSS_GAP_WITH_CATEGORIES: f64 = 0.4;

/// A column whose values repeat, and which may therefore be part of a fingerprint.
#[derive(Clone, Copy)]
struct Attribute {
    column: usize,
    distinct_values: usize,
}

struct Fingerprint {
    attributes: Vec<Attribute>,
    /// An estimate of how many combinations of the attributes' values occur.
    entities: f64,
}

/// Returns a note if the best candidate of `search` does far worse on new entities than on new rows.
pub(super) fn check<'a>(
    context: &FitContext<'a, '_>,
    search: &Search,
    reporter: &Reporter<'a>,
) -> Result<Option<String>> {
    let &FitContext { dataset, loss_stats, plan, rows, counts, .. } = context;
    if dataset.job.config.has_group() || !plan.stops_early || !matches!(plan.holdout, Holdout::Random { .. }) {
        return Ok(None);
    }
    let Some(Fingerprint { attributes, entities }) = find_fingerprint(dataset, counts.len())? else { return Ok(None) };
    let mut columns: Vec<usize> = attributes.iter().map(|attribute| attribute.column).collect();
    columns.sort_unstable();
    let are_all_numeric = columns.iter().all(|&column| dataset.mapper.columns[column].edges.is_some());
    let min_gap = if are_all_numeric { MIN_LOSS_GAP } else { MIN_LOSS_GAP_WITH_CATEGORIES };

    let (params, trials) = (&search.best().params, &search.best().trials);
    let mean_loss: Option<f64> =
        trials.iter().map(|trial| Some(relative_loss(&trial.run, params)? / trials.len() as f64)).sum();
    let Some(loss_on_new_rows) = mean_loss else { return Ok(None) };
    let is_far_worse = |loss: f64| loss > MIN_LOSS_RATIO * loss_on_new_rows && loss > loss_on_new_rows + min_gap;

    let assignment = FoldAssignment::ByCombination { columns: columns.clone(), n_folds: FOLDS };
    for RowSplit { held_out, train } in (0..TESTED_FOLDS).map(|fold| rows.split(&assignment, fold)) {
        let train_counts = dataset.count(&train)?;
        let has_rows_on_both_sides = (1..counts.len()).contains(&train_counts.len());
        if !has_rows_on_both_sides {
            return Ok(None);
        }
        let text_encodings = &encode_text_features(context, &train, &train_counts)?;
        let run_rows =
            RunRows { validation: Some(&held_out), text_encodings, ..RunRows::train_only(&train, &train_counts) };
        let booster = Booster { dataset, loss_stats, reporter, keeps_train_scores: false };
        let (run, _) = booster.run(params, run_rows)?;
        if !relative_loss(&run, params).is_some_and(is_far_worse) {
            return Ok(None);
        }
    }
    let name = |&column: &usize| &dataset.mapper.features[dataset.mapper.columns[column].feature].name;
    Ok(Some(format!(
        "The rows repeat about {entities:.0} combinations of {}, as when each customer has many rows. The model does \
         far worse on new combinations than its validation loss says. If those are what you will predict, give the id \
         in the option 'group'.",
        quote_list(columns.iter().map(name))
    )))
}

/// Returns a run's final validation loss, as a fraction of its validation loss before the first tree.
fn relative_loss(run: &Run, params: &BoostParams) -> Option<f64> {
    // For a metric where higher is better, the best value is 1, and the loss is the distance from it.
    let to_loss = |value: f64| if params.metric_sign() < 0.0 { 1.0 - value } else { value };
    Some(to_loss(run.validation_loss()?) / to_loss(run.losses[0].validation_loss?))
}

/// Looks for a fingerprint among the numeric columns that have many values, and then among all the columns.
fn find_fingerprint(dataset: &BinnedDataset, rows: usize) -> Result<Option<Fingerprint>> {
    let columns = &dataset.mapper.columns;
    let to_attribute =
        |column: usize| Some(Attribute { column, distinct_values: dataset.repeated_values[columns[column].feature]? });
    let mut all_attributes: Vec<Attribute> = (0..columns.len()).filter_map(to_attribute).collect();
    all_attributes.sort_by_key(|attribute| Reverse(attribute.distinct_values));
    let mut numeric_attributes = all_attributes.clone();
    numeric_attributes.retain(|attribute| {
        columns[attribute.column].edges.is_some() && attribute.distinct_values >= MIN_ATTRIBUTE_VALUES
    });

    // Categories such as cities are few compared with the rows, and new rows are expected to repeat them. So a
    // fingerprint that may include categories needs more entities.
    let min_entities_with_categories = MIN_ENTITIES.max(2.0 * (rows as f64).sqrt());
    for (attributes, min_entities) in
        [(numeric_attributes, MIN_ENTITIES), (all_attributes, min_entities_with_categories)]
    {
        let attributes = &attributes[..attributes.len().min(MAX_ATTRIBUTES)];
        // The column with the most values may itself vary within an entity, as an amount in whole dollars does.
        for start in 0..attributes.len().saturating_sub(1).min(MAX_STARTING_ATTRIBUTES) {
            let fingerprint = grow_fingerprint(dataset, &attributes[start..], rows)?;
            let possible_combinations: f64 =
                fingerprint.attributes.iter().map(|attribute| attribute.distinct_values as f64).product();
            if fingerprint.entities >= min_entities && possible_combinations >= MIN_SPARSITY * fingerprint.entities {
                return Ok(Some(fingerprint));
            }
        }
    }
    Ok(None)
}

/// Starts from the first of `candidates`, and greedily adds each other one that leaves several rows for each
/// combination. It then removes the attributes with few values that vary within an entity. If it adds none, `entities`
/// is 0.
fn grow_fingerprint(dataset: &BinnedDataset, candidates: &[Attribute], rows: usize) -> Result<Fingerprint> {
    let (mut attributes, mut entities) = (vec![candidates[0]], 0.0);
    for &candidate in &candidates[1..] {
        attributes.push(candidate);
        let combinations = estimate_combinations(dataset, &attributes, rows)?;
        if combinations * MIN_ROWS_PER_ENTITY <= rows as f64 {
            entities = combinations;
        } else {
            attributes.pop();
        }
    }
    for index in (1..attributes.len()).rev() {
        if attributes[index].distinct_values < MIN_ATTRIBUTE_VALUES {
            let others = [&attributes[..index], &attributes[index + 1..]].concat();
            let combinations = estimate_combinations(dataset, &others, rows)?;
            if combinations * MIN_FACTOR_OF_VARYING_COLUMN <= entities {
                (attributes, entities) = (others, combinations);
            }
        }
    }
    Ok(Fingerprint { attributes, entities })
}

/// Estimates how many combinations of the attributes' bins occur, by linear counting: each row's combination is hashed
/// to a bucket, and the estimate follows from the fraction of the buckets that stay empty.
fn estimate_combinations(dataset: &BinnedDataset, attributes: &[Attribute], rows: usize) -> Result<f64> {
    const MIN_BUCKETS: usize = 1 << 12;
    const MAX_BUCKETS: usize = 1 << 22;
    let columns = attributes.iter().map(|attribute| attribute.column).collect();
    let buckets = rows.clamp(MIN_BUCKETS, MAX_BUCKETS);
    let is_occupied = dataset.shard.ask(&HashCombinations { columns, buckets })?;
    let empty_buckets = is_occupied.iter().filter(|&&is_occupied| !is_occupied).count();
    Ok(buckets as f64 * libm::log(buckets as f64 / empty_buckets as f64))
}
