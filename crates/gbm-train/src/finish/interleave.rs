//! Makes one list of trees from those of an ensemble's members.

use gbm_model::model::{Decision, Encoding, Tree};

use crate::ensemble::{Ensemble, Member};

/// Takes the trees out of the members, with the weights and the shift in their leaves. Each member's rounds are spread
/// evenly, so that the first part of the model is the same ensemble at an earlier stage.
pub(super) fn interleave(ensemble: &mut Ensemble, outputs: usize) -> (Vec<Encoding>, Vec<Tree>) {
    let (mut encodings, mut all) = (Vec::<Encoding>::new(), Vec::new());
    let shift = ensemble.intercept / ensemble.rounds() as f64;
    for (member, Member { weight, run }) in ensemble.members.iter_mut().enumerate() {
        let places: Vec<u32> = run.encodings.drain(..).map(|own| place(&mut encodings, own)).collect();
        for (index, mut tree) in std::mem::take(&mut run.trees.all).into_iter().enumerate() {
            tree.leaves.iter_mut().for_each(|leaf| leaf.value = *weight * leaf.value + shift);
            for split in &mut tree.splits {
                split.gain = (split.gain * *weight as f32).min(f32::MAX);
                if let Decision::Derived { encoding, .. } = &mut split.test {
                    *encoding = places[*encoding as usize];
                }
            }
            let grown = |rounds: usize| rounds.saturating_sub(run.gam_rounds) as f64;
            all.push((grown(index / outputs + 1) / (grown(run.rounds) + 1.0), member, tree));
        }
    }
    all.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    (encodings, all.into_iter().map(|(_, _, tree)| tree).collect())
}

/// Members that had the same rows mostly have the same encodings.
fn place(encodings: &mut Vec<Encoding>, own: Encoding) -> u32 {
    let is_same = |known: &Encoding| {
        (known.feature, known.rule) == (own.feature, own.rule)
            && known.values.iter().map(|x| x.to_bits()).eq(own.values.iter().map(|x| x.to_bits()))
    };
    encodings.iter().position(is_same).unwrap_or_else(|| {
        encodings.push(own);
        encodings.len() - 1
    }) as u32
}
