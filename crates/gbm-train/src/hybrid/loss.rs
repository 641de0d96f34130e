//! Gives the members that are not trees the model's loss, in units that do not depend on those of the target.

use gbm_base::numeric::tasks;
use gbm_members::{Loss, Matrix, ResponseKind};
use gbm_model::model::ObjectiveKind;
use gbm_shard::requests::hybrid::SampledRow;
use gbm_tree::loss::{BLOCK_ROWS, LossBlock, Objective};

pub(super) struct SampleLoss<'a> {
    objective: &'a dyn Objective,
    rows: &'a [SampledRow],
    pub response_kind: ResponseKind,
    /// The change in a raw score that a member's score of 1 stands for.
    pub score_unit: f64,
    /// The factor on the loss that makes a typical gradient 1.
    loss_factor: f64,
}

impl<'a> SampleLoss<'a> {
    /// Returns `None` if the starting scores leave nothing to learn. There must be a row.
    pub fn new(kind: &ObjectiveKind, objective: &'a dyn Objective, rows: &'a [SampledRow]) -> Option<Self> {
        let response_kind = match kind {
            _ if kind.is_classifier() || kind.has_logit_link() => ResponseKind::Probability,
            _ if kind.has_log_link() => ResponseKind::Ratio,
            _ => ResponseKind::Score,
        };
        let mean = |value: &dyn Fn(&SampledRow) -> f64| {
            let total =
                |value: &dyn Fn(&SampledRow) -> f64| rows.iter().map(|row| row.weights[0] * value(row)).sum::<f64>();
            total(value) / total(&|_| 1.0)
        };
        let score_unit = match response_kind {
            ResponseKind::Score => mean(&|row| (row.target - row.scores[0]).powi(2)).sqrt(),
            _ => 1.0,
        };
        let mut loss = Self { objective, rows, response_kind, score_unit, loss_factor: 1.0 };
        let (all_rows, mut total_size) = (Vec::from_iter(0..rows.len() as u32), 0.0);
        loss.for_each_block(&all_rows, &Matrix::zeros(rows.len(), rows[0].scores.len()), |block, _, targets| {
            total_size +=
                block.gradients.iter().flat_map(|output| &output[..targets.len()]).map(|g| g.abs()).sum::<f64>();
        });
        loss.loss_factor = rows.len() as f64 / (total_size * score_unit);
        (loss.loss_factor.is_normal() && score_unit.is_normal()).then_some(loss)
    }

    /// Returns what least squares should fit for each row and output.
    pub fn responses(&self) -> Matrix {
        let n_outputs = self.rows[0].scores.len();
        Matrix::from_fn(self.rows.len(), n_outputs, |row, output| {
            let SampledRow { target, scores, .. } = &self.rows[row];
            let response = match self.response_kind {
                ResponseKind::Score => (target - scores[output]) / self.score_unit,
                ResponseKind::Ratio => target / libm::exp(scores[output]),
                ResponseKind::Probability if n_outputs > 1 => f64::from(*target == output as f64),
                ResponseKind::Probability => *target,
            };
            response as f32
        })
    }

    /// Returns the range of scores that is plausible, given the `responses`. A score may pass their range by the
    /// fraction `reach` of it, but it may not make a target negative if none is.
    pub fn score_range(&self, responses: &Matrix, reach: f64) -> [f32; 2] {
        const MAX_LOGARITHM: f32 = 15.0;
        let widen = |[min, max]: [f32; 2], &value: &f32| [min.min(value), max.max(value)];
        let [min, max] = responses.values.iter().fold([f32::MAX, f32::MIN], widen);
        let margin = reach as f32 * (max - min);
        match self.response_kind {
            ResponseKind::Score if self.rows.iter().all(|row| row.target >= 0.0) => {
                let highest_start = self.rows.iter().flat_map(|row| &row.scores).copied().fold(0.0, f64::max);
                [(min - margin).max((-highest_start / self.score_unit) as f32), max + margin]
            }
            ResponseKind::Score => [min - margin, max + margin],
            ResponseKind::Ratio => [-MAX_LOGARITHM, libm::logf((max + margin).max(1.0))],
            ResponseKind::Probability => [-MAX_LOGARITHM, MAX_LOGARITHM],
        }
    }

    /// Evaluates the loss a block at a time. `visit` also gets the position of the block's first row, and its targets.
    fn for_each_block(&self, rows: &[u32], scores: &Matrix, mut visit: impl FnMut(&LossBlock, usize, &[f64])) {
        let mut block = LossBlock::new(scores.n_columns);
        let (mut targets, mut raw_scores) = ([0.0; BLOCK_ROWS], vec![[0.0; BLOCK_ROWS]; scores.n_columns]);
        for positions in tasks::ranges(rows.len(), BLOCK_ROWS) {
            for (index, position) in positions.clone().enumerate() {
                let row = &self.rows[rows[position] as usize];
                targets[index] = row.target;
                for ((raw_scores, start), &score) in raw_scores.iter_mut().zip(&row.scores).zip(scores.row(position)) {
                    raw_scores[index] = start + self.score_unit * f64::from(score);
                }
            }
            let by_output: Vec<&[f64]> = raw_scores.iter().map(|scores| &scores[..]).collect();
            self.objective.evaluate_block(&targets, 0..positions.len(), &by_output, &mut block);
            visit(&block, positions.start, &targets[..positions.len()]);
        }
    }
}

impl Loss for SampleLoss<'_> {
    fn evaluate(&self, rows: &[u32], scores: &Matrix) -> (Vec<f64>, Matrix) {
        let (mut losses, mut gradients) = (Vec::with_capacity(rows.len()), Matrix::zeros(rows.len(), scores.n_columns));
        self.for_each_block(rows, scores, |block, first, targets| {
            losses.extend(block.loss[..targets.len()].iter().map(|loss| self.loss_factor * loss));
            for index in 0..targets.len() {
                for (gradient, output) in gradients.row_mut(first + index).iter_mut().zip(&block.gradients) {
                    *gradient = (self.loss_factor * self.score_unit * output[index]) as f32;
                }
            }
        });
        (losses, gradients)
    }
}
