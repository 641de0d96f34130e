//! Describes a set of rows, such as a validation set or a fold, by rules that each shard applies to its own rows.

use gbm_base::numeric::tasks;
use serde::{Deserialize, Serialize};

use crate::state::shuffle::RowShuffle;
use crate::state::table::Table;

/// A rule that puts each row in a numbered fold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FoldAssignment {
    /// Fold 1 has the rows where the option `validation` is true, and fold 0 has the others.
    ValidationMask,
    /// The option `fold` gives each row's fold. A row where it is NULL is in no fold.
    FoldColumn,
    /// Each stratum is shuffled, and cut into consecutive folds.
    ByKey {
        shuffle: RowShuffle,
        /// For each stratum, the shuffled keys at which folds 1, 2 and so on begin.
        fold_starts: Vec<Vec<u64>>,
    },
    /// The list has each group's fold, indexed by the group's code.
    ByGroup(Vec<u16>),
    /// Rows that have the same bins in `columns` share a fold, which a hash of those bins chooses.
    ByCombination { columns: Vec<usize>, n_folds: u64 },
}

impl FoldAssignment {
    #[inline]
    fn is_in_fold(&self, fold: i64, table: &Table, row: usize) -> bool {
        match self {
            Self::ValidationMask => i64::from(table.validation_mask[row]) == fold,
            Self::FoldColumn => table.folds[row] == fold as f64,
            Self::ByKey { shuffle, fold_starts } => {
                let key = shuffle.key(table, row);
                let starts = &fold_starts[table.stratum(fold_starts.len(), row)];
                starts.partition_point(|&start| start <= key) as i64 == fold
            }
            Self::ByGroup(group_folds) => {
                let group = table.metadata.group.as_ref().map_or(0, |groups| groups[row] as usize);
                group_folds.get(group).is_some_and(|&group_fold| i64::from(group_fold) == fold)
            }
            Self::ByCombination { columns, n_folds } => (table.hash_bins(columns, row) % n_folds) as i64 == fold,
        }
    }
}

/// Requires a row to be inside, or outside, one fold.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Condition {
    assignment: FoldAssignment,
    fold: i64,
    is_inside: bool,
}

/// The rows that meet a list of conditions on their folds. The default selection has every row.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    conditions: Vec<Condition>,
}

/// A selection divided in two.
pub struct RowSplit {
    pub held_out: Selection,
    pub train: Selection,
}

impl Selection {
    /// Holds out the selected rows that are in `fold`, and leaves the other selected rows for training.
    pub fn split(&self, assignment: &FoldAssignment, fold: i64) -> RowSplit {
        let narrow = |is_inside| {
            let condition = Condition { assignment: assignment.clone(), fold, is_inside };
            Self { conditions: self.conditions.iter().cloned().chain([condition]).collect() }
        };
        RowSplit { held_out: narrow(true), train: narrow(false) }
    }

    #[inline]
    pub(crate) fn contains(&self, table: &Table, row: usize) -> bool {
        self.conditions
            .iter()
            .all(|Condition { assignment, fold, is_inside }| assignment.is_in_fold(*fold, table, row) == *is_inside)
    }

    /// Returns the positions of the selected rows in ascending order, or `None` if there is no condition.
    pub(crate) fn row_indices(&self, table: &Table) -> Option<Vec<u32>> {
        (!self.conditions.is_empty()).then(|| tasks::filter(table.metadata.len(), |row| self.contains(table, row)))
    }
}
