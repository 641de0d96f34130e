//! What a map feature needs beyond tags: the scale of each key's values, and the keys that get columns of their own.

use std::cmp::Reverse;

use gbm_base::Result;
use gbm_base::numeric::MinMax;
use gbm_shard::Shard;
use gbm_shard::requests::maps::{FindKeyRanges, KeyMoments, SumKeyMoments};
use gbm_shard::requests::text_features::TextFeatureId;

use super::term_sums::TermSums;

/// A map gets this many columns for each value in an average row, so that their memory follows the stored values.
const COLUMNS_PER_VALUE: usize = 4;
const MIN_COLUMNS: usize = 192;

/// What one output's gradients say about each key's values.
pub(super) struct KeyStatistics {
    /// The factor that gives the key's values a mean square of 1.
    pub factors: Vec<f32>,
    /// The larger of the gains of a flag and of a slope.
    gains: Vec<f64>,
}

/// Returns the statistics of each output.
pub(super) fn measure(
    shard: &dyn Shard,
    text_feature: TextFeatureId,
    by_output: &[TermSums],
) -> Result<Vec<KeyStatistics>> {
    let keys = by_output[0].sums.len() - 1;
    // A key with no finite value, or with values too small to divide by, takes no part in the score.
    let inverse = |size: f64| Some((1.0 / size) as f32).filter(|factor| factor.is_finite()).unwrap_or(0.0);
    let ranges = shard.ask(&FindKeyRanges { text_feature, keys })?;
    let bounds: Vec<f32> = ranges.into_iter().map(|MinMax { min, max }| inverse(min.abs().max(max.abs()))).collect();
    let measure_output = |(output, sums): (usize, &TermSums)| {
        let all_moments = shard.ask(&SumKeyMoments { text_feature, output, key_factors: (&bounds).into() })?;
        let measure_key = |(code, moments): (usize, &KeyMoments)| {
            let mean_square = moments.second.max(1) as f64 / KeyMoments::UNITS / sums.sums[code].hessian.max(1) as f64;
            let rescale = |sum: i64| sum as f64 / KeyMoments::UNITS / mean_square.sqrt();
            let gain = sums.slope_gain(code, rescale(moments.gradient), rescale(moments.first));
            (inverse(mean_square.sqrt() / f64::from(bounds[code])), gain.max(sums.flag_gain(code)))
        };
        let (factors, gains) = all_moments.iter().enumerate().map(measure_key).unzip();
        Ok(KeyStatistics { factors, gains })
    };
    by_output.iter().enumerate().map(measure_output).collect()
}

/// Returns the keys among `codes` that get a column. Half are the most common ones, because a key may matter only in an
/// interaction. The others have the largest gains.
pub(super) fn choose(codes: &[usize], sums: &TermSums, by_output: &[KeyStatistics]) -> Vec<u32> {
    let rows = |code: usize| sums.sums[code].rows as usize;
    let values_per_row = codes.iter().map(|&code| rows(code)).sum::<usize>().div_ceil(rows(sums.sums.len() - 1).max(1));
    let n_columns = (COLUMNS_PER_VALUE * values_per_row).max(MIN_COLUMNS);
    let mut codes = codes.to_vec();
    codes.sort_by_key(|&code| Reverse(rows(code)));
    // Gains are never negative, so their bits sort as the gains do.
    let total_gain = |code: usize| by_output.iter().map(|output| output.gains[code]).sum::<f64>();
    codes.get_mut(n_columns / 2..).unwrap_or_default().sort_by_cached_key(|&code| Reverse(total_gain(code).to_bits()));
    codes.iter().take(n_columns).map(|&code| code as u32).collect()
}

/// Returns the fraction of a score's variance that each key causes, taking the keys to be independent.
pub(super) fn shares(weights: &[f32], statistics: &KeyStatistics, sums: &TermSums) -> Vec<f32> {
    let variance = |(code, (&weight, &factor)): (usize, (&f32, &f32))| match weight {
        0.0 => 0.0,
        _ => f64::from(weight / factor).powi(2) * sums.sums[code].rows as f64,
    };
    let variances: Vec<f64> = weights.iter().zip(&statistics.factors).enumerate().map(variance).collect();
    let total = variances.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    variances.iter().map(|variance| (variance / total) as f32).collect()
}
