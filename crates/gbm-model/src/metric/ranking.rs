//! Normalised discounted cumulative gain (NDCG). A row's gain is its target.

use gbm_base::Result;
use gbm_base::numeric::math;
use rayon::prelude::*;

use super::domain::check_domain;
use super::{Metric, MetricParams, MetricRows};

struct Item {
    group: u32,
    score: f64,
    gain: f64,
    weight: f64,
}

/// Returns the mean NDCG of the groups, in which each group has the mean weight of its rows.
/// A group with no gain scores 0. The result is NaN if no group has any gain.
pub(super) fn ndcg(rows: &MetricRows, params: &MetricParams) -> Result<f64> {
    check_domain(Metric::Ndcg, "targets of 0 or more", rows.target.iter().copied(), |y| y >= 0.0)?;
    if rows.target.iter().all(|&y| y == 0.0) {
        return Ok(f64::NAN);
    }
    let point = params.point_prediction_index(rows.predictions_per_row);
    let item = |(row, &gain)| Item {
        group: rows.group.map_or(0, |group| group[row]),
        score: rows.predictions_of(row)[point] + 0.0,
        gain,
        weight: rows.weight_of(row),
    };
    let mut items: Vec<_> = rows.target.iter().enumerate().map(item).collect();
    items.par_sort_unstable_by(|a, b| {
        a.group.cmp(&b.group).then_with(|| b.score.total_cmp(&a.score)).then_with(|| a.gain.total_cmp(&b.gain))
    });
    let groups: Vec<_> = items.chunk_by(|a, b| a.group == b.group).collect();
    let max_group_size = groups.iter().map(|group| group.len()).max().unwrap_or(0);
    let discounts: Vec<_> = (0..max_group_size).map(|rank| 1.0 / libm::log2(rank as f64 + 2.0)).collect();
    let weighted_ndcg = |group: &&[Item]| {
        let weight = math::order_independent_sum(group.iter().map(|item| item.weight)) / group.len() as f64;
        (weight * group_ndcg(group, &discounts), weight)
    };
    let (terms, weights): (Vec<_>, Vec<_>) = groups.iter().map(weighted_ndcg).unzip();
    Ok(math::order_independent_sum(terms.iter().copied()) / math::order_independent_sum(weights.iter().copied()))
}

/// Returns the NDCG of one group, whose items are sorted by descending score. Items with equal scores each get their
/// mean gain, which gives the mean result over all the orders that they could take.
fn group_ndcg(ranked: &[Item], discounts: &[f64]) -> f64 {
    let (mut rank, mut dcg) = (0, 0.0);
    for tied in ranked.chunk_by(|a, b| a.score == b.score) {
        let gain = tied.iter().map(|item| item.gain).sum::<f64>() / tied.len() as f64;
        dcg += gain * discounts[rank..rank + tied.len()].iter().sum::<f64>();
        rank += tied.len();
    }
    let mut gains: Vec<_> = ranked.iter().map(|item| item.gain).collect();
    gains.sort_unstable_by(|a, b| b.total_cmp(a));
    let ideal_dcg: f64 = gains.iter().zip(discounts).map(|(gain, discount)| gain * discount).sum();
    if ideal_dcg > 0.0 { dcg / ideal_dcg } else { 0.0 }
}
