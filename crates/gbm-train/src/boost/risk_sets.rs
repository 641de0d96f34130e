//! Asks the shard for the sums that Cox's loss needs from one set of rows.
//!
//! A row's *risk* is its weight times its hazard ratio. Each time slot has two *cells*: the even one for its censored
//! rows, and the odd one for its events. The shard adds risks as integers, so they must be scaled to fit.

use gbm_base::numeric::math::floor_power_of_two;
use gbm_base::{Result, error};
use gbm_shard::requests::survival::{SumRisks, Summand};
use gbm_shard::{Role, RunId, Shard};
use gbm_tree::loss::cox::{Events, RISK_LIMIT};

/// The largest scaled risk must be at least this fraction of `RISK_LIMIT`, so that rounding loses little.
const MIN_FRACTION_OF_LIMIT: f64 = 1.0 / 1024.0;
/// A new scale leaves room for the largest risk to grow by this factor.
const HEADROOM: f64 = 16.0;
const MAX_SCALE_ATTEMPTS: usize = 8;

pub(super) struct RiskSets {
    run: RunId,
    role: Role,
    /// The events in each time slot.
    pub events: Vec<Events>,
    /// The factor that turns risks into integers. It suited the latest scores.
    scale: f64,
}

impl RiskSets {
    /// Asks the shard for the number and the weight of the events in each time slot. No weight is above `max_weight`.
    pub fn count_events(shard: &dyn Shard, run: RunId, role: Role, max_weight: f64) -> Result<Self> {
        let scale = floor_power_of_two(RISK_LIMIT / HEADROOM / max_weight);
        let counts = shard.ask(&SumRisks { run, role, summand: Summand::Rows, scale: 1.0 })?.sums;
        let weights = shard.ask(&SumRisks { run, role, summand: Summand::Weights, scale })?.sums;
        let event_cells = counts.into_iter().zip(weights).skip(1).step_by(2);
        let events = event_cells.map(|(count, weight)| Events { count: count as usize, weight: weight as f64 / scale });
        Ok(Self { run, role, events: events.collect(), scale })
    }

    /// Returns each cell's total risk at the present scores.
    /// If the scale does not suit them, it rescales and asks again.
    pub fn sum_risks(&mut self, shard: &dyn Shard) -> Result<Vec<f64>> {
        for _ in 0..MAX_SCALE_ATTEMPTS {
            let risks =
                shard.ask(&SumRisks { run: self.run, role: self.role, summand: Summand::Risks, scale: self.scale })?;
            let has_no_rows = risks.risk_range.min_if_any().is_none();
            let fraction_of_limit = risks.risk_range.max / RISK_LIMIT;
            if has_no_rows || (MIN_FRACTION_OF_LIMIT..1.0).contains(&fraction_of_limit) {
                return Ok(risks.sums.into_iter().map(|sum| sum as f64 / self.scale).collect());
            }
            // The clamp keeps the scale finite if the risks overflowed or underflowed.
            self.scale = floor_power_of_two(self.scale / fraction_of_limit.clamp(1e-100, 1e100) / HEADROOM);
        }
        Err(error!(Data, "the hazard ratios are too large or too small to add up. Rescale the weight or the offset."))
    }
}
