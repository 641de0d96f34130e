//! Sets of rows, described so that each shard can find its own: a holdout, a fold, or all but those.

use std::borrow::Cow;

use gbm_base::data::Rows;
use gbm_base::numeric::quantile::{Probe, Span, Stretch};
use gbm_base::numeric::{Extent, Unordered, tasks};
use gbm_base::{Result, merge_fields};
use serde::{Deserialize, Serialize};

use crate::keys::RowShuffle;
use crate::survey::combination;
use crate::table::Table;
use crate::{LocalShard, Request};

/// Puts each row in a numbered part.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FoldAssignment {
    /// Part 1 is what the option `validation` marks.
    Marks,
    /// By the option `fold`. A NULL is in no part.
    Folds,
    /// For each label, or for all rows as one, the keys at which the parts after the first begin.
    Keys(RowShuffle, Vec<Vec<u64>>),
    /// The part of each group.
    Groups(Vec<u16>),
    /// Into so many parts, keeping together the rows that have the same bins in some columns.
    Combinations(Vec<usize>, u64),
}

impl FoldAssignment {
    #[inline]
    fn has(&self, part: i64, table: &Table, row: usize) -> bool {
        match self {
            Self::Marks => i64::from(table.marks[row]) == part,
            Self::Folds => table.folds[row] == part as f64,
            Self::Keys(deal, starts) => {
                let key = deal.key(table, row);
                starts[label_of(table, starts.len(), row)].partition_point(|&start| start <= key) as i64 == part
            }
            Self::Groups(parts) => {
                let group = table.dataset.group.as_ref().map_or(0, |group| group[row] as usize);
                parts.get(group).is_some_and(|&own| i64::from(own) == part)
            }
            Self::Combinations(columns, parts) => (combination(table, columns, row) % parts) as i64 == part,
        }
    }
}

/// Rows are counted by label if there are several `strata`, and otherwise all together.
#[inline]
fn label_of(table: &Table, strata: usize, row: usize) -> usize {
    if strata > 1 { table.dataset.target[row] as usize } else { 0 }
}

/// The rows that are in, or not in, one part of each of some divisions. By default, all rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection(Vec<(FoldAssignment, i64, bool)>);

impl Selection {
    /// Those of its rows that are in a part, and the others.
    pub fn split(&self, division: &FoldAssignment, part: i64) -> [Self; 2] {
        [true, false].map(|is_in| Self([&self.0[..], &[(division.clone(), part, is_in)]].concat()))
    }

    #[inline]
    fn has(&self, table: &Table, row: usize) -> bool {
        self.0.iter().all(|(division, part, is_in)| division.has(*part, table, row) == *is_in)
    }

    /// `None` means all the rows.
    pub fn rows(&self, table: &Table) -> Option<Vec<u32>> {
        (!self.0.is_empty()).then(|| tasks::filter(table.dataset.len(), |row| self.has(table, row)))
    }
}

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
    pub marked: usize,
    pub target: Extent,
    /// The rows whose target is 0.
    pub zeros: usize,
}

merge_fields!(RowCounts { rows, weights, marked, target, zeros });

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
            let marked = if table.marks.is_empty() { 0 } else { each().filter(|&row| table.marks[row]).count() };
            let targets = || each().map(|row| dataset.target[row]);
            RowCounts {
                rows,
                weights,
                marked,
                target: Extent::of(targets()),
                zeros: targets().filter(|&own| own == 0.0).count(),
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
pub struct KeySpans<'a> {
    pub selection: Cow<'a, Selection>,
    pub strata: usize,
    pub deal: RowShuffle,
    pub probes: Cow<'a, [Probe]>,
}

impl Request for KeySpans<'_> {
    type Answer = Vec<Unordered<Span>>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        let table = &*shard.table()?;
        let (rows, picked) = (table.dataset.len(), self.selection.rows(table));
        let selected = Rows::of(&picked, rows);
        let parts = tasks::map(tasks::ranges(selected.len(), 1 << 16), rows, |places| {
            let mut keys = vec![Vec::new(); self.strata];
            let each = places.map(|place| selected.get(place));
            each.for_each(|row| keys[label_of(table, self.strata, row)].push(self.deal.key(table, row)));
            keys
        });
        let of_stratum = |probes: &[Probe]| {
            let keys: Vec<_> = parts.iter().map(|keys| Stretch { keys: &keys[probes[0].set], weights: &[1] }).collect();
            probes.iter().map(|probe| shard.check_cancelled().map(|()| probe.spans_among(&keys))).collect::<Vec<_>>()
        };
        tasks::map(self.probes.chunk_by(|a, b| a.set == b.set), rows, of_stratum).into_iter().flatten().collect()
    }
}
