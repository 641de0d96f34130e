//! Finds the zeros that say nothing about the level of a series which otherwise always sells.
//!
//! An *outage* is a run of zeros that has ended, such as a stock-out. A *closure* is a phase of the week that has
//! lately been zero every time, such as a Saturday on which a shop no longer opens.

/// Zeros are outages only if they are at most this fraction of the latest values, closures aside.
const MAX_OUTAGE_FRACTION: f64 = 0.03;
const WINDOW: usize = 400;
/// A phase is closed after this many zeros running.
const MIN_CLOSED_CYCLES: usize = 3;

#[derive(Default)]
pub(crate) struct Stoppages {
    /// The indices of the zeros of outages and closures.
    pub zeros: Vec<usize>,
    /// Whether each phase of the season is closed. It is empty if there is no season.
    is_closed: Vec<bool>,
}

impl Stoppages {
    pub fn find(values: &[f64], season_length: Option<usize>) -> Self {
        if !values.contains(&0.0) || values.iter().any(|&value| value < 0.0) {
            return Self::default();
        }
        let mut is_closure = vec![false; values.len()];
        let mut close = |phase: usize, length: usize| {
            let latest_first = (phase..values.len()).step_by(length).rev().filter(|&index| !values[index].is_nan());
            let indices: Vec<usize> = latest_first.collect();
            let (zeros, earlier) = indices.split_at(indices.iter().take_while(|&&index| values[index] == 0.0).count());
            let n_sales = earlier.iter().filter(|&&index| values[index] > 0.0).count();
            let is_closed =
                zeros.len() >= MIN_CLOSED_CYCLES && n_sales >= MIN_CLOSED_CYCLES && 10 * n_sales >= 9 * earlier.len();
            zeros.iter().for_each(|&index| is_closure[index] = is_closed);
            is_closed
        };
        let is_closed =
            season_length.map_or_else(Vec::new, |length| (0..length).map(|phase| close(phase, length)).collect());

        let is_other_zero = |index: &usize| values[*index] == 0.0 && !is_closure[*index];
        let latest = values.len().saturating_sub(WINDOW)..values.len();
        let are_rare = latest.clone().filter(is_other_zero).count() as f64 <= MAX_OUTAGE_FRACTION * latest.len() as f64;
        let last_sale = values.iter().rposition(|&value| value > 0.0).unwrap_or(0);
        let is_stoppage =
            |index: &usize| is_closure[*index] || (are_rare && *index < last_sale && is_other_zero(index));
        Self { zeros: (0..values.len()).filter(is_stoppage).collect(), is_closed }
    }

    pub fn is_closed(&self, index: usize) -> bool {
        !self.is_closed.is_empty() && self.is_closed[index % self.is_closed.len()]
    }
}
