//! Requests that count rows.

use std::borrow::Cow;

use gbm_base::data::Rows;
use gbm_base::numeric::quantile::{Probe, Span, Stretch};
use gbm_base::numeric::{Extent, Unordered, tasks};
use gbm_base::{Result, merge_fields};
use serde::{Deserialize, Serialize};

use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::selection::{Selection, combination, label_of};
use crate::state::shuffle::RowShuffle;

#[derive(Serialize, Deserialize)]
pub struct CountRows<'a> {
    pub selection: Cow<'a, Selection>,
    /// The labels of a classifier, or 1.
    pub strata: usize,
    /// The units in a weight of 1.
    pub weight_scale: f64,
}

#[derive(Serialize, Deserialize)]
pub struct RowCounts {
    /// The rows and the units of weight in each stratum.
    pub rows: Vec<usize>,
    pub weights: Vec<i128>,
    /// The rows that the option `validation` marks.
    pub validation_rows: usize,
    pub target: Extent,
    /// The rows whose target is 0.
    pub zero_targets: usize,
}

merge_fields!(RowCounts { rows, weights, validation_rows, target, zero_targets });

impl RowCounts {
    pub fn len(&self) -> usize {
        self.rows.iter().sum()
    }
}

impl Request for CountRows<'_> {
    type Answer = RowCounts;

    fn answer(&self, shard: &LocalShard) -> Result<RowCounts> {
        let table = &*shard.table()?;
        let (dataset, picked) = (&table.dataset, self.selection.rows(table));
        let selected = Rows::of(&picked, dataset.len());
        Ok(tasks::merged(selected.len(), |places| {
            let (mut rows, mut weights) = (vec![0; self.strata], vec![0; self.strata]);
            let each = || places.clone().map(|place| selected.get(place));
            for row in each() {
                let label = label_of(table, self.strata, row);
                rows[label] += 1;
                weights[label] += i128::from((dataset.weight_of(row) * self.weight_scale) as i64);
            }
            let validation_rows =
                if table.marks.is_empty() { 0 } else { each().filter(|&row| table.marks[row]).count() };
            let targets = || each().map(|row| dataset.target[row]);
            RowCounts {
                rows,
                weights,
                validation_rows,
                target: Extent::of(targets()),
                zero_targets: targets().filter(|&own| own == 0.0).count(),
            }
        }))
    }
}

/// Asks for the rows of each group that has any, by label.
#[derive(Serialize, Deserialize)]
pub struct CountGroups<'a> {
    pub selection: Cow<'a, Selection>,
    pub strata: usize,
}

#[derive(Clone, Copy, Serialize, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupCount {
    pub group: u32,
    pub label: u32,
    pub rows: usize,
}

impl Request for CountGroups<'_> {
    type Answer = Unordered<GroupCount>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        let (table, mut counts) = (&*shard.table()?, foldhash::HashMap::default());
        for (row, &group) in table.dataset.group.iter().flatten().enumerate() {
            if self.selection.has(table, row) {
                *counts.entry((group, label_of(table, self.strata, row) as u32)).or_default() += 1;
            }
        }
        Ok(Unordered(counts.into_iter().map(|((group, label), rows)| GroupCount { group, label, rows }).collect()))
    }
}

/// A step in finding quantiles of the rows' keys. Each stratum is a set.
#[derive(Serialize, Deserialize)]
pub struct ProbeKeys<'a> {
    pub selection: Cow<'a, Selection>,
    pub strata: usize,
    pub shuffle: RowShuffle,
    pub probes: Cow<'a, [Probe]>,
}

impl Request for ProbeKeys<'_> {
    type Answer = Vec<Unordered<Span>>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        let table = &*shard.table()?;
        let (rows, picked) = (table.dataset.len(), self.selection.rows(table));
        let selected = Rows::of(&picked, rows);
        let parts = tasks::map(tasks::ranges(selected.len(), 1 << 16), rows, |places| {
            let mut keys = vec![Vec::new(); self.strata];
            let each = places.map(|place| selected.get(place));
            each.for_each(|row| keys[label_of(table, self.strata, row)].push(self.shuffle.key(table, row)));
            keys
        });
        let of_stratum = |probes: &[Probe]| {
            let keys: Vec<_> = parts.iter().map(|keys| Stretch { keys: &keys[probes[0].set], weights: &[1] }).collect();
            probes.iter().map(|probe| shard.check_cancelled().map(|()| probe.spans_among(&keys))).collect::<Vec<_>>()
        };
        tasks::map(self.probes.chunk_by(|a, b| a.set == b.set), rows, of_stratum).into_iter().flatten().collect()
    }
}

/// Asks which of so many buckets the rows' combinations of bins fall in. Their number tells how many there are.
#[derive(Serialize, Deserialize)]
pub struct HashCombinations<'a> {
    pub columns: Cow<'a, [usize]>,
    pub buckets: usize,
}

impl Request for HashCombinations<'_> {
    type Answer = Vec<bool>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        shard.check_cancelled()?;
        let (table, mut buckets) = (&*shard.table()?, vec![false; self.buckets]);
        for row in 0..table.dataset.len() {
            buckets[(((combination(table, &self.columns, row) >> 32) * self.buckets as u64) >> 32) as usize] = true;
        }
        Ok(buckets)
    }
}
