//! Asks the shards for the sums that Cox's loss needs of one set of rows.

use gbm_base::numeric::math::power_of_two_below;
use gbm_base::{Result, error};
use gbm_shard::requests::survival::{SumRisks, Summand};
use gbm_shard::{Role, RunId, Shard};
use gbm_tree::loss::cox::{Events, RISK_LIMIT};

/// The largest risk is kept between the limit and this share of it.
const MIN_SHARE: f64 = 1.0 / 1024.0;

pub(crate) struct RiskSets {
    run: RunId,
    role: Role,
    pub events: Vec<Events>,
    /// The one that suited the last scores.
    scale: f64,
}

impl RiskSets {
    pub fn new(shard: &dyn Shard, run: RunId, role: Role, heaviest: f64) -> Result<Self> {
        let scale = power_of_two_below(RISK_LIMIT / 16.0 / heaviest);
        let counts = shard.ask(&SumRisks { run, role, summand: Summand::Rows, scale: 1.0 })?.sums;
        let weights = shard.ask(&SumRisks { run, role, summand: Summand::Weights, scale })?.sums;
        let events = counts.into_iter().zip(weights).skip(1).step_by(2);
        let events = events.map(|(count, weight)| Events { count: count as usize, weight: weight as f64 / scale });
        Ok(Self { run, role, events: events.collect(), scale })
    }

    /// For each cell, the total of weight times hazard ratio at the present scores.
    pub fn risks(&mut self, shard: &dyn Shard) -> Result<Vec<f64>> {
        for _ in 0..8 {
            let found =
                shard.ask(&SumRisks { run: self.run, role: self.role, summand: Summand::Risks, scale: self.scale })?;
            let share = found.extent.high / RISK_LIMIT;
            if found.extent.least().is_none() || (MIN_SHARE..1.0).contains(&share) {
                return Ok(found.sums.into_iter().map(|sum| sum as f64 / self.scale).collect());
            }
            self.scale = power_of_two_below(self.scale / share.clamp(1e-100, 1e100) / 16.0);
        }
        Err(error!(Data, "the hazard ratios are too large or too small to add up. Rescale the weight or the offset."))
    }
}
