//! Measures whether what sets an entity apart in one period still does so in a much later period.
//!
//! A city's prices stay high, so a model should remember the city. But when a label says whether a customer leaves in
//! the next six months, neighbouring rows agree only because they describe the same months.

use gbm_base::Result;
use gbm_base::numeric::Merge;
use gbm_shard::requests::neighbours::AssignGroups;
use gbm_shard::requests::residuals::{Cells, ResidualSums};

use super::probe::{Mean, Probe, dot, mean, subtract};
use crate::validation::Timeline;

const MAX_PERIODS: usize = 8;
const MIN_PERIODS_TO_BE_SURE: usize = 6;
/// The test reads about this many entities.
const MAX_ENTITIES: usize = 8_192;
/// Entities recur if at least this fraction of their periods are followed by another of their periods.
const MIN_RECURRING_FRACTION: f64 = 0.25;
/// An effect lasts if distant periods share this fraction of the covariance that neighbouring periods share.
const MIN_LASTING_FRACTION: f64 = 0.3;
/// They must share more in a classifier, because recalling a label that has changed costs far more than recalling an
/// amount does. So must they in a short history, whose ends may both lie within one label's window. A classifier with a
/// short history is never trusted.
const MIN_LASTING_FRACTION_IN_DOUBT: f64 = 0.75;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Recurrence {
    /// An entity's rows lie within a short time, or the table has no time.
    None,
    /// Entities recur, but a row says little about the same entity's rows long after it.
    Fades,
    Lasts,
}

/// Measures the recurrence of the entities that `grouping` has made.
pub(super) fn measure(
    probe: &Probe,
    timeline: &Timeline,
    grouping: &AssignGroups,
    is_classifier: bool,
) -> Result<Recurrence> {
    let period_starts = timeline.period_starts(MAX_PERIODS);
    let n_periods = period_starts.len() + 1;
    let step = match grouping {
        AssignGroups::ByCategory { categories, .. } => categories.div_ceil(MAX_ENTITIES),
        _ => 1,
    };
    let mut cells = probe.sum(vec![Cells::GroupsByPeriod { step, period_starts }])?.swap_remove(0);
    cells.resize(cells.len().next_multiple_of(n_periods), ResidualSums::default());
    let effects = entity_effects(&cells, n_periods, matches!(grouping, AssignGroups::ByBin { .. }));

    // Returns the number of pairs of one entity's periods that are so far apart, and their covariance.
    let covariance = |lags: std::ops::Range<usize>| {
        let (mut pairs, mut products) = (0.0, 0.0);
        for (entity, lag) in effects.chunks(n_periods).flat_map(|entity| lags.clone().map(move |lag| (entity, lag))) {
            for (earlier, later) in entity.iter().zip(&entity[lag..]).filter_map(|(a, b)| a.zip(*b)) {
                pairs += 1.0;
                products += dot(earlier, later);
            }
        }
        (pairs, products / pairs)
    };
    let ((n_cells, _), (near_pairs, near), (_, far)) =
        (covariance(0..1), covariance(1..2), covariance((n_periods / 2).max(2)..n_periods));
    let min_fraction = match (is_classifier, n_periods < MIN_PERIODS_TO_BE_SURE) {
        (false, false) => MIN_LASTING_FRACTION,
        (true, true) => f64::INFINITY,
        _ => MIN_LASTING_FRACTION_IN_DOUBT,
    };
    // With only two periods, nothing shows whether the effect falls with distance.
    Ok(if near_pairs < MIN_RECURRING_FRACTION * n_cells {
        Recurrence::None
    } else if n_periods > 2 && near > 0.0 && far >= min_fraction * near {
        Recurrence::Lasts
    } else {
        Recurrence::Fades
    })
}

/// Returns how far each entity's mean residual in each period lies from that of other entities in that period.
///
/// The bins of a column are compared with the next bin, so that a smooth effect of the column is not taken for theirs.
fn entity_effects(cells: &[ResidualSums], n_periods: usize, are_bins: bool) -> Vec<Option<Mean>> {
    let period_total = |period: usize| Merge::merge_all(cells.iter().skip(period).step_by(n_periods).copied());
    let period_totals: Vec<Option<ResidualSums>> = (0..n_periods).map(period_total).collect();
    let effect = |(index, cell): (usize, &ResidualSums)| {
        let next_bin = cells.get(index + n_periods).filter(|next| are_bins && next.rows > 0);
        let others = next_bin.or(period_totals[index % n_periods].as_ref())?;
        (cell.rows > 0).then(|| subtract(mean(cell), mean(others)))
    };
    cells.iter().enumerate().map(effect).collect()
}
