//! Divides ranked rows into a holdout or folds, keeping each group whole.

mod ranks;

use rayon::prelude::*;

pub(crate) use ranks::rank;
pub(super) use ranks::ranks;

use crate::data::Dataset;
use crate::data::rows_by_key;
use crate::numeric::TASK_ROWS;
use crate::numeric::math::mix;

/// The rows in the order of their ranks.
fn ranked(dataset: &Dataset) -> Vec<u32> {
    let mut rows: Vec<u32> = (0..dataset.len() as u32).collect();
    let ranks = dataset.ranks.as_deref().unwrap_or_default();
    if ranks.iter().all(|&rank| (rank as usize) < ranks.len()) {
        ranks.iter().enumerate().for_each(|(row, &rank)| rows[rank as usize] = row as u32);
    } else {
        rows.par_sort_unstable_by_key(|&row| ranks[row as usize]);
    }
    rows
}

/// The rows of each group, in an order that the seed chooses.
fn shuffled_groups(group: &[u32], seed: u64) -> Vec<Vec<u32>> {
    let (rows, starts) = rows_by_key(group, group.iter().max().map_or(0, |&last| last as usize + 1));
    let mut groups: Vec<Vec<u32>> =
        starts.windows(2).filter(|ends| ends[0] < ends[1]).map(|ends| rows[ends[0]..ends[1]].to_vec()).collect();
    groups.par_sort_unstable_by_key(|rows| mix(mix(seed).wrapping_add(group[rows[0] as usize].into())));
    groups
}

/// For each row, whether it is held out. There must be two rows, or two groups; each side then gets at least one.
pub(super) fn carve(dataset: &Dataset, share: f64, seed: u64) -> Vec<bool> {
    let rows = dataset.len();
    let wanted = ((rows as f64 * share).round() as usize).clamp(1, rows - 1);
    let mut held = vec![false; rows];
    let Some(group) = &dataset.group else {
        // One row from each of `wanted` equal stretches, so that labels and repeated rows are divided in proportion.
        let order = ranked(dataset);
        for stretch in 0..wanted {
            let [start, end] = [stretch, stretch + 1].map(|edge| (edge as u64 * rows as u64 / wanted as u64) as usize);
            held[order[start + mix(mix(seed).wrapping_add(stretch as u64)) as usize % (end - start)] as usize] = true;
        }
        return held;
    };
    let groups = shuffled_groups(group, seed);
    let mut taken = 0;
    for members in &groups {
        // A group is taken if that brings the holdout nearer to its size.
        if taken + members.len() / 2 < wanted && taken + members.len() < rows {
            members.iter().for_each(|&row| held[row as usize] = true);
            taken += members.len();
        }
    }
    if let Some(smallest) = groups.iter().min_by_key(|members| members.len()).filter(|_| taken == 0) {
        smallest.iter().for_each(|&row| held[row as usize] = true);
    }
    held
}

/// The fold of each row, from 0. With `labels` above zero, each fold gets its share of each label.
pub(crate) fn folds(dataset: &Dataset, count: usize, labels: usize, seed: u64) -> Vec<u32> {
    let mut folds = vec![0; dataset.len()];
    let Some(group) = &dataset.group else {
        // Each stretch of `count` rows gives one to every fold.
        for (stretch, rows) in ranked(dataset).chunks(count).enumerate() {
            let turn = mix(mix(seed).wrapping_add(stretch as u64)) as usize % count;
            rows.iter().enumerate().for_each(|(place, &row)| folds[row as usize] = ((place + turn) % count) as u32);
        }
        return folds;
    };
    let label = |row: u32| if labels > 0 { dataset.target[row as usize] as usize } else { 0 };
    let count_labels = |rows: &mut dyn Iterator<Item = u32>| {
        rows.fold(vec![0.0; labels.max(1)], |mut counts, row| {
            counts[label(row)] += 1.0;
            counts
        })
    };
    let totals = count_labels(&mut (0..dataset.len() as u32));
    let mut groups = shuffled_groups(group, seed);
    groups.par_sort_by_key(|members| std::cmp::Reverse(members.len()));
    // The largest groups go first, each to the fold that has the least of its labels.
    let (mut filled, mut sizes) = (vec![vec![0.0; totals.len()]; count], vec![0; count]);
    for members in groups {
        let own = count_labels(&mut members.iter().copied());
        let overlap = |fold: usize| -> f64 {
            (0..own.len())
                .filter(|&at| own[at] > 0.0)
                .map(|at| filled[fold][at] * own[at] / (totals[at] * totals[at]))
                .sum()
        };
        let fold =
            (0..count).min_by(|&a, &b| overlap(a).total_cmp(&overlap(b)).then(sizes[a].cmp(&sizes[b]))).unwrap_or(0);
        filled[fold].iter_mut().zip(&own).for_each(|(filled, own)| *filled += own);
        sizes[fold] += members.len();
        members.iter().for_each(|&row| folds[row as usize] = fold as u32);
    }
    folds
}

/// The number of groups, or of rows if there are no groups.
pub(super) fn units(dataset: &Dataset) -> usize {
    let Some(group) = &dataset.group else { return dataset.len() };
    let mut seen = vec![false; group.par_iter().with_min_len(TASK_ROWS).max().map_or(0, |&last| last as usize + 1)];
    group.iter().for_each(|&code| seen[code as usize] = true);
    seen.into_iter().filter(|&seen| seen).count()
}
