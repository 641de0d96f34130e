//! Merges the trees of all the members of a model's ensembles into one list.

use gbm_base::data::Categories;
use gbm_model::model::{Decision, Encoding, EncodingRule, Tree};

use super::fit_result::{Fit, Fits};
use crate::ensemble::Member;
use crate::input::BinnedDataset;

struct OrderedTree {
    /// How far its member's boosting had got with this tree, from 0 to 1. A GAM initialisation's trees have 0.
    progress: f64,
    tree: Tree,
}

/// Moves the encodings and the trees out of the members, and returns them as the lists of one model.
///
/// Leaf values and gains are multiplied by their member's weight, and the intercept is spread equally over the rounds.
/// Each tree is confined to the region of its fit.
/// Each member's rounds are spread evenly through the list, so the first rounds of the model approximate an earlier
/// stage of the whole ensemble.
pub(super) fn interleave(fits: &mut Fits, dataset: &BinnedDataset) -> (Vec<Encoding>, Vec<Tree>) {
    let known_ids = fits.region.id_feature().map(|feature| {
        let n_ids = dataset.mapper.features[feature].categories.as_ref().map_or(0, Categories::len);
        Encoding::by_category(feature as u32, vec![0.0; n_ids])
    });
    // The regions' splits expect that encoding to come first.
    let (mut encodings, mut trees) = (Vec::from_iter(known_ids), Vec::new());
    let tree_shares: Vec<f64> = fits.fits.iter().map(Fit::tree_share).collect();
    let n_fits = fits.fits.len();
    for (fit_index, fit) in fits.fits.iter_mut().enumerate() {
        let mut weights_by_region = vec![0.0; n_fits];
        weights_by_region[n_fits - 1] = if fit_index == 0 { fits.ordinary_share } else { 0.0 };
        weights_by_region[fit_index] = 1.0;
        weights_by_region.iter_mut().zip(&tree_shares).for_each(|(weight, share)| *weight *= share);
        let intercept_per_round = fit.ensemble.intercept / fit.ensemble.rounds() as f64;
        for Member { weight, run } in &mut fit.ensemble.members {
            let encoding_indices: Vec<u32> =
                run.encodings.drain(..).map(|encoding| find_or_add(&mut encodings, encoding)).collect();
            for (index, mut tree) in std::mem::take(&mut run.trees.list).into_iter().enumerate() {
                tree.leaves.iter_mut().for_each(|leaf| leaf.value = *weight * leaf.value + intercept_per_round);
                for split in &mut tree.splits {
                    split.gain = (split.gain * *weight as f32).min(f32::MAX);
                    if let Decision::Derived { encoding, .. } = &mut split.decision {
                        *encoding = encoding_indices[*encoding as usize];
                    }
                }
                let rounds_after_gam = (index / dataset.task.outputs + 1).saturating_sub(run.gam_rounds);
                let progress = rounds_after_gam as f64 / (run.grown_rounds() as f64 + 1.0);
                let mut tree = fits.region.confine(&weights_by_region, tree);
                if fit.plan.effort.is_some() {
                    tree.leaves.iter_mut().for_each(|leaf| leaf.value = round_to_single_precision(leaf.value));
                }
                trees.push(OrderedTree { progress, tree });
            }
        }
    }
    // The sort is stable, so the trees of one round stay together, in the order of their outputs.
    trees.sort_by(|a, b| a.progress.total_cmp(&b.progress));
    (encodings, trees.into_iter().map(|ordered| ordered.tree).collect())
}

/// Rounds a number to the digits of an `f32`, so that it is stored in four bytes. It keeps the range of an `f64`.
fn round_to_single_precision(value: f64) -> f64 {
    const DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS;
    f64::from_bits((value.to_bits() + (1 << (DROPPED_BITS - 1))) >> DROPPED_BITS << DROPPED_BITS)
}

/// Returns the index of `encoding` in `encodings`, and adds it if it is new. Members were fitted to the same rows, so
/// they share most of their encodings.
fn find_or_add(encodings: &mut Vec<Encoding>, encoding: Encoding) -> u32 {
    // A category's number can be NaN, so those are compared as bits.
    let is_same = |other: &Encoding| match (&other.rule, &encoding.rule) {
        (EncodingRule::ByCategory(a), EncodingRule::ByCategory(b)) => {
            other.feature == encoding.feature && a.iter().map(|x| x.to_bits()).eq(b.iter().map(|x| x.to_bits()))
        }
        _ => *other == encoding,
    };
    let index = encodings.iter().position(is_same).unwrap_or_else(|| {
        encodings.push(encoding);
        encodings.len() - 1
    });
    index as u32
}
