//! The rows that trees are applied to and measured on, but not fitted to.

use super::scores::Scores;
use crate::Result;
use crate::binning::{BinMapper, BinnedColumn};
use crate::data::{Dataset, Source};
use crate::metric::{Metric, Scored};
use crate::model::Tree;
use crate::train::input::Prepared;
use crate::tree::{BinSplit, Partition};

pub(super) struct ValidationSet<'a> {
    prepared: &'a Prepared<'a>,
    metric: Option<Metric>,
    scores: Scores<'a>,
    table: Vec<BinnedColumn>,
    /// The feature behind each column of the table.
    sources: Vec<&'a Source<'a>>,
    partition: Partition,
}

impl<'a> ValidationSet<'a> {
    pub fn new(
        prepared: &'a Prepared<'a>,
        metric: Option<Metric>,
        dataset: &'a Dataset,
        mapper: &BinMapper,
        base: &[f64],
    ) -> Result<Self> {
        Ok(Self {
            prepared,
            metric,
            table: mapper.bin(prepared.sources(), &dataset.rows()),
            sources: mapper.columns.iter().map(|column| &prepared.sources()[column.feature]).collect(),
            partition: Partition::new(dataset.len()),
            scores: Scores::new(prepared, dataset, Some(base))?,
        })
    }

    pub fn add_tree(&mut self, tree: &Tree, splits: &[BinSplit], output: usize) {
        self.partition.reset();
        let (rows, sources) = (self.scores.dataset.rows(), &self.sources);
        self.partition.route(splits, &self.table, &|column, row| {
            let mut value = [0.0];
            sources[column].fill(&rows.slice(row..row + 1), &mut value);
            value[0]
        });
        self.partition.add(&tree.leaves, &mut self.scores.values[output]);
    }

    /// The mean loss, or the chosen metric. `None` where that is undefined.
    pub fn loss(&mut self) -> Result<Option<f64>> {
        let Some(metric) = self.metric else { return self.scores.evaluate().map(Some) };
        let (task, Scores { dataset, values, .. }) = (&self.prepared.task, &self.scores);
        let width = task.outputs.max(task.labels.len());
        let (mut predictions, mut own) = (vec![0.0; dataset.len() * width], vec![0.0; task.outputs]);
        for (row, predictions) in predictions.chunks_mut(width).enumerate() {
            own.iter_mut().zip(values).for_each(|(own, scores)| *own = scores[row]);
            task.objective.link(&own, predictions);
        }
        let (weight, group) = (dataset.weight.as_deref(), dataset.group.as_deref());
        let scored = Scored { target: &dataset.target, predictions: &predictions, width, weight, group };
        metric.of_model(&task.objective, &scored)
    }
}
