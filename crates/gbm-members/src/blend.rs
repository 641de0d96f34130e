//! A weighted sum of members that read the same inputs. It is what a model stores.

use serde::{Deserialize, Serialize};

use crate::algebra::Matrix;
use crate::inputs::Inputs;
use crate::member::Member;
use crate::problem::Problem;
use crate::shapley;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blend {
    pub inputs: Inputs,
    /// Each member's share of the model, and the member.
    pub members: Vec<(f64, Member)>,
    /// Each member's scores are clamped to this range.
    score_range: [f32; 2],
    /// The raw score that a member's score of 1 stands for.
    unit: f64,
    /// A constant that is added to every raw score.
    pub intercept: f64,
    /// The inputs of some made-up rows, which explanations compare a row with.
    background: Matrix,
}

impl Blend {
    /// The number of rows that are best predicted in one call.
    pub const BLOCK_ROWS: usize = 960;

    /// Returns a blend that has no members yet. `inputs` must be those of `problem`.
    pub fn empty(problem: &Problem, inputs: Inputs, unit: f64) -> Self {
        let (score_range, background) = (problem.score_range, shapley::background(problem));
        Self { inputs, members: Vec::new(), score_range, unit, intercept: 0.0, background }
    }

    /// Returns a copy that has these members. They must have been fitted to the same problem.
    pub fn with_members(&self, members: Vec<(f64, Member)>) -> Self {
        Self { members, ..self.clone() }
    }

    /// Returns what the blend adds to the raw scores of some rows, row by row, with one for each output.
    /// `fill(feature, values)` must write a feature's value on each of the rows.
    pub fn predict(&self, n_rows: usize, fill: impl FnMut(usize, &mut [f64])) -> Vec<f64> {
        self.predict_inputs(&self.inputs.encode(n_rows, fill))
    }

    fn predict_inputs(&self, inputs: &Matrix) -> Vec<f64> {
        let ([min, max], mut sums) = (self.score_range, Vec::new());
        for (share, member) in &self.members {
            let scores = member.predict(inputs).values;
            sums.resize(scores.len(), self.intercept);
            // Unlike `clamp`, this also replaces NaN.
            let clamped = scores.into_iter().map(|score| f64::from(score.max(min).min(max)));
            sums.iter_mut().zip(clamped).for_each(|(sum, score)| *sum += share * self.unit * score);
        }
        sums
    }

    /// Estimates the Shapley values of one output. Returns the baseline, and for each row a value for each of the
    /// [features](Inputs::features). A row's values add up to its prediction minus the baseline.
    pub fn explain(&self, output: usize, n_rows: usize, fill: impl FnMut(usize, &mut [f64])) -> (f64, Vec<Vec<f64>>) {
        let predict = |inputs: &Matrix| {
            let scores = self.predict_inputs(inputs);
            scores[output..].iter().step_by(scores.len() / inputs.n_rows()).copied().collect()
        };
        let columns: Vec<_> = self.inputs.features().into_iter().map(|(_, columns)| columns).collect();
        shapley::estimate(&self.inputs.encode(n_rows, fill), &self.background, &columns, predict)
    }

    /// Returns whether a blend that was read from a model can predict this many outputs, and only finite numbers.
    pub fn is_valid(&self, n_outputs: usize) -> bool {
        let ([min, max], n_inputs) = (self.score_range.map(f64::from), self.inputs.len());
        let is_valid_member = |(share, member): &(f64, Member)| {
            (share * self.unit * (min.abs() + max.abs())).is_finite() && member.is_valid(n_inputs, n_outputs)
        };
        !self.members.is_empty()
            && self.members.iter().all(is_valid_member)
            && self.intercept.is_finite()
            && self.background.is_valid(shapley::BACKGROUND_ROWS, n_inputs)
    }
}
