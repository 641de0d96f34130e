//! Requests that start a run of boosting, shrink it once it has all its trees, and free it.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, OnceLock, RwLock};

use gbm_base::data::Rows;
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::numeric::tasks;
use gbm_base::threads::lock;
use gbm_base::{Monitor, Result};
use gbm_model::model::ObjectiveKind;
use gbm_tree::loss;
use gbm_tree::loss::{RelevanceGain, cox};
use serde::{Deserialize, Serialize};

use crate::error::out_of_order;
use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::per_set::{PerSet, Role};
use crate::state::row_set::{LossTotals, RowSet};
use crate::state::run::{OutputState, Run, RunId, TreeSlot};
use crate::state::selection::Selection;
use crate::state::table::Table;

/// The memory to reserve for each row of a set, beyond its metadata: its index in the table, and a class weight.
const COPIED_ROW_BYTES: usize = size_of::<u32>() + size_of::<f64>();
/// The working memory of the ranking objective, for each row.
const RANKING_ROW_BYTES: usize = 48;
/// The memory of one tree slot's partition, for each row.
const PARTITION_ROW_BYTES: usize = 4;

/// Starts a run, whose raw scores are those of `init_model` plus the offsets. Asks for each set's [`LossTotals`].
#[derive(Serialize, Deserialize)]
pub struct StartRun<'a> {
    pub run: RunId,
    pub objective: Cow<'a, ObjectiveKind>,
    /// The number of raw scores that each row has.
    pub outputs: usize,
    pub gain: RelevanceGain,
    /// The rows of each set. `None` means that the run does not use the set.
    pub selections: PerSet<Option<Cow<'a, Selection>>>,
    /// The factor on the weight of each label, or empty. Test rows keep their plain weights, because class weights are
    /// a way to train and not a property of the data.
    pub class_weights: Cow<'a, [f64]>,
    /// The number of trees that may grow at the same time.
    pub tree_slots: usize,
    /// For the Cox loss, the time at which each time slot begins.
    pub time_slot_starts: Cow<'a, [f64]>,
}

/// Where a set's rows are in the table. The fields are as in [`RowSet`].
#[derive(Default)]
struct SelectedRows {
    n_rows: usize,
    row_indices: Option<Vec<u32>>,
}

impl Request for StartRun<'_> {
    type Answer = PerSet<LossTotals>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        let (table, mut selected) = self.select_sets(shard)?;
        let reservation = self.reserve_memory(shard.monitor, &table, &selected)?;
        let sets = PerSet::from_fn(|role| self.build_set(shard, &table, role, std::mem::take(&mut selected[role])));
        let start_output = |output| OutputState {
            scores: PerSet::from_fn(|role| sets[role].initial_scores(&table, output, self.outputs)),
            ..OutputState::default()
        };
        let outputs: Vec<_> = (0..self.outputs).map(start_output).collect();
        let totals = PerSet::from_fn(|role| {
            let scores: Vec<_> = outputs.iter().map(|output| &output.scores[role][..]).collect();
            sets[role].prepare_objective(&scores);
            sets[role].loss_totals()
        });
        let row_counts = PerSet::from_fn(|role| sets[role].n_rows);
        let run = Run {
            sets,
            outputs: outputs.into_iter().map(Mutex::new).collect(),
            projection: Mutex::default(),
            tree_slots: (0..self.tree_slots).map(|_| Mutex::new(TreeSlot::new(row_counts))).collect(),
            columns: OnceLock::new(),
            reservation: Mutex::new(reservation),
            objective_kind: self.objective.clone().into_owned(),
            // Each time slot, and the time before the first, has a cell for censored rows and a cell for events.
            n_cox_cells: 2 * (self.time_slot_starts.len() + 1),
            table,
        };
        lock(&shard.runs).insert(self.run, Arc::new(run));
        Ok(totals)
    }
}

impl StartRun<'_> {
    /// Returns the table, and the rows of each set.
    ///
    /// Training rows that are at the front of the table need no copy, so they are moved there if no other run is using
    /// the table.
    fn select_sets<'a>(&self, shard: &LocalShard<'a>) -> Result<(Arc<Table<'a>>, PerSet<SelectedRows>)> {
        let select = |role: Role, table: &Table| {
            let row_indices = match &self.selections[role] {
                Some(selection) => selection.row_indices(table),
                None => Some(Vec::new()),
            };
            SelectedRows { n_rows: row_indices.as_ref().map_or(table.metadata.len(), Vec::len), row_indices }
        };
        let mut table = shard.table()?;
        let mut train = select(Role::Train, &table);
        // The ranking objective reads all of a set's metadata, so it cannot work on only the front of the table.
        if *self.objective != ObjectiveKind::LambdaRank {
            let is_at_front = |rows: &mut Vec<u32>| rows.last().is_some_and(|&last| last as usize + 1 == rows.len());
            train.row_indices.take_if(is_at_front);
            let mut stored_table = lock(&shard.table);
            // The shard holds one reference and this function holds another, so any more belong to other runs.
            let is_unused = Arc::strong_count(&table) == 2;
            if let Some(rows) = train.row_indices.as_ref().filter(|_| is_unused) {
                *stored_table = None;
                if Arc::get_mut(&mut table).is_some_and(|table| table.move_to_front(rows)) {
                    train.row_indices = None;
                }
                *stored_table = Some(table.clone());
            }
        }
        // The other sets are selected last, because the move changes the positions of their rows.
        let sets = PerSet { train, validation: select(Role::Validation, &table), test: select(Role::Test, &table) };
        Ok((table, sets))
    }

    /// Reserves the memory of the sets, their raw scores and their partitions.
    fn reserve_memory<'a>(
        &self,
        monitor: &'a dyn Monitor,
        table: &Table,
        sets: &PerSet<SelectedRows>,
    ) -> Result<Reservation<'a>> {
        let objective_row_bytes = match *self.objective {
            ObjectiveKind::LambdaRank => RANKING_ROW_BYTES,
            ObjectiveKind::Cox => size_of::<u16>(),
            _ => 0,
        };
        let set_bytes = |set: &SelectedRows| {
            let is_copied = set.row_indices.is_some() || !self.class_weights.is_empty();
            let copied_row_bytes = if is_copied { table.metadata.row_bytes() + COPIED_ROW_BYTES } else { 0 };
            set.n_rows * (copied_row_bytes + objective_row_bytes)
        };
        let mut reservation = Reservation::reserve(monitor, sets.iter().map(set_bytes).sum(), Purpose::Rows)?;
        // Validation and test rows count twice, because their scores at the best round are saved too.
        let scored_rows = sets.train.n_rows + 2 * (sets.validation.n_rows + sets.test.n_rows);
        let row_bytes = size_of::<f64>() * self.outputs + PARTITION_ROW_BYTES * self.tree_slots;
        reservation.grow(scored_rows * row_bytes, Purpose::Scores(self.outputs))?;
        Ok(reservation)
    }

    fn build_set<'a>(&self, shard: &LocalShard<'a>, table: &Table, role: Role, selected: SelectedRows) -> RowSet<'a> {
        let SelectedRows { n_rows, row_indices } = selected;
        let mut metadata = match &row_indices {
            Some(rows) => Arc::new(table.metadata.take(rows)),
            None => table.metadata.clone(),
        };
        if let Some(selection) = self.selections[role].as_ref().filter(|selection| selection.divides_weights()) {
            let rows = Rows::subset_or_all(&row_indices, metadata.len());
            let weights = tasks::collect(rows.len(), |index| selection.weight_of(table, rows.get(index)));
            Arc::make_mut(&mut metadata).weight = Some(weights);
        }
        if role != Role::Test && !self.class_weights.is_empty() {
            let weight_of = |row| metadata.weight_of(row) * self.class_weights[metadata.target[row] as usize];
            Arc::make_mut(&mut metadata).weight = Some(tasks::collect(metadata.len(), weight_of));
        }
        let objective = RwLock::new(loss::build_objective(&self.objective, self.outputs, shard.custom_loss, self.gain));
        let cox_cells = match *self.objective {
            ObjectiveKind::Cox => cox::assign_cells(&self.time_slot_starts, &metadata.target[..n_rows]),
            _ => Vec::new(),
        };
        RowSet { n_rows, row_indices, metadata, cox_cells, objective }
    }
}

/// Frees what a run needs only to grow trees: its columns, partitions, gradients and current scores.
/// The best scores remain, so that the run can be blended with others.
#[derive(Serialize, Deserialize)]
pub struct EndBoosting {
    pub run: RunId,
    /// Whether to keep the training rows. If no best scores were saved for them, their current scores are saved.
    pub keeps_train: bool,
}

impl Request for EndBoosting {
    type Answer = ();

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        let mut run = lock(&shard.runs).remove(&self.run).and_then(Arc::into_inner).ok_or_else(out_of_order)?;
        run.columns = OnceLock::new();
        run.tree_slots = Vec::new();
        run.projection = Mutex::default();
        if !self.keeps_train {
            run.sets.train = RowSet::empty();
        }
        for output in &run.outputs {
            let mut output = lock(output);
            let OutputState { scores, mut best_scores, .. } = std::mem::take(&mut *output);
            if self.keeps_train && best_scores.train.is_empty() {
                best_scores.train = scores.train;
            }
            output.best_scores = best_scores;
        }
        let n_outputs = run.outputs.len();
        let set_bytes = |set: &RowSet| {
            let copied_row_bytes =
                if set.row_indices.is_some() { set.metadata.row_bytes() + size_of::<u32>() } else { 0 };
            set.n_rows * (copied_row_bytes + size_of::<f64>() * n_outputs)
        };
        // The old reservation is released before the smaller one is made.
        run.reservation = Mutex::new(Reservation::new(shard.monitor));
        lock(&run.reservation).grow(run.sets.iter().map(set_bytes).sum(), Purpose::Scores(n_outputs))?;
        lock(&shard.runs).insert(self.run, Arc::new(run));
        Ok(())
    }
}

/// Frees a run.
#[derive(Serialize, Deserialize)]
pub struct EndRun {
    pub run: RunId,
}

impl Request for EndRun {
    type Answer = ();

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        // The run is dropped in a statement of its own, after the lock has been released.
        let run = lock(&shard.runs).remove(&self.run);
        drop(run);
        Ok(())
    }
}
