//! Simple statistics of a series, in which NaN is a missing value.

/// Returns the mean of the values that are not missing, or NaN if there are none.
pub(crate) fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let observed = values.into_iter().filter(|value| !value.is_nan());
    let (sum, count) = observed.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

/// Returns the mean of `(value, weight)` pairs. It sums differences from the first value, so that the result is exact
/// if all the values are equal.
pub(crate) fn weighted_mean(pairs: impl Iterator<Item = (f64, f64)> + Clone) -> f64 {
    let first = pairs.clone().next().map_or(f64::NAN, |(value, _)| value);
    let (sum, total_weight) =
        pairs.fold((0.0, 0.0), |(sum, total), (value, weight)| (sum + weight * (value - first), total + weight));
    first + sum / total_weight
}

/// Fills each gap by linear interpolation. A gap at either end takes the nearest value.
pub(crate) fn interpolate_gaps(values: &[f64]) -> Vec<f64> {
    let mut filled = values.to_vec();
    let mut last_observed = None::<usize>;
    for (end, &end_value) in values.iter().enumerate().filter(|(_, value)| !value.is_nan()) {
        let (start, start_value) = last_observed.replace(end).map_or((0, end_value), |last| (last, values[last]));
        for (offset, value) in filled[start..end].iter_mut().enumerate() {
            *value = start_value + (end_value - start_value) * offset as f64 / (end - start) as f64;
        }
    }
    if let Some(last) = last_observed {
        filled[last..].fill(values[last]);
    }
    filled
}

/// Returns the centred moving average of values that have no gaps. Within half a window of either end, it extrapolates
/// the slope of the nearest averages.
pub(crate) fn moving_average(values: &[f64], window: usize) -> Vec<f64> {
    let (count, half) = (values.len(), window / 2);
    if count <= 2 * half {
        return vec![mean(values.iter().copied()); count];
    }
    let (mut means, mut sum) = (vec![0.0; count], values[..2 * half].iter().sum::<f64>());
    for index in half..count - half {
        sum += values[index + half];
        // To stay centred, an even window takes half of each of its two end values.
        let ends = if window.is_multiple_of(2) { values[index - half].midpoint(values[index + half]) } else { 0.0 };
        means[index] = (sum - ends) / window as f64;
        sum -= values[index - half];
    }
    let (first, last) = (half, count - half - 1);
    let span = window.min(last - first);
    let slope = |from: usize| (means[from + span] - means[from]) / span.max(1) as f64;
    let (first_slope, last_slope) = (slope(first), slope(last - span));
    for distance in 1..=half {
        means[first - distance] = means[first] - first_slope * distance as f64;
        means[last + distance] = means[last] + last_slope * distance as f64;
    }
    means
}

/// Returns the slope of the weighted least-squares line, in which each value counts `decay` times as much as the next.
/// It is 0 if there are too few values.
pub(crate) fn least_squares_slope(values: &[f64], decay: f64) -> f64 {
    let last = values[values.len() - 1];
    let mut sums = [0.0; 5];
    let mut weight = 1.0;
    for (age, value) in values.iter().rev().enumerate() {
        if !value.is_nan() {
            let (x, y) = (-(age as f64), value - last);
            sums.iter_mut().zip([1.0, x, y, x * x, x * y]).for_each(|(sum, term)| *sum += weight * term);
        }
        weight *= decay;
    }
    let [total_weight, sum_x, sum_y, sum_xx, sum_xy] = sums;
    let slope = (total_weight * sum_xy - sum_x * sum_y) / (total_weight * sum_xx - sum_x * sum_x);
    if slope.is_finite() { slope } else { 0.0 }
}

/// Returns the median, or NaN if there are no values. None may be missing.
pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    let (count, middle) = (values.len(), values.len() / 2);
    if count == 0 {
        return f64::NAN;
    }
    let (lower, &mut upper, _) = values.select_nth_unstable_by(middle, f64::total_cmp);
    if count % 2 == 1 { upper } else { upper.midpoint(lower.iter().copied().fold(f64::MIN, f64::max)) }
}

/// Returns the median of the values within `half_window` of each. It is computed once for every `stride` values.
pub(crate) fn running_median(values: &[f64], half_window: usize, stride: usize) -> Vec<f64> {
    let around =
        |centre: usize| &values[centre.saturating_sub(half_window)..(centre + half_window + 1).min(values.len())];
    let medians = (0..values.len()).step_by(stride).map(|first| median(around(first + stride / 2).to_vec()));
    medians.flat_map(|median| std::iter::repeat_n(median, stride)).take(values.len()).collect()
}

/// Returns a quantile, without interpolation. `sorted` must ascend, and must not be empty.
pub(crate) fn quantile(sorted: &[f64], level: f64) -> f64 {
    sorted[((level * sorted.len() as f64) as usize).min(sorted.len() - 1)]
}
