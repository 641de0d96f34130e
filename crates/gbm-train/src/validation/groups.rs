//! Assigns groups to a holdout or to folds. They are the values of the option `group`, or entities that were found.
//! A group is never divided.

use std::borrow::Cow;
use std::cmp::Reverse;

use gbm_base::Result;
use gbm_base::numeric::math::mix;
use gbm_shard::requests::counts::{CountGroups, GroupCount};
use gbm_shard::{FoldAssignment, Selection};

use crate::input::BinnedDataset;

/// The fold of a group that has none of the rows being divided.
const NO_FOLD: u16 = u16::MAX;

pub(super) struct Group {
    /// The group's index among the groups of the table.
    code: usize,
    rows: usize,
    /// The group's number of rows with each label that it has.
    label_counts: Vec<GroupCount>,
}

/// Returns the groups that have any of `rows`, in the order of their codes.
pub(super) fn count_groups(dataset: &BinnedDataset, rows: &Selection) -> Result<Vec<Group>> {
    let mut counts = dataset.shard.ask(&CountGroups { selection: Cow::Borrowed(rows), strata: dataset.strata() })?.0;
    counts.sort_unstable();
    // The rows of an entity that was found may lie in several shards.
    counts.dedup_by(|later, earlier| {
        let is_same = (later.group, later.label) == (earlier.group, earlier.label);
        earlier.rows += if is_same { later.rows } else { 0 };
        is_same
    });
    let to_group = |label_counts: &[GroupCount]| Group {
        code: label_counts[0].group as usize,
        rows: label_counts.iter().map(|count| count.rows).sum(),
        label_counts: label_counts.into(),
    };
    Ok(counts.chunk_by(|a, b| a.group == b.group).map(to_group).collect())
}

/// Assigns random groups with about `holdout_rows` rows in all to fold 0, and the other groups to fold 1.
pub(super) fn assign_holdout(mut groups: Vec<Group>, holdout_rows: usize, seed: u64) -> FoldAssignment {
    let total_rows: usize = groups.iter().map(|group| group.rows).sum();
    let mut fold_of_group = vec![1; count_codes(&groups)];
    shuffle(&mut groups, seed);
    let mut held_out_rows = 0;
    for group in &groups {
        let gets_closer_to_size = held_out_rows + group.rows / 2 < holdout_rows;
        let leaves_training_rows = held_out_rows + group.rows < total_rows;
        if gets_closer_to_size && leaves_training_rows {
            fold_of_group[group.code] = 0;
            held_out_rows += group.rows;
        }
    }
    if held_out_rows == 0
        && let Some(smallest) = groups.iter().min_by_key(|group| group.rows)
    {
        fold_of_group[smallest.code] = 0;
    }
    FoldAssignment::ByGroup(fold_of_group)
}

/// Assigns the groups to `n_folds` folds greedily, so that each fold gets about the same number of each label.
///
/// The largest group goes first. Each group goes to the fold that so far has the least of its labels or, if folds tie,
/// to the smallest of those.
pub(super) fn assign_folds(mut groups: Vec<Group>, n_folds: usize, strata: usize, seed: u64) -> FoldAssignment {
    let add_group = |label_rows: &mut [f64], group: &Group| {
        group.label_counts.iter().for_each(|count| label_rows[count.label as usize] += count.rows as f64);
    };
    let mut fold_of_group = vec![NO_FOLD; count_codes(&groups)];
    shuffle(&mut groups, seed);
    let mut label_totals = vec![0.0; strata];
    groups.iter().for_each(|group| add_group(&mut label_totals, group));
    // The sort is stable, so groups of the same size stay in random order.
    groups.sort_by_key(|group| Reverse(group.rows));

    let mut fold_label_rows = vec![vec![0.0; strata]; n_folds];
    let mut fold_rows = vec![0; n_folds];
    for group in &groups {
        // The sum, over the labels, of the fold's fraction of the label times the group's fraction of it.
        let overlap = |fold: usize| -> f64 {
            let label_overlap = |count: &GroupCount| {
                let label = count.label as usize;
                fold_label_rows[fold][label] * count.rows as f64 / (label_totals[label] * label_totals[label])
            };
            group.label_counts.iter().map(label_overlap).sum()
        };
        let compare = |&a: &usize, &b: &usize| overlap(a).total_cmp(&overlap(b)).then(fold_rows[a].cmp(&fold_rows[b]));
        let fold = (0..n_folds).min_by(compare).unwrap_or(0);
        add_group(&mut fold_label_rows[fold], group);
        fold_rows[fold] += group.rows;
        fold_of_group[group.code] = fold as u16;
    }
    FoldAssignment::ByGroup(fold_of_group)
}

/// Returns one more than the largest code. `groups` must be in the order of their codes.
fn count_codes(groups: &[Group]) -> usize {
    groups.last().map_or(0, |last| last.code + 1)
}

/// Puts the groups in a random order that depends only on `seed` and their codes.
fn shuffle(groups: &mut [Group], seed: u64) {
    groups.sort_by_cached_key(|group| mix(mix(seed).wrapping_add(group.code as u64)));
}
