//! LambdaRank: a logistic loss on each pair of a group's rows, weighted by what swapping them does to NDCG.
//!
//! The loss that it records is one minus the mean NDCG.

use std::ops::Range;

use gbm_base::Result;
use gbm_base::data::{Dataset, rows_by_key};
use gbm_base::numeric::math::sigmoid;
use gbm_base::numeric::tasks;
use libm::{exp2, log2};
use serde::{Deserialize, Serialize};

use super::{Objective, Step, Terms, Totals};

/// Only pairs with a row among this many at the top count, which keeps the work linear in a group's size.
const TOP: usize = 30;

/// What a row's relevance is worth at the top of a list.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Gain {
    /// `2^relevance - 1`.
    Exponential,
    /// The relevance itself, for grades so many that under the other gain only a list's best row would count.
    Linear,
}

impl Gain {
    /// The highest grade that the exponential gain suits.
    pub const MAX_GRADE: f64 = 30.0;

    fn of(self, relevance: f64) -> f64 {
        if self == Self::Linear { relevance } else { exp2(relevance) - 1.0 }
    }
}

pub(super) struct LambdaRank {
    gain: Gain,
    groups: Vec<Group>,
    /// For each row, its group and its place among that group's members.
    places: Vec<(u32, u32)>,
    discounts: Vec<f64>,
}

struct Group {
    members: Vec<Member>,
    /// The best possible discounted gain, of the top and of the whole.
    ideal: [f64; 2],
    loss: f64,
}

#[derive(Clone, Copy)]
struct Member {
    row: usize,
    gain: f64,
    gradient: f64,
    hessian: f64,
}

/// The first and second derivatives of `ln(1 + exp(-lead))`, where `lead` is the better row's score less the other's.
pub(super) fn pair(lead: f64) -> (f64, f64) {
    let wrong = sigmoid(-lead);
    (-wrong, wrong * (1.0 - wrong))
}

impl LambdaRank {
    pub fn new(gain: Gain) -> Self {
        Self { gain, groups: Vec::new(), places: Vec::new(), discounts: Vec::new() }
    }

    fn with_groups(gain: Gain, dataset: &Dataset) -> Self {
        let keys = dataset.group.clone().unwrap_or_else(|| vec![0; dataset.len()]);
        let (rows, starts) = rows_by_key(&keys, keys.iter().max().map_or(0, |&key| key as usize + 1));
        let longest = starts.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(0);
        let discounts: Vec<f64> = (0..longest).map(|place| 1.0 / log2(place as f64 + 2.0)).collect();
        let (mut groups, mut places) = (Vec::new(), vec![(0, 0); dataset.len()]);
        for ends in starts.windows(2).filter(|ends| ends[0] < ends[1]) {
            let member = |&row: &u32| Member {
                row: row as usize,
                gain: gain.of(dataset.target[row as usize]),
                gradient: 0.0,
                hessian: 0.0,
            };
            let mut members: Vec<Member> = rows[ends[0]..ends[1]].iter().map(member).collect();
            members.sort_by(|a, b| b.gain.total_cmp(&a.gain));
            for (place, member) in members.iter().enumerate() {
                places[member.row] = (groups.len() as u32, place as u32);
            }
            let ideal = |top| members.iter().zip(&discounts).take(top).map(|(m, discount)| m.gain * discount).sum();
            groups.push(Group { ideal: [ideal(TOP), ideal(usize::MAX)], members, loss: 0.0 });
        }
        Self { gain, groups, places, discounts }
    }
}

impl Group {
    fn update(&mut self, dataset: &Dataset, scores: &[f64], discounts: &[f64]) {
        let members = &mut self.members;
        members.iter_mut().for_each(|member| (member.gradient, member.hessian) = (0.0, 0.0));
        if self.ideal[0] == 0.0 {
            return;
        }
        let key = |member: &Member| (-scores[member.row], dataset.row_hash(member.row, 0));
        let mut order: Vec<_> = members.iter().enumerate().map(|(place, member)| (key(member), place)).collect();
        order.sort_unstable_by(|(a, _), (b, _)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let order: Vec<usize> = order.into_iter().map(|(_, place)| place).collect();
        let reached: f64 = order.iter().zip(discounts).map(|(&place, discount)| members[place].gain * discount).sum();
        self.loss = 1.0 - reached / self.ideal[1];

        let all_tied = scores[members[order[0]].row] == scores[members[order[order.len() - 1]].row];
        let mut total = 0.0;
        for (i, &first) in order.iter().enumerate().take(TOP) {
            for (j, &second) in order.iter().enumerate().skip(i + 1) {
                let difference = members[first].gain - members[second].gain;
                if difference == 0.0 {
                    continue;
                }
                let (better, worse) = if difference > 0.0 { (first, second) } else { (second, first) };
                let lead = scores[members[better].row] - scores[members[worse].row];
                // Pairs that are nearly level are the ones that a small step can swap.
                let nearness = if all_tied { 1.0 } else { 1.0 / (0.01 + lead.abs()) };
                let stake = difference.abs() * (discounts[i] - discounts[j]) / self.ideal[0] * nearness;
                let (gradient, hessian) = pair(lead);
                members[better].gradient += stake * gradient;
                members[worse].gradient -= stake * gradient;
                members[better].hessian += stake * hessian;
                members[worse].hessian += stake * hessian;
                total -= 2.0 * stake * gradient;
            }
        }
        // A group with many pairs counts for more, but only by the logarithm.
        let factor = if total > 0.0 { log2(1.0 + total) / total } else { 0.0 };
        members.iter_mut().for_each(|m| (m.gradient, m.hessian) = (factor * m.gradient, factor * m.hessian));
    }
}

impl Objective for LambdaRank {
    fn start(&self, _: &dyn Totals) -> Result<Vec<f64>> {
        Ok(vec![0.0])
    }

    fn prepare(&mut self, dataset: &Dataset, scores: &[&[f64]]) {
        if self.places.is_empty() {
            *self = Self::with_groups(self.gain, dataset);
        }
        tasks::each(self.groups.chunks_mut(16), 100 * dataset.len(), |groups| {
            groups.iter_mut().for_each(|group| group.update(dataset, scores[0], &self.discounts));
        });
    }

    /// Each group counts once, whatever its size.
    fn share(&self, row: usize) -> Option<f64> {
        Some(1.0 / self.groups[self.places[row].0 as usize].members.len() as f64)
    }

    fn derive(&self, _: &[f64], rows: Range<usize>, _: &[&[f64]], terms: &mut Terms) {
        for (index, &(group, place)) in self.places[rows].iter().enumerate() {
            let group = &self.groups[group as usize];
            let member = &group.members[place as usize];
            terms.loss[index] = group.loss / group.members.len() as f64;
            (terms.gradients[0][index], terms.hessians[0][index]) = (member.gradient, member.hessian);
        }
    }

    fn step(&self) -> Step {
        Step::BoundedNewton
    }
}

#[cfg(test)]
mod tests {
    use super::pair;

    #[test]
    fn the_ranking_pair_matches_finite_differences() {
        let loss = |lead: f64| (-lead).exp().ln_1p();
        for lead in [-4.0, -0.3, 0.0, 2.5] {
            let ((gradient, hessian), step) = (pair(lead), 1e-4);
            assert!((gradient - (loss(lead + step) - loss(lead - step)) / (2.0 * step)).abs() < 1e-7);
            assert!(
                (hessian - (loss(lead + step) - 2.0 * loss(lead) + loss(lead - step)) / (step * step)).abs() < 1e-6
            );
        }
    }
}
