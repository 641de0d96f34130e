//! Notices many rows for each customer, machine or patient, where no `group` says so.
//!
//! The traits of one customer are a fingerprint that trees learn by heart, and a holdout of rows rewards them for it.
//! So where a few features come in far fewer combinations than they could, more runs hold out whole combinations.

use std::cmp::Reverse;

use gbm_base::Result;
use gbm_base::error::listed;
use gbm_shard::requests::counts::HashCombinations;
use gbm_shard::{FoldAssignment, RowSplit};

use crate::boost::{Booster, Run, RunRows};
use crate::context::FitContext;
use crate::input::BinnedDataset;
use crate::progress::Reporter;
use crate::search::Search;
use crate::text_features::encode_text_features;
use crate::validation::Holdout;

/// A number with this many values is no month or weekday, which change from one of a customer's rows to the next.
const MANY_VALUES: usize = 13;
const MAX_TRAITS: usize = 8;
const MIN_ENTITIES: f64 = 30.0;
const MIN_ROWS_OF_AN_ENTITY: f64 = 2.5;
/// How many times as many combinations the traits could have made.
const SPARSITY: f64 = 8.0;
/// A column changes within an entity if it multiplies the combinations of the others by this.
const VARYING: f64 = 1.5;
/// The note needs a loss on new entities that is this many times that on new rows, and higher by this share of the first.
const LOSS_RATIO: f64 = 1.5;
const LOSS_GAP: f64 = 0.15;
/// Categories are there to be learned one by one, so they need this wider gap.
const LOSS_GAP_OF_CATEGORIES: f64 = 0.4;

pub(super) fn check<'a>(
    context: &FitContext<'a, '_>,
    search: &Search,
    reporter: &Reporter<'a>,
) -> Result<Option<String>> {
    let &FitContext { dataset, loss_stats, plan, rows, counts, .. } = context;
    let lead = search.best();
    if dataset.job.config.has_group() || !plan.stops_early || !matches!(plan.holdout, Holdout::Random { .. }) {
        return Ok(None);
    }
    let Some((columns, entities)) = fingerprint(dataset, counts.len())? else { return Ok(None) };
    let are_numbers = columns.iter().all(|&column| dataset.mapper.columns[column].edges.is_some());
    let gap = if are_numbers { LOSS_GAP } else { LOSS_GAP_OF_CATEGORIES };

    // The share of the constant's loss that is left. A metric may be better higher, and then 1 is its best.
    let left = |run: &Run| {
        let as_loss = |value: f64| if lead.params.metric_sign() < 0.0 { 1.0 - value } else { value };
        Some(as_loss(run.validation_loss()?) / as_loss(run.losses[0].validation_loss?))
    };
    let on_rows = lead.trials.iter().map(|trial| Some(left(&trial.run)? / lead.trials.len() as f64)).sum();
    let Some::<f64>(on_rows) = on_rows else { return Ok(None) };

    // One quarter of the entities may be hard by chance, so a second must agree.
    let division = FoldAssignment::ByCombination { columns: columns.clone(), n_folds: 4 };
    for RowSplit { held_out: validation, train } in (0..2).map(|part| rows.split(&division, part)) {
        let fitted = dataset.count(&train)?;
        if !(1..counts.len()).contains(&fitted.len()) {
            return Ok(None);
        }
        let text_encodings = &encode_text_features(context, &train, &fitted)?;
        let sets = RunRows { validation: Some(&validation), text_encodings, ..RunRows::train_only(&train, &fitted) };
        let booster = Booster { dataset, loss_stats, reporter, keeps_train_scores: false };
        let on_entities = left(&booster.run(&lead.params, sets)?.0);
        if !on_entities.is_some_and(|own| own > LOSS_RATIO * on_rows && own > on_rows + gap) {
            return Ok(None);
        }
    }
    let name = |&column: &usize| &dataset.mapper.features[dataset.mapper.columns[column].feature].name;
    Ok(Some(format!(
        "The rows repeat about {entities:.0} combinations of {}, as when each customer has many rows. The model does \
         far worse on new combinations than its validation loss says. If those are what you will predict, give the id \
         in the option 'group'.",
        listed(columns.iter().map(name))
    )))
}

/// A column, and how many values it has.
type Trait = (usize, usize);

/// The columns that make a fingerprint, and roughly how many combinations they have.
fn fingerprint(dataset: &BinnedDataset, rows: usize) -> Result<Option<(Vec<usize>, f64)>> {
    let columns = &dataset.mapper.columns;
    let with_values = |column: usize| Some((column, dataset.repeated_values[columns[column].feature]?));
    let mut all: Vec<Trait> = (0..columns.len()).filter_map(with_values).collect();
    all.sort_by_key(|&(_, values)| Reverse(values));
    let mut numbers = all.clone();
    numbers.retain(|&(column, values)| columns[column].edges.is_some() && values >= MANY_VALUES);

    // Categories such as cities are few beside their rows, and are expected to come again.
    for (traits, fewest) in [(numbers, MIN_ENTITIES), (all, MIN_ENTITIES.max(2.0 * (rows as f64).sqrt()))] {
        let traits = &traits[..traits.len().min(MAX_TRAITS)];
        // The first may itself change from row to row, as an amount in whole dollars does.
        for first in 0..traits.len().saturating_sub(1).min(3) {
            let (traits, found) = repeating_together(dataset, &traits[first..], rows)?;
            let possible: f64 = traits.iter().map(|&(_, values)| values as f64).product();
            if found >= fewest && possible >= SPARSITY * found {
                let mut columns: Vec<usize> = traits.iter().map(|&(column, _)| column).collect();
                columns.sort_unstable();
                return Ok(Some((columns, found)));
            }
        }
    }
    Ok(None)
}

/// The first trait with those that leave several rows to a combination, less any with few values that varies within one.
fn repeating_together(dataset: &BinnedDataset, traits: &[Trait], rows: usize) -> Result<(Vec<Trait>, f64)> {
    let (mut kept, mut found) = (vec![traits[0]], 0.0);
    for &next in &traits[1..] {
        kept.push(next);
        match combinations(dataset, &kept, rows)? {
            count if count * MIN_ROWS_OF_AN_ENTITY <= rows as f64 => found = count,
            _ => drop(kept.pop()),
        }
    }
    for index in (1..kept.len()).rev() {
        if kept[index].1 < MANY_VALUES {
            let others = [&kept[..index], &kept[index + 1..]].concat();
            let count = combinations(dataset, &others, rows)?;
            if count * VARYING <= found {
                (kept, found) = (others, count);
            }
        }
    }
    Ok((kept, found))
}

/// An estimate, by linear counting.
fn combinations(dataset: &BinnedDataset, traits: &[Trait], rows: usize) -> Result<f64> {
    let (columns, slots) = (traits.iter().map(|&(column, _)| column).collect(), rows.clamp(1 << 12, 1 << 22));
    let empty = dataset.shard.ask(&HashCombinations { columns, buckets: slots })?.iter().filter(|used| !**used).count();
    Ok(slots as f64 * libm::log(slots as f64 / empty as f64))
}
