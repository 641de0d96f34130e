//! One run of boosting, as a shard holds it: the scores of some sets of rows, and the gradients of those that it fits.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, OnceLock, RwLock};

use gbm_base::Result;
use gbm_base::data::Rows;
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::numeric::tasks;
use gbm_base::threads::lock;
use gbm_model::model::ObjectiveKind;
use gbm_tree::loss;
use gbm_tree::loss::{Gain, cox};
use serde::{Deserialize, Serialize};

use crate::error::out_of_turn;
use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::per_set::{PerSet, Role};
use crate::state::run::{LossTotals, Output, RowSet, Run, RunId, TreeSlot};
use crate::state::selection::Selection;
use crate::state::table::Table;

/// Its answer is each set's [constant loss and weight](RowSet::loss_totals).
#[derive(Serialize, Deserialize)]
pub struct StartRun<'a> {
    pub run: RunId,
    pub objective: Cow<'a, ObjectiveKind>,
    pub outputs: usize,
    pub gain: Gain,
    /// For each role.
    pub selections: PerSet<Option<Cow<'a, Selection>>>,
    /// The factor on the weight of each label, or empty. It is a way to train, so test rows go without.
    pub class_weights: Cow<'a, [f64]>,
    pub tree_slots: usize,
    /// For Cox's loss, the time at which each slot begins.
    pub time_slot_starts: Cow<'a, [f64]>,
}

type Picked = PerSet<Option<Vec<u32>>>;

impl StartRun<'_> {
    /// The table, where each set's rows are in it, and how many they are.
    /// Training rows that lie first need no copy, so they are moved there if no other run is using the table.
    fn select<'a>(&self, shard: &LocalShard<'a>) -> Result<(Arc<Table<'a>>, Picked, PerSet<usize>)> {
        let rows_of = |role: Role, table: &Table| match &self.selections[role] {
            Some(selection) => selection.rows(table),
            None => Some(Vec::new()),
        };
        let mut table = shard.table()?;
        let mut train = rows_of(Role::Train, &table);
        let count = Rows::of(&train, table.dataset.len()).len();
        // Ranking works on the whole of a dataset.
        if *self.objective != ObjectiveKind::LambdaRank {
            train.take_if(|rows| rows.last().is_some_and(|&last| last as usize + 1 == count));
            let mut slot = lock(&shard.table);
            if let Some(rows) = train.as_ref().filter(|_| Arc::strong_count(&table) == 2) {
                *slot = None;
                let is_moved = Arc::get_mut(&mut table).is_some_and(|table| table.bring_forward(rows));
                train.take_if(|_| is_moved);
                *slot = Some(table.clone());
            }
        }
        let [validation, test] = [Role::Validation, Role::Test].map(|role| rows_of(role, &table));
        let counts = [&validation, &test].map(|picked| Rows::of(picked, table.dataset.len()).len());
        Ok((table, PerSet { train, validation, test }, PerSet { train: count, validation: counts[0], test: counts[1] }))
    }
}

impl Request for StartRun<'_> {
    type Answer = PerSet<LossTotals>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        let (shared, picked, counts) = self.select(shard)?;
        let table = &*shared;
        let copied = |role: Role| match picked[role].is_some() || !self.class_weights.is_empty() {
            true => table.dataset.row_bytes() + 12,
            false => 0,
        };
        let ranked = if *self.objective == ObjectiveKind::LambdaRank { 48 } else { 0 };
        let is_cox = *self.objective == ObjectiveKind::Cox;
        let mut reservation = Reservation::of(
            shard.monitor,
            Role::ALL.into_iter().map(|role| counts[role] * (copied(role) + ranked + 2 * usize::from(is_cox))).sum(),
            Purpose::Rows,
        )?;
        let scores = (counts.train + 2 * (counts.validation + counts.test)) * (8 * self.outputs + 4 * self.tree_slots);
        reservation.grow(scores, Purpose::Scores(self.outputs))?;

        let mut picked = picked;
        let sets = PerSet::from_fn(|role| {
            let picked = picked[role].take();
            let mut dataset =
                picked.as_ref().map_or_else(|| table.dataset.clone(), |rows| table.dataset.take(rows).into());
            if role != Role::Test && !self.class_weights.is_empty() {
                let weight = |row| dataset.weight_of(row) * self.class_weights[dataset.target[row] as usize];
                Arc::make_mut(&mut dataset).weight = Some(tasks::collect(dataset.len(), weight));
            }
            let objective = RwLock::new(loss::objective(&self.objective, self.outputs, shard.loss, self.gain));
            let rows = counts[role];
            let cells = if is_cox { cox::cells(&self.time_slot_starts, &dataset.target[..rows]) } else { Vec::new() };
            RowSet { rows, picked, dataset, cells, objective }
        });
        let scores = |output| PerSet::from_fn(|role| sets[role].first_scores(table, output, self.outputs));
        let outputs: Vec<_> =
            (0..self.outputs).map(|output| Output { scores: scores(output), ..Output::default() }).collect();
        let totals = PerSet::from_fn(|role| {
            sets[role].prepare(&outputs.iter().map(|output| &output.scores[role][..]).collect::<Vec<_>>());
            sets[role].loss_totals()
        });
        let run = Run {
            sets,
            outputs: outputs.into_iter().map(Mutex::new).collect(),
            tree_slots: (0..self.tree_slots).map(|_| Mutex::new(TreeSlot::new(counts))).collect(),
            columns: OnceLock::new(),
            reservation: Mutex::new(reservation),
            kind: self.objective.clone().into_owned(),
            cells: 2 * (self.time_slot_starts.len() + 1),
            table: shared,
        };
        lock(&shard.runs).insert(self.run, Arc::new(run));
        Ok(totals)
    }
}

#[derive(Serialize, Deserialize)]
pub struct EndRun {
    pub run: RunId,
}

impl Request for EndRun {
    type Answer = ();

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        let ended = lock(&shard.runs).remove(&self.run);
        drop(ended);
        Ok(())
    }
}
/// Lets go of all that a run needs only to grow trees.
#[derive(Serialize, Deserialize)]
pub struct EndBoosting {
    pub run: RunId,
    /// Whether the training rows stay. Their latest scores are kept, unless earlier ones have been.
    pub keeps_train: bool,
}

impl Request for EndBoosting {
    type Answer = ();

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        let mut run = lock(&shard.runs).remove(&self.run).and_then(Arc::into_inner).ok_or_else(out_of_turn)?;
        (run.columns, run.tree_slots) = Default::default();
        if !self.keeps_train {
            run.sets.train = RowSet::empty();
        }
        for output in &run.outputs {
            let Output { scores: PerSet { train: latest, .. }, mut kept, .. } = std::mem::take(&mut *lock(output));
            if self.keeps_train && kept.train.is_empty() {
                kept.train = latest;
            }
            lock(output).kept = kept;
        }
        let bytes = |set: &RowSet| {
            let copied = if set.picked.is_some() { set.dataset.row_bytes() + 4 } else { 0 };
            set.rows * (copied + 8 * run.outputs.len())
        };
        run.reservation = Mutex::new(Reservation::new(shard.monitor));
        lock(&run.reservation).grow(run.sets.iter().map(bytes).sum(), Purpose::Scores(run.outputs.len()))?;
        lock(&shard.runs).insert(self.run, Arc::new(run));
        Ok(())
    }
}
