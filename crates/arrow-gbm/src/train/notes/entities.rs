//! Notices many rows for each customer, machine or patient, where no `group` says so.
//!
//! The traits of one customer are a fingerprint that trees learn by heart, and a holdout of rows rewards them for it.
//! So where a few numbers come in far fewer combinations than they could, one more run holds out whole combinations.

use std::cmp::Reverse;

use crate::Result;
use crate::error::listed;
use crate::numeric::tasks;
use crate::options::declared::GROUP;
use crate::shard::Shard;
use crate::shard::selection::Division;
use crate::shard::survey::MarkCombinations;
use crate::train::boost::{Booster, Run, Sets};
use crate::train::fit::Fitter;
use crate::train::input::Prepared;
use crate::train::plan::Holdout;
use crate::train::progress::Reporter;
use crate::train::search::Search;

/// A trait has more values than a month or a weekday, which change from one of a customer's rows to the next.
const FEWEST_VALUES: usize = 13;
const MOST_TRAITS: usize = 8;
const FEWEST_ENTITIES: f64 = 30.0;
const FEWEST_ROWS_OF_AN_ENTITY: f64 = 2.5;
/// How many times as many combinations the traits could have made.
const SPARSITY: f64 = 8.0;
/// The note needs a loss on new entities that is this many times that on new rows, and lower by this share of the first.
const LOSS_RATIO: f64 = 1.5;
const LOSS_GAP: f64 = 0.15;

pub(super) fn check<'a, S: Shard>(
    fitter: &Fitter<'a, '_, S>,
    search: &Search<S>,
    reporter: &Reporter<'a>,
) -> Result<Option<String>> {
    let &Fitter { prepared, goal, plan, rows, counts, .. } = fitter;
    let lead = search.lead();
    if prepared.job.settings.has(GROUP) || !plan.stops || !matches!(plan.holdout, Holdout::Carved(_)) {
        return Ok(None);
    }
    let Some((columns, entities)) = fingerprint(prepared, counts.len())? else { return Ok(None) };
    let [validation, train] = &rows.split(&Division::Combinations(columns.clone(), 4), 0);
    let sets = Sets { train, counts: &prepared.count(train)?, validation: Some(validation), test: None };
    if !(1..counts.len()).contains(&sets.counts.len()) {
        return Ok(None);
    }
    let booster = Booster { prepared, goal, reporter, threads: tasks::threads(), keeps_train: false };
    let (on_entities, _) = booster.run(&lead.params, sets)?;

    // Each is the share of the constant's loss that is left. A metric may be better higher, and then 1 is its best.
    let left = |run: &Run| {
        let as_loss =
            |value: f64| if lead.params.metric.is_some_and(|own| own.sign() < 0.0) { 1.0 - value } else { value };
        Some(as_loss(run.validation_loss()?) / as_loss(run.losses[0].validation_loss?))
    };
    let (Some(on_rows), Some(on_entities)) = (left(&lead.trials[0].0), left(&on_entities)) else { return Ok(None) };
    Ok((on_entities > LOSS_RATIO * on_rows && on_entities > on_rows + LOSS_GAP).then(|| {
        let name = |&column: &usize| &prepared.mapper.features[prepared.mapper.columns[column].feature].name;
        format!(
            "The rows repeat about {entities:.0} combinations of {}, as when each customer has many rows. The model \
             does far worse on new combinations than its validation loss says. If those are what you will predict, \
             give the id in the option 'group'.",
            listed(columns.iter().map(name))
        )
    }))
}

/// The columns that make a fingerprint, and roughly how many combinations they have.
fn fingerprint<S: Shard>(prepared: &Prepared<S>, rows: usize) -> Result<Option<(Vec<usize>, f64)>> {
    let values = |column: usize| prepared.repeated_values[prepared.mapper.columns[column].feature];
    let mut traits: Vec<(usize, usize)> =
        (0..prepared.mapper.columns.len()).filter_map(|column| Some((column, values(column)?))).collect();
    traits.retain(|&(_, values)| values >= FEWEST_VALUES);
    traits.sort_by_key(|&(_, values)| Reverse(values));
    traits.truncate(MOST_TRAITS);

    // The first may itself change from row to row, as an amount in whole dollars does.
    for first in 0..traits.len().saturating_sub(1).min(3) {
        let (mut columns, mut possible, mut found) = (vec![traits[first].0], traits[first].1 as f64, 0.0);
        for &(column, values) in &traits[first + 1..] {
            columns.push(column);
            match combinations(prepared, &columns, rows)? {
                count if count * FEWEST_ROWS_OF_AN_ENTITY <= rows as f64 => {
                    (possible, found) = (possible * values as f64, count)
                }
                _ => drop(columns.pop()),
            }
        }
        if found >= FEWEST_ENTITIES && possible >= SPARSITY * found {
            columns.sort_unstable();
            return Ok(Some((columns, found)));
        }
    }
    Ok(None)
}

/// An estimate, by linear counting.
fn combinations<S: Shard>(prepared: &Prepared<S>, columns: &[usize], rows: usize) -> Result<f64> {
    let slots = rows.clamp(1 << 12, 1 << 22);
    let empty =
        prepared.shard.ask(&MarkCombinations { columns: columns.into(), slots })?.iter().filter(|used| !**used).count();
    Ok(slots as f64 * libm::log(slots as f64 / empty as f64))
}
