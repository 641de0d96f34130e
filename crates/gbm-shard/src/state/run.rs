//! The state of one run of boosting.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock, RwLockReadGuard};

use gbm_base::data::{Dataset, Rows, take};
use gbm_base::memory::Reservation;
use gbm_base::merge_fields;
use gbm_base::numeric::{ExactSum, tasks};
use gbm_model::model::ObjectiveKind;
use gbm_tree::binning::BinnedColumn;
use gbm_tree::binning::encode::FOLDS;
use gbm_tree::loss;
use gbm_tree::loss::gradients::Gradients;
use gbm_tree::loss::{Gain, Objective};
use gbm_tree::tree::{HistogramBuilder, Partition};
use serde::{Deserialize, Serialize};

use crate::state::per_set::PerSet;
use crate::state::shuffle::RowShuffle;
use crate::state::table::Table;

pub type RunId = u32;

pub struct Run<'a> {
    /// One for each role, in its order. A role that has no part in the run has no rows.
    pub sets: PerSet<RowSet<'a>>,
    pub outputs: Vec<Mutex<Output>>,
    /// One for each tree that may grow at once.
    pub tree_slots: Vec<Mutex<TreeSlot>>,
    pub columns: OnceLock<Columns>,
    pub reservation: Mutex<Reservation<'a>>,
    pub kind: ObjectiveKind,
    /// For Cox's loss, how many cells there are.
    pub cells: usize,
    /// It comes last, so that it is let go after all that shares its parts.
    pub table: Arc<Table<'a>>,
}

pub struct RowSet<'a> {
    pub rows: usize,
    /// Where they are in the table. `None` means that they are its first.
    pub picked: Option<Vec<u32>>,
    /// It may go on past them.
    pub dataset: Arc<Dataset>,
    /// For Cox's loss, each row's [cell](cox::cells).
    pub cells: Vec<u16>,
    pub objective: RwLock<Box<dyn Objective + 'a>>,
}

#[derive(Default)]
pub struct Output {
    /// For each set, the score of each row.
    pub scores: PerSet<Vec<f64>>,
    /// The same at the best round.
    pub kept: PerSet<Vec<f64>>,
    pub gradients: Gradients,
}

impl<'a> RowSet<'a> {
    pub fn empty() -> Self {
        let objective = RwLock::new(loss::objective(&ObjectiveKind::SquaredError, 1, None, Gain::Linear));
        Self { rows: 0, picked: Some(Vec::new()), dataset: Arc::default(), cells: Vec::new(), objective }
    }

    pub fn objective(&self) -> RwLockReadGuard<'_, Box<dyn Objective + 'a>> {
        self.objective.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn prepare(&self, scores: &[&[f64]]) {
        self.objective.write().unwrap_or_else(PoisonError::into_inner).prepare(&self.dataset, scores);
    }

    /// The scores before any new tree or constant: those of `init_model`, plus the offsets.
    pub fn first_scores(&self, table: &Table, output: usize, outputs: usize) -> Vec<f64> {
        let (dataset, rows) = (&self.dataset, Rows::of(&self.picked, self.rows));
        if table.init_scores.is_empty() {
            return dataset.offset.as_ref().map_or_else(|| vec![0.0; rows.len()], |offset| offset[..rows.len()].into());
        }
        tasks::collect(rows.len(), |row| table.init_scores[rows.get(row) * outputs + output] + dataset.offset_of(row))
    }

    /// The constant part of the total loss, and the weight that makes it a mean.
    pub(crate) fn loss_totals(&self) -> LossTotals {
        let (dataset, objective) = (&self.dataset, self.objective());
        tasks::merged(self.rows, |rows| {
            let constants =
                rows.clone().map_while(|row| Some(dataset.weight_of(row) * objective.constant(dataset.target[row])?));
            let weights = match dataset.weight.is_none()
                && rows.clone().next().is_none_or(|row| objective.share(row).is_none())
            {
                true => [rows.len() as f64].into_iter().collect(),
                false => rows.clone().map(|row| dataset.weight_of(row) * objective.share(row).unwrap_or(1.0)).collect(),
            };
            LossTotals { constant: constants.collect(), weight: weights }
        })
    }
}

/// The rows of each leaf of the tree that is growing in one place.
pub struct TreeSlot {
    /// For each set. Of the training rows, it has those that the tree is fitted to.
    pub partitions: PerSet<Partition>,
    /// With `row_sample`, the other training rows.
    pub out_of_bag: Option<Partition>,
}

impl TreeSlot {
    /// It begins with all the training rows in one leaf.
    pub fn new(rows: PerSet<usize>) -> Self {
        let mut partitions = rows.map(Partition::new);
        partitions.train.reset();
        Self { partitions, out_of_bag: None }
    }
}

/// Names a growing tree. Trees that grow at the same time have different tree_slots and different outputs.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct TreeId {
    pub run: RunId,
    pub tree_slot: usize,
    pub output: usize,
}

pub struct Columns {
    /// For each set of rows: the table's columns, and then the encoded ones.
    pub sets: PerSet<Vec<Arc<BinnedColumn>>>,
    /// Of the training rows.
    pub builder: HistogramBuilder,
}

impl RowSet<'_> {
    pub(crate) fn codes<'a>(&self, table: &'a Table, feature: usize) -> Cow<'a, [u32]> {
        let all = &table.codes[feature];
        self.picked.as_ref().map_or(all[..self.rows].into(), |rows| take(all, rows).into())
    }

    pub(crate) fn encoding_folds(&self, table: &Table, shuffle: RowShuffle) -> Vec<u8> {
        let rows = Rows::of(&self.picked, self.rows);
        tasks::collect(rows.len(), |row| (shuffle.key(table, rows.get(row)) % FOLDS as u64) as u8)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct LossTotals {
    pub constant: ExactSum,
    pub weight: ExactSum,
}
merge_fields!(LossTotals { constant, weight });
