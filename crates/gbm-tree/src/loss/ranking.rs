//! LambdaRank: a logistic loss on each pair of rows in a group, weighted by how much swapping the pair changes NDCG.
//!
//! The loss that training reports is one minus the mean NDCG.

use std::ops::Range;

use gbm_base::Result;
use gbm_base::data::{RowMetadata, rows_by_key};
use gbm_base::numeric::math::sigmoid;
use gbm_base::numeric::tasks;
use libm::{exp2, log2};
use serde::{Deserialize, Serialize};

use super::aggregates::RowAggregates;
use super::objective::{LeafStep, LossBlock, Objective};

/// A pair counts only if one of its rows ranks among this many at the top. That keeps the work linear in a group's
/// size.
const TRUNCATION_LEVEL: usize = 30;

/// The function that turns a row's relevance into its gain in the discounted cumulative gain (DCG).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RelevanceGain {
    /// `2^relevance - 1`.
    Exponential,
    /// The relevance itself. With many grades, the exponential gain would let only a group's best row count.
    Linear,
}

impl RelevanceGain {
    /// The highest relevance for which the exponential gain is suitable.
    pub const MAX_GRADE: f64 = 30.0;

    fn apply(self, relevance: f64) -> f64 {
        if self == Self::Linear { relevance } else { exp2(relevance) - 1.0 }
    }
}

pub(super) struct LambdaRank {
    gain: RelevanceGain,
    groups: Vec<Group>,
    /// Where each row of the dataset is in `groups`. Empty until the first call of `prepare`.
    row_positions: Vec<MemberPosition>,
    /// The DCG discount of each rank, `1 / log2(rank + 2)`.
    discounts: Vec<f64>,
}

#[derive(Clone, Copy, Default)]
struct MemberPosition {
    group: u32,
    member: u32,
}

/// The rows of one query.
struct Group {
    /// In descending order of gain.
    members: Vec<Member>,
    /// The best possible DCG of the first [`TRUNCATION_LEVEL`] ranks.
    ideal_top_dcg: f64,
    /// The best possible DCG of the whole group.
    ideal_dcg: f64,
    /// One minus the NDCG at the latest scores.
    loss: f64,
}

#[derive(Clone, Copy)]
struct Member {
    row: usize,
    gain: f64,
    gradient: f64,
    hessian: f64,
}

/// Returns the gradient and hessian of `ln(1 + exp(-margin))`. `margin` is the more relevant row's score minus the
/// other's.
fn pair_derivatives(margin: f64) -> (f64, f64) {
    let wrong_probability = sigmoid(-margin);
    (-wrong_probability, wrong_probability * (1.0 - wrong_probability))
}

impl LambdaRank {
    pub fn new(gain: RelevanceGain) -> Self {
        Self { gain, groups: Vec::new(), row_positions: Vec::new(), discounts: Vec::new() }
    }

    /// Sorts a dataset's rows into groups. Without a group column, all the rows form one group.
    fn group_rows(gain: RelevanceGain, metadata: &RowMetadata) -> Self {
        let keys = metadata.group.clone().unwrap_or_else(|| vec![0; metadata.len()]);
        let (rows, starts) = rows_by_key(&keys, keys.iter().max().map_or(0, |&key| key as usize + 1));
        let max_group_size = starts.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(0);
        let discounts: Vec<f64> = (0..max_group_size).map(|rank| 1.0 / log2(rank as f64 + 2.0)).collect();
        let (mut groups, mut row_positions) = (Vec::new(), vec![MemberPosition::default(); metadata.len()]);
        for ends in starts.windows(2).filter(|ends| ends[0] < ends[1]) {
            let member = |&row: &u32| Member {
                row: row as usize,
                gain: gain.apply(metadata.target[row as usize]),
                gradient: 0.0,
                hessian: 0.0,
            };
            let mut members: Vec<Member> = rows[ends[0]..ends[1]].iter().map(member).collect();
            members.sort_by(|a, b| b.gain.total_cmp(&a.gain));
            for (index, member) in members.iter().enumerate() {
                row_positions[member.row] = MemberPosition { group: groups.len() as u32, member: index as u32 };
            }
            let dcg = |ranks| {
                members.iter().zip(&discounts).take(ranks).map(|(member, discount)| member.gain * discount).sum()
            };
            groups.push(Group { ideal_top_dcg: dcg(TRUNCATION_LEVEL), ideal_dcg: dcg(usize::MAX), members, loss: 0.0 });
        }
        Self { gain, groups, row_positions, discounts }
    }
}

impl Group {
    /// Computes the group's loss, and each member's derivatives, at these scores.
    fn update(&mut self, metadata: &RowMetadata, scores: &[f64], discounts: &[f64]) {
        let members = &mut self.members;
        members.iter_mut().for_each(|member| (member.gradient, member.hessian) = (0.0, 0.0));
        if self.ideal_top_dcg == 0.0 {
            return;
        }
        // Rank by descending score. A hash of each row breaks ties, so the order of the input does not matter.
        let key = |member: &Member| (-scores[member.row], metadata.row_hash(member.row, 0));
        let mut order: Vec<_> = members.iter().enumerate().map(|(index, member)| (key(member), index)).collect();
        order.sort_unstable_by(|((a_score, a_hash), _), ((b_score, b_hash), _)| {
            a_score.total_cmp(b_score).then(a_hash.cmp(b_hash))
        });
        let order: Vec<usize> = order.into_iter().map(|(_, index)| index).collect();
        let dcg: f64 = order.iter().zip(discounts).map(|(&index, discount)| members[index].gain * discount).sum();
        self.loss = 1.0 - dcg / self.ideal_dcg;

        let all_tied = scores[members[order[0]].row] == scores[members[order[order.len() - 1]].row];
        let mut total_gradient = 0.0;
        for (i, &first) in order.iter().enumerate().take(TRUNCATION_LEVEL) {
            for (j, &second) in order.iter().enumerate().skip(i + 1) {
                let gain_difference = members[first].gain - members[second].gain;
                if gain_difference == 0.0 {
                    continue;
                }
                let (better, worse) = if gain_difference > 0.0 { (first, second) } else { (second, first) };
                let margin = scores[members[better].row] - scores[members[worse].row];
                // Pairs with nearly equal scores get more weight, because a small step can swap them.
                let nearness = if all_tied { 1.0 } else { 1.0 / (0.01 + margin.abs()) };
                let ndcg_change = gain_difference.abs() * (discounts[i] - discounts[j]) / self.ideal_top_dcg;
                let pair_weight = ndcg_change * nearness;
                let (gradient, hessian) = pair_derivatives(margin);
                members[better].gradient += pair_weight * gradient;
                members[worse].gradient -= pair_weight * gradient;
                members[better].hessian += pair_weight * hessian;
                members[worse].hessian += pair_weight * hessian;
                total_gradient -= 2.0 * pair_weight * gradient;
            }
        }
        // Normalise, so that a group's influence grows only with the logarithm of its pairs' total gradient.
        let factor = if total_gradient > 0.0 { log2(1.0 + total_gradient) / total_gradient } else { 0.0 };
        for member in members {
            (member.gradient, member.hessian) = (factor * member.gradient, factor * member.hessian);
        }
    }
}

impl Objective for LambdaRank {
    fn initial_scores(&self, _: &dyn RowAggregates) -> Result<Vec<f64>> {
        Ok(vec![0.0])
    }

    fn prepare(&mut self, metadata: &RowMetadata, scores: &[&[f64]]) {
        if self.row_positions.is_empty() {
            *self = Self::group_rows(self.gain, metadata);
        }
        tasks::for_each(self.groups.chunks_mut(16), 100 * metadata.len(), |groups| {
            groups.iter_mut().for_each(|group| group.update(metadata, scores[0], &self.discounts));
        });
    }

    /// Makes each group count once in the mean loss, whatever its size.
    fn row_fraction(&self, row: usize) -> Option<f64> {
        let group = &self.groups[self.row_positions[row].group as usize];
        Some(1.0 / group.members.len() as f64)
    }

    fn evaluate_block(&self, _: &[f64], rows: Range<usize>, _: &[&[f64]], out: &mut LossBlock) {
        for (index, position) in self.row_positions[rows].iter().enumerate() {
            let group = &self.groups[position.group as usize];
            let member = &group.members[position.member as usize];
            out.loss[index] = group.loss / group.members.len() as f64;
            (out.gradients[0][index], out.hessians[0][index]) = (member.gradient, member.hessian);
        }
    }

    fn leaf_step(&self) -> LeafStep {
        LeafStep::BoundedNewton
    }
}

#[cfg(test)]
mod tests {
    use super::pair_derivatives;

    #[test]
    fn the_ranking_pair_matches_finite_differences() {
        let loss = |margin: f64| (-margin).exp().ln_1p();
        for margin in [-4.0, -0.3, 0.0, 2.5] {
            let ((gradient, hessian), step) = (pair_derivatives(margin), 1e-4);
            assert!((gradient - (loss(margin + step) - loss(margin - step)) / (2.0 * step)).abs() < 1e-7);
            assert!(
                (hessian - (loss(margin + step) - 2.0 * loss(margin) + loss(margin - step)) / (step * step)).abs()
                    < 1e-6
            );
        }
    }
}
