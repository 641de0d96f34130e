//! Piecewise linear encoding (Gorishniy, Rubachev and Babenko, 2022). Each *ramp* is a column that rises from -0.5 to
//! 0.5 between two quantiles of an input.

use serde::{Deserialize, Serialize};

use crate::algebra::Matrix;
use crate::problem::Problem;

const RAMPS_PER_FEATURE: usize = 2;
/// Only the most important features get ramps.
const MAX_FEATURES: usize = 24;
/// The quantiles come from at most this many rows.
const MAX_ROWS: usize = 4_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Ramps(Vec<Ramp>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Ramp {
    input: u32,
    middle: f32,
    slope: f32,
}

impl Ramps {
    pub fn fit(problem: &Problem) -> Self {
        let ramps_of = |input: usize| {
            let mut values: Vec<f32> = problem.inputs.column(input).take(MAX_ROWS).collect();
            values.sort_unstable_by(f32::total_cmp);
            let mut knots: Vec<f32> =
                (0..=RAMPS_PER_FEATURE).map(|index| values[index * (values.len() - 1) / RAMPS_PER_FEATURE]).collect();
            knots.dedup_by(|next, previous| *next - *previous < 1e-3);
            let to_ramp = |ends: &[f32]| Ramp {
                input: input as u32,
                middle: ends[0].midpoint(ends[1]),
                slope: 1.0 / (ends[1] - ends[0]),
            };
            (knots.len() > 2).then(|| knots.windows(2).map(to_ramp).collect::<Vec<_>>())
        };
        let by_feature = problem.feature_columns.iter().filter_map(|columns| ramps_of(columns.start));
        Self(by_feature.take(MAX_FEATURES).flatten().collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Returns the inputs, followed by the ramps.
    pub fn extend(&self, inputs: &Matrix) -> Matrix {
        let n_columns = inputs.n_columns + self.len();
        let mut values = Vec::with_capacity(inputs.n_rows() * n_columns);
        for row in inputs.rows() {
            values.extend_from_slice(row);
            values.extend(
                self.0.iter().map(|ramp| ((row[ramp.input as usize] - ramp.middle) * ramp.slope).clamp(-0.5, 0.5)),
            );
        }
        Matrix { n_columns, values }
    }

    pub fn is_valid(&self, n_inputs: usize) -> bool {
        self.0.iter().all(|ramp| (ramp.input as usize) < n_inputs)
    }
}
