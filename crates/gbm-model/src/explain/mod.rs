//! Exact TreeSHAP: each feature's Shapley value on one raw score, with absent features averaged over
//! the training rows' cover.
//!
//! Let each feature be present with probability `t`. A feature's Shapley value is the integral, from
//! 0 to 1, of the derivative of the expected score by that feature's probability. A row then goes
//! left at a split with probability
//!
//! ```text
//! m(t) = r + u * a(t)        a(t) = t / (t + (1 - t) * z)
//! ```
//!
//! where `r` is the left child's share of the cover, `z` is the product of the shares at the splits
//! above on the same feature, and `u` is 0 if the row fails one of those, or else `1 - r` if it goes
//! left and `-r` if it goes right. The split adds to its feature
//!
//! ```text
//! u * integral of reach(t) * (mean_left(t) - mean_right(t)) * a'(t)
//! ```
//!
//! with `reach` the probability of arriving and `mean` the expected value below. Over a tree this is
//! a polynomial of degree below the number `d` of distinct features on a path, so `ceil(d / 2)`
//! Gauss-Legendre points integrate it exactly.

mod kernel;
mod quadrature;
mod terms;
mod tour;

use gbm_base::Result;
use gbm_base::numeric::simd::dispatch;
use gbm_base::numeric::tasks;
use kernel::{LANES, Lanes, Stack};
pub use terms::TermExplainer;
use tour::Tour;

use crate::model::{Encoding, ModelData};

/// One output's trees, arranged for explaining.
pub struct Explainer<'a> {
    /// The expected score, to which a row's contributions add.
    pub baseline: f64,
    tours: Vec<Tour<'a>>,
    encodings: &'a [Encoding],
    features: usize,
    inputs: usize,
}

impl<'a> Explainer<'a> {
    /// Enough rows to keep a tree's steps in cache while they are replayed, and few enough to stay there too.
    pub const BLOCK: usize = 256;

    /// Prepares the trees of `output` in the first `layers`.
    pub fn new(data: &'a ModelData, output: usize, layers: usize) -> Result<Self> {
        Self::of(data, output, layers, false)
    }

    /// With `by_input`, each encoding of free text or tags counts as a feature of its own.
    fn of(data: &'a ModelData, output: usize, layers: usize, by_input: bool) -> Result<Self> {
        let trees: Vec<_> = data.trees.iter().skip(output).step_by(data.outputs()).take(layers).collect();
        let tours = tasks::map(trees.chunks(16), usize::MAX, |trees| {
            trees.iter().map(|tree| Tour::new(tree, data, by_input)).collect::<Vec<_>>()
        });
        let tours = tours.into_iter().flatten().collect::<Result<Vec<_>>>()?;
        let baseline = tours.iter().fold(data.base[output], |sum, tour| sum + tour.mean);
        let features = if by_input { data.inputs() } else { data.features.len() };
        Ok(Self { baseline, tours, encodings: &data.encodings, features, inputs: data.inputs() })
    }

    /// Writes a block's contributions to `out`, row after row, one for each feature. `fill` writes an
    /// input's value on each row of the block.
    pub fn explain(&self, mut fill: impl FnMut(usize, &mut [f64]), out: &mut [f64]) {
        let Self { features, inputs, .. } = *self;
        let Some(rows) = out.len().checked_div(features) else { return };
        // A tile is `LANES` rows of every feature. Spare lanes hold a missing value, the one that every split takes.
        let mut values = vec![Lanes([f64::NAN; LANES]); rows.div_ceil(LANES) * inputs];
        let mut sums = vec![Lanes::ZERO; rows.div_ceil(LANES) * features];
        let mut column = vec![0.0; rows];
        for input in 0..inputs {
            fill(input, &mut column);
            for (tile, part) in column.chunks(LANES).enumerate() {
                values[tile * inputs + input].0[..part.len()].copy_from_slice(part);
            }
        }
        self.add_trees(&values, &mut sums);
        for (row, out) in out.chunks_mut(features).enumerate() {
            let tile = &sums[row / LANES * features..];
            out.iter_mut().zip(tile).for_each(|(slot, sum)| *slot = sum.0[row % LANES]);
        }
    }

    fn add_trees(&self, values: &[Lanes], sums: &mut [Lanes]) {
        let mut stack = Stack::default();
        dispatch(
            #[inline(always)]
            |_| {
                for tour in &self.tours {
                    stack.prepare(tour);
                    for (values, sums) in values.chunks(self.inputs).zip(sums.chunks_mut(self.features)) {
                        stack.run(tour, self.encodings, values, sums);
                    }
                }
            },
        );
    }
}

#[cfg(test)]
mod tests;
