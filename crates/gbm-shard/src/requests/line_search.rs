//! The requests that find a leaf's step where Newton's will not do: by a quantile, or by a line search.

use std::borrow::Cow;

use gbm_base::Result;
use gbm_base::data::rows_by_key;
use gbm_base::numeric::math::key_of;
use gbm_base::numeric::quantile::{Probe, Span, Stretch};
use gbm_base::numeric::{ExactSum, Merge, Unordered, tasks};
use gbm_base::threads::lock;
use gbm_tree::loss::BLOCK;
use serde::{Deserialize, Serialize};

use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::per_set::{PerSet, Role};
use crate::state::run::{Output, RunId, TreeId, TreeSlot};

/// A step in finding quantiles of the fitted rows' targets less their scores. Each of the tree's leaves is a set.
#[derive(Serialize, Deserialize)]
pub struct ProbeResiduals<'a> {
    pub tree: TreeId,
    pub leaf_of_part: Cow<'a, [u32]>,
    /// Whether to take the size of each residual.
    pub absolute: bool,
    /// The units in a weight of 1. No row has more than 2^31, so that any sum fits.
    pub weight_scale: f64,
    pub probes: Cow<'a, [Probe]>,
}

impl Request for ProbeResiduals<'_> {
    type Answer = Vec<Unordered<Span>>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        shard.with_tree(
            self.tree,
            |run,
             TreeSlot { partitions: PerSet { train: in_bag, .. }, .. },
             Output { scores: PerSet { train: scores, .. }, .. }| {
                let (dataset, (parts, starts)) =
                    (&run.sets.train.dataset, rows_by_key(&self.leaf_of_part, self.leaf_of_part.len()));
                let units = |weight: f64| ((weight * self.weight_scale) as i64).max(1) as u64;
                // A block's residuals are found in the order of memory, and then listed part after part.
                let of_block = |block: usize| {
                    let rows = in_bag.block_rows(block);
                    let key = |(target, score): (&f64, &f64)| {
                        let residual = target - score + 0.0;
                        key_of(if self.absolute { residual.abs() } else { residual })
                    };
                    let own: Vec<u64> =
                        dataset.target[rows.clone()].iter().zip(&scores[rows.clone()]).map(key).collect();
                    let (mut keys, mut weights, mut ends) = (Vec::with_capacity(own.len()), Vec::new(), vec![0]);
                    for part in 0..self.leaf_of_part.len() {
                        let offsets = in_bag.part(block, part).1.iter().map(|&offset| usize::from(offset));
                        keys.extend(offsets.clone().map(|offset| own[offset]));
                        if let Some(weight) = &dataset.weight {
                            weights.extend(offsets.map(|offset| units(weight[rows.start + offset])));
                        }
                        ends.push(keys.len());
                    }
                    (keys, weights, ends)
                };
                let (blocks, unit) = (tasks::map(0..in_bag.blocks(), 4 * dataset.len(), of_block), [units(1.0)]);
                Ok(tasks::map(&*self.probes, 4 * dataset.len(), |probe| {
                    let mut stretches = Vec::new();
                    for &part in &parts[starts[probe.set]..starts[probe.set + 1]] {
                        stretches.extend(blocks.iter().map(|(keys, weights, ends)| {
                            let own = ends[part as usize]..ends[part as usize + 1];
                            Stretch {
                                keys: &keys[own.clone()],
                                weights: if weights.is_empty() { &unit } else { &weights[own] },
                            }
                        }));
                    }
                    probe.spans_among(&stretches)
                }))
            },
        )
    }
}

/// Asks for the sums of the loss's moments in each of the partition's leaves that has a step.
#[derive(Serialize, Deserialize)]
pub struct SumMoments {
    pub tree: TreeId,
    pub steps: Vec<Option<f64>>,
}

impl Request for SumMoments {
    type Answer = Vec<[ExactSum; 3]>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        shard.with_tree(
            self.tree,
            |run,
             TreeSlot { partitions: PerSet { train: in_bag, .. }, .. },
             Output { scores: PerSet { train: scores, .. }, .. }| {
                let (dataset, objective) = (&run.sets.train.dataset, run.sets.train.objective());
                let of_blocks = |blocks: std::ops::Range<usize>| {
                    let mut sums: Self::Answer = vec![Default::default(); self.steps.len()];
                    let ([mut targets, mut stepped], mut moments) = ([[0.0; BLOCK]; 2], [[0.0; BLOCK]; 3]);
                    for (block, (leaf, step)) in
                        blocks.flat_map(|block| self.steps.iter().enumerate().map(move |own| (block, own)))
                    {
                        let (Some(step), (first, rows)) = (step, in_bag.part(block, leaf)) else { continue };
                        for rows in rows.chunks(BLOCK) {
                            let each = || rows.iter().map(|&row| first + usize::from(row));
                            for (row, (target, score)) in each().zip(targets.iter_mut().zip(&mut stepped)) {
                                (*target, *score) = (dataset.target[row], scores[row] + step);
                            }
                            for &own in objective.moments(&targets[..rows.len()], &stepped[..rows.len()], &mut moments)
                            {
                                let sum = &mut sums[leaf][own];
                                each()
                                    .zip(&moments[own])
                                    .for_each(|(row, term)| sum.add(dataset.weight_of(row) * term));
                            }
                        }
                    }
                    sums
                };
                let stretches = tasks::ranges(in_bag.blocks(), in_bag.blocks().div_ceil(tasks::threads()).max(1));
                Ok(Merge::merge_all(tasks::map(stretches, 8 * dataset.len(), of_blocks)).unwrap_or_default())
            },
        )
    }
}

/// Asks for the least target and score, in each shard, at which the loss is not finite once `step` is added.
#[derive(Serialize, Deserialize)]
pub struct FindNonFiniteLoss {
    pub run: RunId,
    pub role: Role,
    pub step: f64,
}

impl Request for FindNonFiniteLoss {
    type Answer = Unordered<TargetAndScore>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        let (run, mut moments, mut least) = (shard.run(self.run)?, [[0.0; BLOCK]; 3], None);
        let (set, scores) = (&run.sets[self.role], &lock(&run.outputs[0]).scores[self.role]);
        for (targets, scores) in set.dataset.target[..scores.len()].chunks(BLOCK).zip(scores.chunks(BLOCK)) {
            let scores: Vec<f64> = scores.iter().map(|score| score + self.step).collect();
            set.objective().moments(targets, &scores, &mut moments);
            let faults = (0..targets.len()).filter(|&row| !moments[2][row].is_finite());
            least = faults.map(|row| [targets[row], scores[row]]).chain(least).min_by_key(|own| own.map(key_of));
        }
        Ok(Unordered(Vec::from_iter(least.map(|[target, score]| TargetAndScore { target, score }))))
    }
}
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct TargetAndScore {
    pub target: f64,
    pub score: f64,
}
