//! The requests of a hybrid model, which read the features' values and not their bins.

use std::borrow::Cow;

use gbm_base::Result;
use gbm_base::data::Rows;
use gbm_base::numeric::{UnorderedList, tasks};
use gbm_base::threads::lock;
use gbm_members::Blend;
use gbm_model::model::Operator;
use gbm_tree::binning::{BinnedColumn, ValueSketch};
use serde::{Deserialize, Serialize};

use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::per_set::Role;
use crate::state::run::RunId;
use crate::state::selection::Selection;
use crate::state::table::Table;

/// The difference, product or ratio of two numeric features.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    pub features: [usize; 2],
    pub operator: Operator,
}

impl Pair {
    /// Writes the values of `rows`, from the one at position `start` on.
    fn fill(self, table: &Table, rows: &Rows, start: usize, out: &mut [f64]) {
        let [first, second] = self.features.map(|feature| &table.values[feature]);
        for (position, value) in (start..).zip(out) {
            *value = self.operator.apply(first[rows.get(position)], second[rows.get(position)]);
        }
    }

    pub(crate) fn bin_rows(self, table: &Table, rows: &Rows, edges: &[f64]) -> BinnedColumn {
        BinnedColumn::from_numbers(rows.len(), &|start, out| self.fill(table, rows, start, out), edges)
    }
}

/// Asks for a sketch of each pair's values on all the rows, from which its bins are chosen.
#[derive(Serialize, Deserialize)]
pub struct SketchPairs<'a> {
    pub pairs: Cow<'a, [Pair]>,
    pub max_bins: usize,
}

impl Request for SketchPairs<'_> {
    type Answer = Vec<ValueSketch>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        let table = shard.table()?;
        let rows = Rows::Range(0..table.metadata.len());
        let sketch = |pair: &Pair| {
            shard.check_cancelled()?;
            Ok(ValueSketch::scan(rows.len(), &|start, out| pair.fill(&table, &rows, start, out), self.max_bins))
        };
        tasks::map(&*self.pairs, rows.len() * self.pairs.len(), sketch).into_iter().collect()
    }
}

/// Asks for a random sample of a run's training rows.
#[derive(Serialize, Deserialize)]
pub struct SampleRows<'a> {
    pub run: RunId,
    pub features: Cow<'a, [usize]>,
    pub selections: Vec<Cow<'a, Selection>>,
    /// The probability that a row is in the sample.
    pub fraction: f64,
    pub seed: u64,
}

#[derive(Serialize, Deserialize)]
pub struct SampledRow {
    /// A random number that depends only on the row's contents.
    pub hash: u64,
    pub target: f64,
    /// The row's present raw score for each output.
    pub scores: Vec<f64>,
    /// Its value of each of the features.
    pub values: Vec<f64>,
    /// Its weight in each of the selections, without any class weight.
    pub weights: Vec<f64>,
}

impl Request for SampleRows<'_> {
    type Answer = UnorderedList<SampledRow>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        let run = shard.run(self.run)?;
        let (table, set, cutoff) = (&*run.table, &run.sets.train, (self.fraction * u64::MAX as f64) as u64);
        let hash_of = |index: usize| set.metadata.row_hash(index, self.seed);
        let indices = tasks::filter(set.n_rows, |index| hash_of(index) <= cutoff);
        let outputs: Vec<_> = run.outputs.iter().map(lock).collect();
        let sample_row = |index: usize| {
            let row = set.rows().get(index);
            SampledRow {
                hash: hash_of(index),
                target: set.metadata.target[index],
                scores: outputs.iter().map(|output| output.scores.train[index]).collect(),
                values: self.features.iter().map(|&feature| table.values[feature][row]).collect(),
                weights: self.selections.iter().map(|selection| selection.weight_of(table, row)).collect(),
            }
        };
        Ok(UnorderedList(indices.into_iter().map(|index| sample_row(index as usize)).collect()))
    }
}

/// Adds a blend's predictions to a run's raw scores of the validation and test rows.
#[derive(Serialize, Deserialize)]
pub struct AddBlend<'a> {
    pub run: RunId,
    pub blend: Cow<'a, Blend>,
    /// Whether to add them to those of the training rows too.
    pub includes_train: bool,
}

impl Request for AddBlend<'_> {
    type Answer = ();

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        /// The predictions for this many rows are held at once.
        const BATCH_ROWS: usize = 32 * Blend::BLOCK_ROWS;
        let run = shard.run(self.run)?;
        for role in Role::ALL.into_iter().filter(|&role| self.includes_train || role != Role::Train) {
            let set_rows = run.sets[role].rows();
            for batch in tasks::ranges(set_rows.len(), BATCH_ROWS) {
                shard.check_cancelled()?;
                let batch_rows = set_rows.slice(batch.clone());
                let changes = tasks::map(tasks::ranges(batch.len(), Blend::BLOCK_ROWS), usize::MAX, |block| {
                    let rows = batch_rows.slice(block);
                    self.blend.predict(rows.len(), |feature, out| {
                        let values = &run.table.values[feature];
                        out.iter_mut().enumerate().for_each(|(position, value)| *value = values[rows.get(position)]);
                    })
                });
                let changes = changes.concat();
                for (index, output) in run.outputs.iter().enumerate() {
                    let (scores, changes) = (&mut lock(output).scores[role], changes[index..].iter());
                    let pairs = scores[batch.clone()].iter_mut().zip(changes.step_by(run.outputs.len()));
                    pairs.for_each(|(score, change)| *score += change);
                }
            }
        }
        Ok(())
    }
}
