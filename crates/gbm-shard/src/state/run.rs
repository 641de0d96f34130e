//! The state of one run of boosting: its sets of rows, their raw scores, and the gradients of the training rows.

use std::sync::{Arc, Mutex, OnceLock};

use gbm_base::memory::Reservation;
use gbm_model::model::ObjectiveKind;
use gbm_tree::binning::BinnedColumn;
use gbm_tree::loss::gradients::Gradients;
use gbm_tree::tree::{HistogramBuilder, Partition};
use serde::{Deserialize, Serialize};

use crate::state::per_set::PerSet;
use crate::state::row_set::RowSet;
use crate::state::table::Table;

/// Identifies a run. Training chooses the number, and it is the same in every shard.
pub type RunId = u32;

/// In place of an output's index, this stands for the projection of all the outputs' gradients.
pub const PROJECTION: usize = usize::MAX;

/// Identifies a tree that is growing. Trees that grow at the same time have different slots and different outputs.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct TreeId {
    pub run: RunId,
    /// The index of the working memory that the tree uses, below the run's number of tree slots.
    pub tree_slot: usize,
    /// The output whose gradients the tree fits. See [`PROJECTION`] for a tree with vector leaves.
    pub output: usize,
}

pub(crate) struct Run<'a> {
    /// A set that the run does not use has no rows.
    pub sets: PerSet<RowSet<'a>>,
    pub outputs: Vec<Mutex<OutputState>>,
    /// The gradients and the ranks that a tree with vector leaves is grown on. It has no scores.
    pub projection: Mutex<OutputState>,
    /// One slot for each tree that may grow at the same time.
    pub tree_slots: Vec<Mutex<TreeSlot>>,
    /// The columns that trees split on. They are gathered once, before the first tree.
    pub columns: OnceLock<RunColumns>,
    pub reservation: Mutex<Reservation<'a>>,
    pub objective_kind: ObjectiveKind,
    /// The number of [cells](gbm_tree::loss::cox::assign_cells), for the Cox loss.
    pub n_cox_cells: usize,
    /// This field comes last, so that it is dropped after the fields that share the table's parts.
    pub table: Arc<Table<'a>>,
}

impl Run<'_> {
    /// Returns the state of an output, or of the [`PROJECTION`].
    pub fn output(&self, index: usize) -> &Mutex<OutputState> {
        if index == PROJECTION { &self.projection } else { &self.outputs[index] }
    }
}

/// The raw scores and gradients of one output, such as one label of a multiclass model.
#[derive(Default)]
pub(crate) struct OutputState {
    /// The predictions before the link function, one for each row.
    pub scores: PerSet<Vec<f64>>,
    /// The raw scores after the round with the lowest validation loss. A list is empty until it has been saved.
    pub best_scores: PerSet<Vec<f64>>,
    /// The gradients and hessians of the training rows.
    pub gradients: Gradients,
    /// For each column, the rank of each row's category. A list is empty if the column has not been ranked.
    pub ranks: PerSet<Vec<Vec<u8>>>,
}

/// The working memory of one growing tree: which rows are in each of its leaves.
pub(crate) struct TreeSlot {
    /// The training partition holds only the rows that the tree is fitted to.
    pub partitions: PerSet<Partition>,
    /// The training rows that `row_sample` left out of the tree.
    pub out_of_bag: Option<Partition>,
    /// Each row's leaf, in a tree of the sampled learner.
    pub row_leaves: PerSet<Vec<u8>>,
}

impl TreeSlot {
    /// Returns a slot that has all the training rows in leaf 0.
    pub fn new(row_counts: PerSet<usize>) -> Self {
        let mut partitions = row_counts.map(Partition::new);
        partitions.train.reset();
        Self { partitions, out_of_bag: None, row_leaves: PerSet::default() }
    }
}

pub(crate) struct RunColumns {
    /// The bins of each set's rows: the table's columns, then the target encodings, the text columns and the pairs.
    pub sets: PerSet<Vec<Arc<BinnedColumn>>>,
    /// Builds histograms of the training rows, if the run needs any.
    pub histogram_builder: Option<HistogramBuilder>,
}
