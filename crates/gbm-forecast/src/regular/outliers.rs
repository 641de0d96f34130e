//! Clips isolated outliers, so that one mistake in the data does not set a level or a trend.

/// A value may lie this many of the series' large step-to-step changes outside the range of its neighbours.
const MARGIN_IN_CHANGES: f64 = 3.0;
/// A series with fewer changes than this is left as it is.
const MIN_CHANGES: usize = 6;

/// Clips each value to the range of its neighbours, plus a margin. The neighbours are the two values on either side,
/// and the same phase in the adjacent cycles. So a shift that lasts two steps, or a peak in every cycle, is preserved.
pub(crate) fn clip_outliers(values: &[f64], season_lengths: &[usize]) -> Vec<f64> {
    let mut changes: Vec<f64> = values.windows(2).map(|pair| (pair[1] - pair[0]).abs()).collect();
    changes.retain(|change| !change.is_nan());
    if changes.len() < MIN_CHANGES {
        return values.into();
    }
    // A large change is the 90th percentile, but never one of the two largest, which a single outlier can cause.
    let rank = changes.len() - 1 - (changes.len() / 10).max(2);
    let (_, &mut large_change, _) = changes.select_nth_unstable_by(rank, f64::total_cmp);
    let margin = MARGIN_IN_CHANGES * large_change;
    let clip = |(index, &value): (usize, &f64)| {
        if index > 0 && (value - values[index - 1]).abs() <= margin {
            return value;
        }
        let lags = [1, 2].iter().chain(season_lengths);
        let neighbours = lags.flat_map(|&lag| [index.wrapping_sub(lag), index + lag]).filter_map(|i| values.get(i));
        let (min, max) = neighbours.fold((f64::NAN, f64::NAN), |(min, max), &other| (min.min(other), max.max(other)));
        if margin > 0.0 && min <= max { value.clamp(min - margin, max + margin) } else { value }
    };
    values.iter().enumerate().map(clip).collect()
}
