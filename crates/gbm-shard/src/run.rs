//! One run of boosting, as a shard holds it: the scores of some sets of rows, and the gradients of those that it fits.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock, RwLockReadGuard};

use gbm_base::Result;
use gbm_base::data::{Dataset, Rows};
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::numeric::{ExactSum, tasks};
use gbm_base::threads::lock;
use gbm_model::metric::Predicted;
use gbm_model::model::ObjectiveKind;
use gbm_tree::loss;
use gbm_tree::loss::cox::Cox;
use gbm_tree::loss::gradients::{GradientStats, Gradients, Pass};
use gbm_tree::loss::{Gain, Objective, Rounding, cox};
use serde::{Deserialize, Serialize};

use crate::columns::Columns;
use crate::selection::Selection;
use crate::table::Table;
use crate::tree::Lane;
use crate::{LocalShard, Request, out_of_turn};

pub type RunId = u32;

/// What a set of rows is to a run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Role {
    /// Trees are fitted to them.
    Train,
    /// They are measured after each round.
    Validation,
    /// They are predicted at the end.
    Decision,
}

pub struct Run<'a> {
    /// One for each role, in its order. A role that has no part in the run has no rows.
    pub sets: [RowSet<'a>; 3],
    pub outputs: Vec<Mutex<Output>>,
    /// One for each tree that may grow at once.
    pub lanes: Vec<Mutex<Lane>>,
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
    objective: RwLock<Box<dyn Objective + 'a>>,
}

#[derive(Default)]
pub struct Output {
    /// For each set, the score of each row.
    pub scores: [Vec<f64>; 3],
    /// The same at the best round.
    pub kept: [Vec<f64>; 3],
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

    fn prepare(&self, scores: &[&[f64]]) {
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
    fn loss_totals(&self) -> [ExactSum; 2] {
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
            [constants.collect(), weights]
        })
    }
}

/// Its answer is each set's [constant loss and weight](RowSet::loss_totals).
#[derive(Serialize, Deserialize)]
pub struct StartRun<'a> {
    pub run: RunId,
    pub objective: Cow<'a, ObjectiveKind>,
    pub outputs: usize,
    pub gain: Gain,
    /// For each role.
    pub selections: [Option<Cow<'a, Selection>>; 3],
    /// The factor on the weight of each label, or empty. It is a way to train, so test rows go without.
    pub class_weights: Cow<'a, [f64]>,
    pub lanes: usize,
    /// For Cox's loss, the time at which each slot begins.
    pub slots: Cow<'a, [f64]>,
}

type Picked = [Option<Vec<u32>>; 3];

impl StartRun<'_> {
    /// The table, where each set's rows are in it, and how many they are.
    /// Training rows that lie first need no copy, so they are moved there if no other run is using the table.
    fn select<'a>(&self, shard: &LocalShard<'a>) -> Result<(Arc<Table<'a>>, Picked, [usize; 3])> {
        let rows_of = |role: usize, table: &Table| match &self.selections[role] {
            Some(selection) => selection.rows(table),
            None => Some(Vec::new()),
        };
        let mut table = shard.table()?;
        let mut train = rows_of(0, &table);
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
        let [validation, test] = [1, 2].map(|role| rows_of(role, &table));
        let counts = [&validation, &test].map(|picked| Rows::of(picked, table.dataset.len()).len());
        Ok((table, [train, validation, test], [count, counts[0], counts[1]]))
    }
}

impl Request for StartRun<'_> {
    type Answer = [[ExactSum; 2]; 3];

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        let (shared, picked, counts) = self.select(shard)?;
        let table = &*shared;
        let copied = |role: usize| match picked[role].is_some() || !self.class_weights.is_empty() {
            true => table.dataset.row_bytes() + 12,
            false => 0,
        };
        let ranked = if *self.objective == ObjectiveKind::LambdaRank { 48 } else { 0 };
        let is_cox = *self.objective == ObjectiveKind::Cox;
        let mut reservation = Reservation::of(
            shard.monitor,
            (0..3).map(|role| counts[role] * (copied(role) + ranked + 2 * usize::from(is_cox))).sum(),
            Purpose::Rows,
        )?;
        let scores = (counts[0] + 2 * (counts[1] + counts[2])) * (8 * self.outputs + 4 * self.lanes);
        reservation.grow(scores, Purpose::Scores(self.outputs))?;

        let [train, validation, test] = picked;
        let sets =
            [(Role::Train, train), (Role::Validation, validation), (Role::Decision, test)].map(|(role, picked)| {
                let mut dataset =
                    picked.as_ref().map_or_else(|| table.dataset.clone(), |rows| table.dataset.take(rows).into());
                if role != Role::Decision && !self.class_weights.is_empty() {
                    let weight = |row| dataset.weight_of(row) * self.class_weights[dataset.target[row] as usize];
                    Arc::make_mut(&mut dataset).weight = Some(tasks::collect(dataset.len(), weight));
                }
                let objective = RwLock::new(loss::objective(&self.objective, self.outputs, shard.loss, self.gain));
                let rows = counts[role as usize];
                let cells = if is_cox { cox::cells(&self.slots, &dataset.target[..rows]) } else { Vec::new() };
                RowSet { rows, picked, dataset, cells, objective }
            });
        let scores = |output| sets.each_ref().map(|set| set.first_scores(table, output, self.outputs));
        let outputs: Vec<_> =
            (0..self.outputs).map(|output| Output { scores: scores(output), ..Output::default() }).collect();
        let totals = [0, 1, 2].map(|role| {
            sets[role].prepare(&outputs.iter().map(|output| &output.scores[role][..]).collect::<Vec<_>>());
            sets[role].loss_totals()
        });
        let run = Run {
            sets,
            outputs: outputs.into_iter().map(Mutex::new).collect(),
            lanes: (0..self.lanes).map(|_| Mutex::new(Lane::new(counts))).collect(),
            columns: OnceLock::new(),
            reservation: Mutex::new(reservation),
            kind: self.objective.clone().into_owned(),
            cells: 2 * (self.slots.len() + 1),
            table: shared,
        };
        lock(&shard.runs).insert(self.run, Arc::new(run));
        Ok(totals)
    }
}

/// Adds a constant to all the scores of each output.
#[derive(Serialize, Deserialize)]
pub struct AddBase<'a> {
    pub run: RunId,
    pub base: Cow<'a, [f64]>,
}

impl Request for AddBase<'_> {
    type Answer = ();

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        for (output, &base) in shard.run(self.run)?.outputs.iter().zip(&*self.base) {
            lock(output).scores.iter_mut().for_each(|scores| tasks::update(scores, |_, score| *score += base));
        }
        Ok(())
    }
}

/// Evaluates the loss on one set of rows, and the gradients of those that are fitted.
#[derive(Serialize, Deserialize)]
pub struct Evaluate<'a> {
    pub run: RunId,
    pub role: Role,
    pub rounding: Cow<'a, Rounding>,
    /// For Cox's loss, those of each cell. Otherwise empty.
    pub hazards: Cow<'a, [f64]>,
}

impl Request for Evaluate<'_> {
    type Answer = Vec<GradientStats>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        let (run, role) = (shard.run(self.run)?, self.role as usize);
        let (set, mut outputs) = (&run.sets[role], run.outputs.iter().map(lock).collect::<Vec<_>>());
        let (scores, gradients): (Vec<_>, Vec<_>) = outputs
            .iter_mut()
            .map(|output| &mut **output)
            .map(|output| (&output.scores[role][..], &mut output.gradients))
            .unzip();
        set.prepare(&scores);
        let (own, cox) = (set.objective(), Cox { cells: &set.cells, hazards: &self.hazards });
        let objective: &dyn Objective = if self.hazards.is_empty() { &**own } else { &cox };
        let pass = Pass { objective, dataset: &set.dataset, scores: &scores, rounding: &self.rounding };
        if let bytes @ 1.. = pass.added_bytes(&gradients) {
            lock(&run.reservation).grow(bytes, Purpose::Scores(scores.len()))?;
        }
        Ok(pass.run(gradients))
    }
}

/// Remembers the scores of the rows that are not fitted.
#[derive(Serialize, Deserialize)]
pub struct KeepScores {
    pub run: RunId,
    /// Whether to remember those of the training rows too.
    pub train: bool,
}

impl Request for KeepScores {
    type Answer = ();

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        let run = shard.run(self.run)?;
        for output in &run.outputs {
            let Output { scores, kept, .. } = &mut *lock(output);
            if self.train && kept[0].is_empty() {
                lock(&run.reservation).grow(8 * scores[0].len(), Purpose::Scores(run.outputs.len()))?;
            }
            for (kept, scores) in kept.iter_mut().zip(&*scores).skip(usize::from(!self.train)) {
                kept.resize(scores.len(), 0.0);
                tasks::update(kept, |row, kept| *kept = scores[row]);
            }
        }
        Ok(())
    }
}

/// Asks for the targets and predictions of rows that are not fitted.
#[derive(Serialize, Deserialize)]
pub struct Predict {
    pub run: RunId,
    pub role: Role,
    /// The predictions on each row.
    pub width: usize,
}

impl Request for Predict {
    type Answer = Predicted;

    fn answer(&self, shard: &LocalShard) -> Result<Predicted> {
        let (run, role, width) = (shard.run(self.run)?, self.role as usize, self.width);
        let (dataset, outputs) = (&run.sets[role].dataset, run.outputs.iter().map(lock).collect::<Vec<_>>());
        let scores: Vec<_> = outputs.iter().map(|output| &output.scores[role]).collect();
        scores.iter().all(|scores| scores.len() == dataset.len()).then_some(()).ok_or_else(out_of_turn)?;
        let mut predictions = vec![0.0; dataset.len() * width];
        tasks::each(predictions.chunks_mut(4096 * width).enumerate(), 8 * dataset.len(), |(index, predictions)| {
            let rows = (4096 * index..).take(predictions.len() / width);
            let own: Vec<f64> = rows.flat_map(|row| scores.iter().map(move |scores| scores[row])).collect();
            run.kind.link((&own, scores.len()), (predictions, width));
        });
        let (target, weight, group) = (dataset.target.clone(), dataset.weight.clone(), dataset.group.clone());
        Ok(Predicted { target, predictions, width, weight, group })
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
