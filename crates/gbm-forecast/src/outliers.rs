//! Draws in lone values that lie far from all others, so that one slip in the data does not set a level or a trend.

/// How many of a series' large changes a value may lie from the others.
const REACH: f64 = 3.0;

/// The values, each held near the range of its neighbours and of its phase in the cycles on either side.
/// So a shift that lasts two steps, and a peak that comes every season, stay as they are.
pub(crate) fn tamed(values: &[f64], periods: &[usize]) -> Vec<f64> {
    let mut changes: Vec<f64> = values.windows(2).map(|pair| (pair[1] - pair[0]).abs()).collect();
    changes.retain(|change| !change.is_nan());
    if changes.len() < 6 {
        return values.into();
    }
    // A large change, but neither of the two that one outlier makes.
    let rank = changes.len() - 1 - (changes.len() / 10).max(2);
    let margin = REACH * *changes.select_nth_unstable_by(rank, f64::total_cmp).1;
    let held = |(place, &value): (usize, &f64)| {
        if place > 0 && (value - values[place - 1]).abs() <= margin {
            return value;
        }
        let others = [1, 2].iter().chain(periods).flat_map(|&lag| [place.wrapping_sub(lag), place + lag]);
        let others = others.filter_map(|other| values.get(other));
        let (low, high) = others.fold((f64::NAN, f64::NAN), |(low, high), &own| (low.min(own), high.max(own)));
        if margin > 0.0 && low <= high { value.clamp(low - margin, high + margin) } else { value }
    };
    values.iter().enumerate().map(held).collect()
}
