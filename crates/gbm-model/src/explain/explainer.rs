//! Computes the SHAP values of one output for blocks of rows. A row's values sum to its raw score minus the expected
//! score.

use gbm_base::Result;
use gbm_base::numeric::simd::dispatch;
use gbm_base::numeric::tasks;

use super::kernel::{LANES, Lanes, Stack};
use super::traversal::{Attribution, Traversal};
use crate::model::{Encoding, ModelData};

const TREES_PER_TASK: usize = 16;

/// The trees of one output, prepared for explaining rows.
pub struct Explainer<'a> {
    /// The expected raw score, to which a row's contributions are added.
    pub expected_score: f64,
    traversals: Vec<Traversal<'a>>,
    encodings: &'a [Encoding],
    /// The number of contributions on each row.
    n_features: usize,
    n_inputs: usize,
    /// The input of each pair whose value is to be shared, and the pair's features.
    shared_pairs: Vec<(usize, [usize; 2])>,
}

impl<'a> Explainer<'a> {
    /// The best number of rows to explain in one call. It is large enough to reuse a tree's steps while they are in the
    /// cache, and small enough for the rows to stay there too.
    pub const BLOCK_ROWS: usize = 256;

    /// Prepares the trees of `output` in the first `layers` layers.
    pub fn build(data: &'a ModelData, output: usize, layers: usize) -> Result<Self> {
        Self::with_attribution(data, output, layers, Attribution::PerFeature)
    }

    pub(super) fn with_attribution(
        data: &'a ModelData,
        output: usize,
        layers: usize,
        attribution: Attribution,
    ) -> Result<Self> {
        let trees: Vec<_> = data.trees_of_output(output).take(layers).collect();
        let traversals = tasks::map(trees.chunks(TREES_PER_TASK), usize::MAX, |trees| {
            trees.iter().map(|tree| Traversal::build(tree, data, attribution)).collect::<Vec<_>>()
        });
        let traversals = traversals.into_iter().flatten().collect::<Result<Vec<_>>>()?;
        let expected = traversals.iter().fold(data.base_scores[output], |sum, traversal| sum + traversal.mean);
        let to_pair = |(input, encoding): (usize, &Encoding)| {
            Some((input, [encoding.feature, encoding.second_feature()?].map(|feature| feature as usize)))
        };
        let (n_features, shared_pairs) = match attribution {
            Attribution::PerFeature => {
                (data.features.len(), (data.features.len()..).zip(&data.encodings).filter_map(to_pair).collect())
            }
            Attribution::PerInput => (data.n_inputs(), Vec::new()),
        };
        Ok(Self {
            expected_score: expected,
            traversals,
            encodings: &data.encodings,
            n_features,
            n_inputs: data.n_inputs(),
            shared_pairs,
        })
    }

    /// Writes the contributions of a block of rows to `out`, row by row, with one for each feature.
    /// `fill(input, values)` must write the value of one of the model's inputs on each row of the block.
    pub fn explain(&self, mut fill: impl FnMut(usize, &mut [f64]), out: &mut [f64]) {
        let Self { n_features, n_inputs, .. } = *self;
        let Some(n_rows) = out.len().checked_div(n_features) else { return };
        // A tile holds every input of `LANES` rows. Unused lanes hold NaN, which every split can route.
        let mut values = vec![Lanes([f64::NAN; LANES]); n_rows.div_ceil(LANES) * n_inputs];
        let mut sums = vec![Lanes::ZERO; n_rows.div_ceil(LANES) * n_inputs];
        let mut column = vec![0.0; n_rows];
        for input in 0..n_inputs {
            fill(input, &mut column);
            for (tile, part) in column.chunks(LANES).enumerate() {
                values[tile * n_inputs + input].0[..part.len()].copy_from_slice(part);
            }
        }
        self.add_trees(&values, &mut sums);
        for (row, out) in out.chunks_mut(n_features).enumerate() {
            let tile = &sums[row / LANES * n_inputs..];
            out.iter_mut().zip(tile).for_each(|(slot, sum)| *slot = sum.0[row % LANES]);
            for &(input, features) in &self.shared_pairs {
                features.into_iter().for_each(|feature| out[feature] += tile[input].0[row % LANES] / 2.0);
            }
        }
    }

    fn add_trees(&self, values: &[Lanes], sums: &mut [Lanes]) {
        let mut stack = Stack::default();
        dispatch(
            #[inline(always)]
            |_| {
                for traversal in &self.traversals {
                    stack.prepare(traversal);
                    for (values, sums) in values.chunks(self.n_inputs).zip(sums.chunks_mut(self.n_inputs)) {
                        stack.run(traversal, self.encodings, values, sums);
                    }
                }
            },
        );
    }
}
