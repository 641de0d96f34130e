//! Divides the groups of the option `group`.

use std::borrow::Cow;
use std::cmp::Reverse;

use gbm_base::Result;
use gbm_base::numeric::math::mix;
use gbm_shard::requests::counts::{CountGroups, GroupCount};
use gbm_shard::{FoldAssignment, Selection};

use crate::input::BinnedDataset;

pub struct Group {
    code: usize,
    rows: usize,
    by_label: Vec<GroupCount>,
}

/// The groups that have any of these rows, in the order of their codes.
pub(super) fn count_groups(dataset: &BinnedDataset, rows: &Selection) -> Result<Vec<Group>> {
    let mut counts = dataset.shard.ask(&CountGroups { selection: Cow::Borrowed(rows), strata: dataset.strata() })?.0;
    counts.sort_unstable();
    let group = |own: &[GroupCount]| Group {
        code: own[0].group as usize,
        rows: own.iter().map(|count| count.rows).sum(),
        by_label: own.into(),
    };
    Ok(counts.chunk_by(|a, b| a.group == b.group).map(group).collect())
}

/// Puts the groups in an order that the seed chooses, and gives a list of parts with every group in this one.
fn shuffle(groups: &mut [Group], seed: u64, part: u16) -> Vec<u16> {
    let parts = vec![part; groups.last().map_or(0, |last| last.code + 1)];
    groups.sort_by_cached_key(|group| mix(mix(seed).wrapping_add(group.code as u64)));
    parts
}

/// Puts about `wanted` rows in part 0.
pub(super) fn carve(mut groups: Vec<Group>, wanted: usize, seed: u64) -> FoldAssignment {
    let (mut parts, rows) = (shuffle(&mut groups, seed, 1), groups.iter().map(|group| group.rows).sum::<usize>());
    let mut taken = 0;
    for group in &groups {
        // A group is taken if that brings the holdout nearer to its size.
        if taken + group.rows / 2 < wanted && taken + group.rows < rows {
            parts[group.code] = 0;
            taken += group.rows;
        }
    }
    if let Some(smallest) = groups.iter().min_by_key(|group| group.rows).filter(|_| taken == 0) {
        parts[smallest.code] = 0;
    }
    FoldAssignment::ByGroup(parts)
}

/// The largest groups go first, each to the fold that has the least of its labels.
pub(super) fn folds(mut groups: Vec<Group>, count: usize, strata: usize, seed: u64) -> FoldAssignment {
    let (mut parts, mut totals) = (shuffle(&mut groups, seed, 0), vec![0.0; strata]);
    let add = |sums: &mut [f64], group: &Group| {
        group.by_label.iter().for_each(|own| sums[own.label as usize] += own.rows as f64);
    };
    groups.iter().for_each(|group| add(&mut totals, group));
    groups.sort_by_key(|group| Reverse(group.rows));
    let (mut filled, mut sizes) = (vec![vec![0.0; strata]; count], vec![0; count]);
    for group in &groups {
        let overlap = |fold: usize| -> f64 {
            let labels = group.by_label.iter().map(|own| (own.label as usize, own.rows as f64));
            labels.map(|(label, rows)| filled[fold][label] * rows / (totals[label] * totals[label])).sum()
        };
        let fold =
            (0..count).min_by(|&a, &b| overlap(a).total_cmp(&overlap(b)).then(sizes[a].cmp(&sizes[b]))).unwrap_or(0);
        add(&mut filled[fold], group);
        sizes[fold] += group.rows;
        parts[group.code] = fold as u16;
    }
    FoldAssignment::ByGroup(parts)
}
