//! Requests for losses whose leaf values come from a quantile of the residuals or a line search, not a Newton step.
//!
//! They read the rows that a tree is fitted to. A *part* is a leaf of the partition of those rows, and each leaf of the
//! tree consists of one or more parts.

use std::borrow::Cow;
use std::ops::Range;

use gbm_base::Result;
use gbm_base::data::{RowMetadata, rows_by_key};
use gbm_base::numeric::math::to_sort_key;
use gbm_base::numeric::quantile::{KeySlice, Probe, Span};
use gbm_base::numeric::{ExactSum, Merge, UnorderedList, tasks};
use gbm_base::threads::lock;
use gbm_tree::loss::{BLOCK_ROWS, TargetAndScore};
use gbm_tree::tree::Partition;
use serde::{Deserialize, Serialize};

use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::per_set::Role;
use crate::state::run::{RunId, TreeId};

/// One step of the [search for quantiles](gbm_base::numeric::quantile) of each leaf's residuals, `target - score`.
#[derive(Serialize, Deserialize)]
pub struct ProbeResiduals<'a> {
    pub tree: TreeId,
    /// The tree's leaf that each part belongs to.
    pub part_to_leaf: Cow<'a, [u32]>,
    /// Whether to use the absolute values of the residuals.
    pub absolute: bool,
    /// Each weight is multiplied by this and truncated to an integer. No row may exceed 2^31, so that any sum fits.
    pub weight_scale: f64,
    /// The `set` of each probe is a leaf of the tree.
    pub probes: Cow<'a, [Probe]>,
}

/// The residuals of one block of rows, listed part after part.
struct BlockResiduals {
    /// The residuals, as integers that sort in the same order.
    keys: Vec<u64>,
    /// The integer weight of each residual. It is empty if the rows have no weights.
    weights: Vec<u64>,
    /// The residuals of a part lie at `part_starts[part]..part_starts[part + 1]`.
    part_starts: Vec<usize>,
}

impl ProbeResiduals<'_> {
    fn integer_weight(&self, weight: f64) -> u64 {
        ((weight * self.weight_scale) as i64).max(1) as u64
    }

    fn block_residuals(
        &self,
        partition: &Partition,
        block: usize,
        metadata: &RowMetadata,
        scores: &[f64],
    ) -> BlockResiduals {
        let rows = partition.block_rows(block);
        let residual_key = |(target, score): (&f64, &f64)| {
            // Adding zero turns -0.0 into 0.0.
            let residual = target - score + 0.0;
            to_sort_key(if self.absolute { residual.abs() } else { residual })
        };
        // The residuals are computed in row order, which reads memory sequentially, and only then grouped by part.
        let row_keys: Vec<u64> =
            metadata.target[rows.clone()].iter().zip(&scores[rows.clone()]).map(residual_key).collect();
        let (mut keys, mut weights, mut part_starts) = (Vec::with_capacity(row_keys.len()), Vec::new(), vec![0]);
        for part in 0..self.part_to_leaf.len() {
            let (_, offsets) = partition.rows_in_block(block, part);
            let offsets = offsets.iter().map(|&offset| usize::from(offset));
            keys.extend(offsets.clone().map(|offset| row_keys[offset]));
            if let Some(row_weights) = &metadata.weight {
                weights.extend(offsets.map(|offset| self.integer_weight(row_weights[rows.start + offset])));
            }
            part_starts.push(keys.len());
        }
        BlockResiduals { keys, weights, part_starts }
    }
}

impl Request for ProbeResiduals<'_> {
    type Answer = Vec<UnorderedList<Span>>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        const OPERATIONS_PER_ROW: usize = 4;
        shard.with_tree(self.tree, |run, slot, output| {
            let (metadata, partition, scores) =
                (&run.sets.train.metadata, &slot.partitions.train, &output.scores.train);
            let operations = OPERATIONS_PER_ROW * metadata.len();
            let (parts_by_leaf, leaf_starts) = rows_by_key(&self.part_to_leaf, self.part_to_leaf.len());
            let blocks = tasks::map(0..partition.block_count(), operations, |block| {
                self.block_residuals(partition, block, metadata, scores)
            });
            let unit_weight = [self.integer_weight(1.0)];
            Ok(tasks::map(&*self.probes, operations, |probe| {
                let mut stretches = Vec::new();
                for &part in &parts_by_leaf[leaf_starts[probe.set]..leaf_starts[probe.set + 1]] {
                    stretches.extend(blocks.iter().map(|block| {
                        let range = block.part_starts[part as usize]..block.part_starts[part as usize + 1];
                        let weights =
                            if block.weights.is_empty() { &unit_weight } else { &block.weights[range.clone()] };
                        KeySlice { keys: &block.keys[range], weights }
                    }));
                }
                probe.answer(&stretches)
            }))
        })
    }
}

/// The maximum number of [moments](gbm_tree::loss::Objective::write_moments) that an objective defines.
const N_MOMENTS: usize = 3;
/// The moment in which a formula's objective puts the loss itself.
const LOSS_MOMENT: usize = 2;

/// Asks for the weighted sums of the objective's moments in each part, with a trial step added to the raw scores.
#[derive(Serialize, Deserialize)]
pub struct SumMoments {
    pub tree: TreeId,
    /// The step for each part. A part with no step is skipped, and its sums are zero.
    pub steps: Vec<Option<f64>>,
}

impl Request for SumMoments {
    type Answer = Vec<[ExactSum; N_MOMENTS]>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        const OPERATIONS_PER_ROW: usize = 8;
        shard.with_tree(self.tree, |run, slot, output| {
            let (partition, scores) = (&slot.partitions.train, &output.scores.train);
            let (metadata, objective) = (&run.sets.train.metadata, run.sets.train.objective());
            let sum_blocks = |blocks: Range<usize>| {
                let mut sums: Self::Answer = vec![Default::default(); self.steps.len()];
                let (mut targets, mut trial_scores) = ([0.0; BLOCK_ROWS], [0.0; BLOCK_ROWS]);
                let mut moments = [[0.0; BLOCK_ROWS]; N_MOMENTS];
                for block in blocks {
                    for (part, step) in self.steps.iter().enumerate() {
                        let Some(step) = step else { continue };
                        let (first_row, offsets) = partition.rows_in_block(block, part);
                        for offsets in offsets.chunks(BLOCK_ROWS) {
                            let rows = || offsets.iter().map(|&offset| first_row + usize::from(offset));
                            for (row, (target, score)) in rows().zip(targets.iter_mut().zip(&mut trial_scores)) {
                                (*target, *score) = (metadata.target[row], scores[row] + step);
                            }
                            let n_rows = offsets.len();
                            for &moment in
                                objective.write_moments(&targets[..n_rows], &trial_scores[..n_rows], &mut moments)
                            {
                                let sum = &mut sums[part][moment];
                                rows()
                                    .zip(&moments[moment])
                                    .for_each(|(row, term)| sum.add(metadata.weight_of(row) * term));
                            }
                        }
                    }
                }
                sums
            };
            let blocks_per_thread = partition.block_count().div_ceil(tasks::available_threads()).max(1);
            let ranges = tasks::ranges(partition.block_count(), blocks_per_thread);
            let sums_by_thread = tasks::map(ranges, OPERATIONS_PER_ROW * metadata.len(), sum_blocks);
            Ok(Merge::merge_all(sums_by_thread).unwrap_or_default())
        })
    }
}

/// Asks for a row of one set on which a formula's loss is not finite, to show in an error message.
///
/// Each shard that has such rows answers with the smallest, by target and then by score, so row order does not matter.
#[derive(Serialize, Deserialize)]
pub struct FindNonFiniteLoss {
    pub run: RunId,
    pub role: Role,
    /// The amount to add to every raw score first.
    pub step: f64,
}

impl Request for FindNonFiniteLoss {
    type Answer = UnorderedList<TargetAndScore>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        let run = shard.run(self.run)?;
        let (set, scores) = (&run.sets[self.role], &lock(&run.outputs[0]).scores[self.role]);
        let mut moments = [[0.0; BLOCK_ROWS]; N_MOMENTS];
        let mut smallest = None;
        for (targets, scores) in set.metadata.target[..scores.len()].chunks(BLOCK_ROWS).zip(scores.chunks(BLOCK_ROWS)) {
            let scores: Vec<f64> = scores.iter().map(|score| score + self.step).collect();
            set.objective().write_moments(targets, &scores, &mut moments);
            let non_finite = (0..targets.len())
                .filter(|&row| !moments[LOSS_MOMENT][row].is_finite())
                .map(|row| TargetAndScore { target: targets[row], score: scores[row] });
            smallest = non_finite.chain(smallest).min_by_key(TargetAndScore::sort_key);
        }
        Ok(UnorderedList(Vec::from_iter(smallest)))
    }
}
