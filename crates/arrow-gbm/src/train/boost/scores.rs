//! The raw scores of a set of rows, and the loss and gradients at those scores.

use crate::data::Dataset;
use crate::loss::gradients::{Gradients, LossEvaluator};
use crate::options::declared::BASE_SCORE;
use crate::predict::{self, Frame};
use crate::train::input::Prepared;
use crate::{Result, loss};

/// Up to this many rows, leaf values are summed again from unrounded gradients, which costs little.
const MOST_ROWS_ALWAYS_PRECISE: usize = 1 << 16;

pub(super) struct Scores<'a> {
    pub dataset: &'a Dataset,
    pub evaluator: LossEvaluator<'a>,
    /// The starting score of each output.
    pub base: Vec<f64>,
    /// For each output, the score of each row.
    pub values: Vec<Vec<f64>>,
    /// One for each output. Empty for rows that are only measured.
    pub gradients: Vec<Gradients>,
}

impl<'a> Scores<'a> {
    /// The scores before any new tree: those of `init_model`, or a constant, plus the offsets.
    /// With no `base`, the constant is the option `base_score`, or else the best one for these rows.
    pub fn new(Prepared { job, task, .. }: &'a Prepared, dataset: &'a Dataset, base: Option<&[f64]>) -> Result<Self> {
        let objective = loss::objective(&task.objective, task.outputs, job.loss, task.gain, dataset);
        let base = match (base, job.init, job.settings.number(BASE_SCORE)) {
            (Some(base), ..) => base.to_vec(),
            (_, Some(init), _) => init.data.base.clone(),
            (.., Some(base)) => vec![base; task.outputs],
            _ => objective.start(),
        };
        let mut values: Vec<Vec<f64>> = match job.init {
            Some(init) => {
                let all =
                    predict::scores(&Frame::new(job.features)?.inputs(init)?, &dataset.rows(), init.data.layers());
                (0..base.len()).map(|output| all[output..].iter().copied().step_by(base.len()).collect()).collect()
            }
            None => base.iter().map(|&base| vec![base; dataset.len()]).collect(),
        };
        for scores in &mut values {
            scores.iter_mut().zip(dataset.offset.iter().flatten()).for_each(|(score, offset)| *score += offset);
        }
        Ok(Self { dataset, evaluator: LossEvaluator::new(objective, dataset), base, values, gradients: Vec::new() })
    }

    /// Makes the gradients afresh, and gives the mean loss.
    pub fn start_gradients(&mut self, high_precision: bool) -> Result<f64> {
        let rows = self.dataset.len();
        let high_precision = high_precision || rows <= MOST_ROWS_ALWAYS_PRECISE || self.dataset.weight.is_some();
        self.gradients = self.base.iter().map(|_| Gradients::new(rows, high_precision)).collect();
        self.evaluate()
    }

    /// Gives the mean loss, and brings any gradients up to date.
    pub fn evaluate(&mut self) -> Result<f64> {
        self.evaluator.evaluate(&self.values, &mut self.gradients)
    }
}
