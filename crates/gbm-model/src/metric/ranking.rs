//! Normalised discounted cumulative gain, with the target as the gain.

use gbm_base::Result;
use gbm_base::numeric::math;
use rayon::prelude::*;

use super::{Metric, Scored, Settings, check_domain};

struct Item {
    group: u32,
    score: f64,
    gain: f64,
    weight: f64,
}

/// The mean over the groups, each with the mean weight of its rows. A group with no gain scores 0,
/// and the result is NaN when none has any.
pub(super) fn ndcg(scored: &Scored, settings: &Settings) -> Result<f64> {
    check_domain(Metric::Ndcg, "targets of 0 or more", scored.target.iter().copied(), |y| y >= 0.0)?;
    if scored.target.iter().all(|&y| y == 0.0) {
        return Ok(f64::NAN);
    }
    let at = settings.central(scored.width);
    let item = |(row, &gain)| Item {
        group: scored.group.map_or(0, |group| group[row]),
        score: scored.row(row)[at] + 0.0,
        gain,
        weight: scored.weight_of(row),
    };
    let mut items: Vec<_> = scored.target.iter().enumerate().map(item).collect();
    items.par_sort_unstable_by(|a, b| {
        a.group.cmp(&b.group).then_with(|| b.score.total_cmp(&a.score)).then_with(|| a.gain.total_cmp(&b.gain))
    });
    let groups: Vec<_> = items.chunk_by(|a, b| a.group == b.group).collect();
    let longest = groups.iter().map(|group| group.len()).max().unwrap_or(0);
    let discounts: Vec<_> = (0..longest).map(|rank| 1.0 / libm::log2(rank as f64 + 2.0)).collect();
    let weighted = |group: &&[Item]| {
        let weight = math::sum(group.iter().map(|item| item.weight)) / group.len() as f64;
        (weight * of_group(group, &discounts), weight)
    };
    let terms: Vec<_> = groups.iter().map(weighted).collect();
    Ok(math::sum(terms.iter().map(|term| term.0)) / math::sum(terms.iter().map(|term| term.1)))
}

/// Items with equal scores share their gain, which is the mean over all the orders they could take.
fn of_group(ranked: &[Item], discounts: &[f64]) -> f64 {
    let (mut rank, mut found) = (0, 0.0);
    for tied in ranked.chunk_by(|a, b| a.score == b.score) {
        let gain = tied.iter().map(|item| item.gain).sum::<f64>() / tied.len() as f64;
        found += gain * discounts[rank..rank + tied.len()].iter().sum::<f64>();
        rank += tied.len();
    }
    let mut gains: Vec<_> = ranked.iter().map(|item| item.gain).collect();
    gains.sort_unstable_by(|a, b| b.total_cmp(a));
    let best: f64 = gains.iter().zip(discounts).map(|(gain, discount)| gain * discount).sum();
    if best > 0.0 { found / best } else { 0.0 }
}
