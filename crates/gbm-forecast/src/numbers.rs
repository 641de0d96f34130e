//! Plain statistics of values among which NaN is missing.

/// NaN if there is none.
pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) =
        values.into_iter().filter(|own| !own.is_nan()).fold((0.0, 0.0), |(sum, count), own| (sum + own, count + 1.0));
    sum / count
}

/// Of values with their weights. It is exact where the values are all the same.
pub(crate) fn weighted_mean(pairs: impl Iterator<Item = (f64, f64)> + Clone) -> f64 {
    let first = pairs.clone().next().map_or(f64::NAN, |own| own.0);
    let (sum, total) =
        pairs.fold((0.0, 0.0), |(sum, total), (value, weight)| (sum + weight * (value - first), total + weight));
    first + sum / total
}

/// Draws a straight line across each gap, and a level one at either end.
pub(crate) fn filled(values: &[f64]) -> Vec<f64> {
    let (mut filled, mut last) = (values.to_vec(), None::<usize>);
    for (place, &value) in values.iter().enumerate().filter(|(_, own)| !own.is_nan()) {
        let (from, before) = last.replace(place).map_or((0, value), |last| (last, values[last]));
        (from..place)
            .for_each(|at| filled[at] = before + (value - before) * (at - from) as f64 / (place - from) as f64);
    }
    last.inspect(|&last| filled[last..].fill(values[last]));
    filled
}

/// The mean of a window around each place, of values that have no gap. Near an end it follows the nearest means' slope.
pub(crate) fn moving_average(values: &[f64], window: usize) -> Vec<f64> {
    let (count, half) = (values.len(), window / 2);
    if count <= 2 * half {
        return vec![mean(values.iter().copied()); count];
    }
    let (mut means, mut sum) = (vec![0.0; count], values[..2 * half].iter().sum::<f64>());
    for place in half..count - half {
        sum += values[place + half];
        // An even window takes half of each of its ends.
        let ends = if window.is_multiple_of(2) { values[place - half].midpoint(values[place + half]) } else { 0.0 };
        means[place] = (sum - ends) / window as f64;
        sum -= values[place - half];
    }
    let (first, last) = (half, count - half - 1);
    let reach = window.min(last - first);
    let slope = |from: usize| (means[from + reach] - means[from]) / reach.max(1) as f64;
    let (early, late) = (slope(first), slope(last - reach));
    for distance in 1..=half {
        means[first - distance] = means[first] - early * distance as f64;
        means[last + distance] = means[last] + late * distance as f64;
    }
    means
}

/// The slope of the line of least squares, in which each value counts `decay` times as much as the next.
pub fn slope(values: &[f64], decay: f64) -> f64 {
    let (mut sums, last) = ([0.0; 5], values[values.len() - 1]);
    let mut weight = 1.0;
    for (back, value) in values.iter().rev().enumerate() {
        if !value.is_nan() {
            let (x, y) = (-(back as f64), value - last);
            sums.iter_mut().zip([1.0, x, y, x * x, x * y]).for_each(|(sum, term)| *sum += weight * term);
        }
        weight *= decay;
    }
    let [count, x, y, squares, products] = sums;
    Some((count * products - x * y) / (count * squares - x * x)).filter(|own| own.is_finite()).unwrap_or(0.0)
}

/// Of values in ascending order, of which there is at least one.
pub fn quantile(sorted: &[f64], level: f64) -> f64 {
    sorted[((level * sorted.len() as f64) as usize).min(sorted.len() - 1)]
}

/// A number that looks random (SplitMix64's finaliser).
pub(crate) fn scrambled(number: u64) -> u64 {
    let x = number.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}
