//! Merges the trees of an ensemble's members into one list.

use gbm_model::model::{Decision, Encoding, Tree};

use crate::ensemble::{Ensemble, Member};

struct OrderedTree {
    /// How far its member's boosting had got with this tree, from 0 to 1. A GAM initialisation's trees have 0.
    progress: f64,
    /// The index of its member in the ensemble.
    member: usize,
    tree: Tree,
}

/// Moves the encodings and the trees out of the members, and returns them as the lists of one model.
///
/// Leaf values and gains are multiplied by their member's weight, and the intercept is spread equally over the rounds.
/// Each member's rounds are spread evenly through the list, so the first rounds of the model approximate an earlier
/// stage of the whole ensemble.
pub(super) fn interleave(ensemble: &mut Ensemble, outputs: usize) -> (Vec<Encoding>, Vec<Tree>) {
    let (mut encodings, mut trees) = (Vec::new(), Vec::new());
    let intercept_per_round = ensemble.intercept / ensemble.rounds() as f64;
    for (member, Member { weight, run }) in ensemble.members.iter_mut().enumerate() {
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
            let rounds_after_gam = (index / outputs + 1).saturating_sub(run.gam_rounds);
            let progress = rounds_after_gam as f64 / (run.grown_rounds() as f64 + 1.0);
            trees.push(OrderedTree { progress, member, tree });
        }
    }
    // The sort is stable, so the trees of one round stay together, in the order of their outputs.
    trees.sort_by(|a, b| a.progress.total_cmp(&b.progress).then(a.member.cmp(&b.member)));
    (encodings, trees.into_iter().map(|ordered| ordered.tree).collect())
}

/// Returns the index of `encoding` in `encodings`, and adds it if it is new. Members were fitted to the same rows, so
/// they share most of their encodings.
fn find_or_add(encodings: &mut Vec<Encoding>, encoding: Encoding) -> u32 {
    // The values are compared as bits, because they can be NaN.
    let is_same = |other: &Encoding| {
        (other.feature, other.token_rule) == (encoding.feature, encoding.token_rule)
            && other.values.iter().map(|x| x.to_bits()).eq(encoding.values.iter().map(|x| x.to_bits()))
    };
    let index = encodings.iter().position(is_same).unwrap_or_else(|| {
        encodings.push(encoding);
        encodings.len() - 1
    });
    index as u32
}
