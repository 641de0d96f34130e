//! Sets of rows, described so that each shard can find its own: a holdout, a fold, or all but those.

use gbm_base::numeric::math::mix;
use gbm_base::numeric::tasks;
use serde::{Deserialize, Serialize};

use crate::state::shuffle::RowShuffle;
use crate::state::table::Table;

/// Puts each row in a numbered part.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FoldAssignment {
    /// Part 1 is what the option `validation` marks.
    ValidationMask,
    /// By the option `fold`. A NULL is in no part.
    FoldColumn,
    /// For each label, or for all rows as one, the keys at which the parts after the first begin.
    ByKey { shuffle: RowShuffle, fold_starts: Vec<Vec<u64>> },
    /// The part of each group.
    ByGroup(Vec<u16>),
    /// Into so many parts, keeping together the rows that have the same bins in some columns.
    ByCombination { columns: Vec<usize>, n_folds: u64 },
}

impl FoldAssignment {
    #[inline]
    fn has(&self, part: i64, table: &Table, row: usize) -> bool {
        match self {
            Self::ValidationMask => i64::from(table.marks[row]) == part,
            Self::FoldColumn => table.folds[row] == part as f64,
            Self::ByKey { shuffle, fold_starts: starts } => {
                let key = shuffle.key(table, row);
                starts[label_of(table, starts.len(), row)].partition_point(|&start| start <= key) as i64 == part
            }
            Self::ByGroup(parts) => {
                let group = table.dataset.group.as_ref().map_or(0, |group| group[row] as usize);
                parts.get(group).is_some_and(|&own| i64::from(own) == part)
            }
            Self::ByCombination { columns, n_folds: parts } => {
                (combination(table, columns, row) % parts) as i64 == part
            }
        }
    }
}

/// Rows are counted by label if there are several `strata`, and otherwise all together.
#[inline]
pub(crate) fn label_of(table: &Table, strata: usize, row: usize) -> usize {
    if strata > 1 { table.dataset.target[row] as usize } else { 0 }
}

/// The rows that are in, or not in, one part of each of some divisions. By default, all rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection(Vec<(FoldAssignment, i64, bool)>);

impl Selection {
    /// Those of its rows that are in a part, and the others.
    pub fn split(&self, division: &FoldAssignment, part: i64) -> RowSplit {
        let [held_out, train] =
            [true, false].map(|is_in| Self([&self.0[..], &[(division.clone(), part, is_in)]].concat()));
        RowSplit { held_out, train }
    }

    #[inline]
    pub(crate) fn has(&self, table: &Table, row: usize) -> bool {
        self.0.iter().all(|(division, part, is_in)| division.has(*part, table, row) == *is_in)
    }

    /// `None` means all the rows.
    pub fn rows(&self, table: &Table) -> Option<Vec<u32>> {
        (!self.0.is_empty()).then(|| tasks::filter(table.dataset.len(), |row| self.has(table, row)))
    }
}

/// A number that looks random, and is the same for rows that have the same bins in some columns.
pub(crate) fn combination(table: &Table, columns: &[usize], row: usize) -> u64 {
    columns.iter().fold(0, |hash, &column| mix(hash ^ (1 + table.columns[column].get(row) as u64)))
}

pub struct RowSplit {
    pub held_out: Selection,
    pub train: Selection,
}
