//! Adds up the series under a subtotal, to give the subtotal's own rows.

use std::collections::BTreeMap;

use super::entries::{Series, Source};
use super::observations::SeriesRows;
use crate::statistics::mean;

/// The sums at one step.
struct Sums {
    time: i64,
    value: f64,
    /// Whether any of the series has a value of its own at this step.
    is_observed: bool,
    /// For each known feature, the values of the series.
    features: Vec<Vec<f64>>,
}

/// Returns the rows of the sum of some series, or `None` if they have no entries. A series with a gap counts with its
/// previous value. A numeric feature is averaged, and a categorical one is known where the series agree.
pub(super) fn add_up(id: u32, parts: &[&Series], end: i64, is_categorical: &[bool]) -> Option<SeriesRows> {
    let mut by_step: BTreeMap<i64, Sums> = BTreeMap::new();
    for series in parts {
        let mut latest = 0.0;
        for (index, (&time, &value)) in series.times.iter().zip(&series.values).enumerate() {
            if series.sources[index] == Source::Padding || (time > end && is_categorical.is_empty()) {
                continue;
            }
            let features = vec![Vec::new(); is_categorical.len()];
            let empty = Sums { time, value: 0.0, is_observed: false, features };
            let sums = by_step.entry(series.grid.calendar.step(time)?).or_insert(empty);
            if !value.is_nan() {
                (latest, sums.is_observed) = (value, true);
            }
            sums.value += latest;
            sums.features.iter_mut().zip(&series.features).for_each(|(all, own)| all.push(own[index]));
        }
    }
    let combine = |(feature, &is_categorical): (usize, &bool)| {
        let combine_values = |values: &[f64]| match is_categorical {
            true if values.iter().all(|&value| value == values[0]) => values[0],
            true => f64::NAN,
            false => mean(values.iter().copied()),
        };
        by_step.values().map(|sums| combine_values(&sums.features[feature])).collect()
    };
    (!by_step.is_empty()).then(|| SeriesRows {
        id,
        times: by_step.values().map(|sums| sums.time).collect(),
        values: by_step.values().map(|sums| if sums.is_observed { sums.value } else { f64::NAN }).collect(),
        features: is_categorical.iter().enumerate().map(combine).collect(),
    })
}
