//! Evens out the coverage along the prediction.
//!
//! The scale follows an error's typical size, but errors have longer tails at some predictions than at others.

use gbm_model::model::{Child, Decision, IntervalShape, Leaf, Split, Tree};

use super::{Case, USUAL_COVERAGE, calibrate};

const MIN_ROWS: usize = 250;
const MAX_STRATA: usize = 10;
/// Roughly the variance of the logarithm of a stratum's margin, times its rows. A gap that chance explains is let be.
const NOISE: f64 = 4.0;
const MAX_FACTOR: f64 = 3.0;

/// Corrects the cases' scales, and gives the tree that does so for a new row. It splits on the `prediction`th feature.
pub(super) fn even_out(shape: IntervalShape, cases: &mut [Case], prediction: usize) -> Option<Tree> {
    let count = Some((cases.len() / MIN_ROWS).min(MAX_STRATA)).filter(|&count| count > 1)?;
    let margin = |cases: &[Case]| calibrate(shape, cases, 1.0).margin(USUAL_COVERAGE);
    let usual = Some(margin(cases)).filter(|margin| margin.is_normal())?;
    cases.sort_by(|a, b| a.predictions[0].total_cmp(&b.predictions[0]));
    let (size, mut rest, mut tree) =
        (cases.len().div_ceil(count), cases, Tree { splits: Vec::new(), leaves: Vec::new() });
    loop {
        let at_most = rest[size.min(rest.len()) - 1].predictions[0];
        let own;
        (own, rest) = rest.split_at_mut(rest.partition_point(|own| own.predictions[0] <= at_most));
        let (rows, factor) = (own.len() as f64, Some(margin(own) / usual).filter(|own| own.is_finite()).unwrap_or(1.0));
        let gap = libm::log(factor.clamp(1.0 / MAX_FACTOR, MAX_FACTOR));
        let value = gap * (gap * gap / (gap * gap + NOISE / rows));
        own.iter_mut().for_each(|own| own.scale *= libm::exp(value));
        tree.leaves.push(Leaf { value, cover: rows });
        if rest.is_empty() {
            let last = Child::leaf(tree.splits.len());
            tree.splits.last_mut().into_iter().for_each(|split| split.right = last);
            return Some(tree);
        }
        let (index, test) = (tree.splits.len(), Decision::Numerical(at_most));
        let (left, right) = (Child::leaf(index), Child::split(index + 1));
        tree.splits.push(Split { feature: prediction as u32, test, missing_left: true, left, right, gain: 0.0 });
    }
}
