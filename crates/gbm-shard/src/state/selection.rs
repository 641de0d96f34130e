//! Describes a set of rows, such as a validation set or a fold, by rules that each shard applies to its own rows.

use gbm_base::numeric::math::mix;
use gbm_base::numeric::tasks;
use serde::{Deserialize, Serialize};

use crate::state::shuffle::RowShuffle;
use crate::state::table::Table;
use crate::state::thinning::count_in_fold;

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
    /// Fold 1 has the rows at this time or later. Fold 0 has the earlier rows, and those with no time.
    Since(f64),
    /// Fold 1 has the rows with this target, and fold 0 has the others.
    Target(f64),
    /// Each row's weight counts the rows that it stands for, and those go to the folds at random. A row can therefore
    /// be in every fold, with a part of its weight. `fractions` has the probability of each fold but the last.
    ByCount { seed: u64, fractions: Vec<f64> },
}

impl FoldAssignment {
    /// Returns how much of a row's `weight` is in `fold`.
    #[inline]
    fn weight_in_fold(&self, fold: i64, table: &Table, row: usize, weight: f64) -> f64 {
        let is_in_fold = match self {
            Self::ValidationMask => i64::from(table.validation_mask[row]) == fold,
            Self::FoldColumn => table.folds[row] == fold as f64,
            Self::ByKey { shuffle, fold_starts } => {
                let key = shuffle.key(table, row);
                let starts = &fold_starts[table.stratum(fold_starts.len(), row)];
                starts.partition_point(|&start| start <= key) as i64 == fold
            }
            Self::ByGroup(group_folds) => {
                group_folds.get(table.groups()[row] as usize).is_some_and(|&group_fold| i64::from(group_fold) == fold)
            }
            Self::Since(time) => i64::from(table.times[row] >= *time) == fold,
            Self::Target(target) => i64::from(table.metadata.target[row] == *target) == fold,
            Self::ByCount { seed, fractions } => {
                return count_in_fold(weight, fractions, fold as usize, mix(mix(*seed) ^ table.key(row)));
            }
        };
        if is_in_fold { weight } else { 0.0 }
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
#[derive(Clone)]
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

    /// Returns the part of a row's weight that is selected. It is 0 if the row is not selected.
    #[inline]
    pub(crate) fn weight_of(&self, table: &Table, row: usize) -> f64 {
        self.conditions.iter().fold(
            table.metadata.weight_of(row),
            |weight, Condition { assignment, fold, is_inside }| {
                let inside = assignment.weight_in_fold(*fold, table, row, weight);
                if *is_inside { inside } else { weight - inside }
            },
        )
    }

    #[inline]
    pub(crate) fn contains(&self, table: &Table, row: usize) -> bool {
        self.weight_of(table, row) > 0.0
    }

    /// Whether a selected row may have only a part of its weight.
    pub(crate) fn divides_weights(&self) -> bool {
        self.conditions.iter().any(|condition| matches!(condition.assignment, FoldAssignment::ByCount { .. }))
    }

    /// Returns the positions of the selected rows in ascending order, or `None` if there is no condition.
    pub(crate) fn row_indices(&self, table: &Table) -> Option<Vec<u32>> {
        (!self.conditions.is_empty()).then(|| tasks::filter(table.metadata.len(), |row| self.contains(table, row)))
    }
}
