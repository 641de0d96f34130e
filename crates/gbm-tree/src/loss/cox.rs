//! Cox's partial likelihood, with Efron's treatment of ties.
//!
//! Time is divided into slots, each of which begins at the time of an event. Slot 0 holds the times before the first
//! event. Each slot has two cells: the even cell for its censored rows, and the odd cell for its events.
//!
//! A row's risk is its weight times the exponential of its score. A row's loss depends on the other rows only through
//! each cell's total risk. Shards compute those totals as [`RiskSums`], which merge exactly. The totals give the
//! [`Hazards`], and the hazards give each row's derivatives.

use std::ops::Range;

use gbm_base::data::survival;
use gbm_base::numeric::math::{exp, precise_ln};
use gbm_base::numeric::simd::dispatch;
use gbm_base::numeric::{Merge, MinMax, tasks};
use gbm_base::{Result, merge_fields};
use serde::{Deserialize, Serialize};

use super::aggregates::RowAggregates;
use super::objective::{LeafStep, LossBlock, Objective};

/// Efron's sum has a term for each tied event. A slot with more events than this is approximated with this many terms.
const MAX_TERMS: usize = 8;
/// Every scaled risk must be below this, so that it can be rounded to an integer.
pub const RISK_LIMIT: f64 = (1_u64 << 62) as f64;

/// Returns the cell of each row: twice its slot, plus one for an event. `slot_starts` must ascend.
pub fn assign_cells(slot_starts: &[f64], targets: &[f64]) -> Vec<u16> {
    tasks::collect(targets.len(), |row| {
        let (time, is_event) = survival::decode_target(targets[row]);
        2 * slot_starts.partition_point(|&start| start <= time) as u16 + u16::from(is_event)
    })
}

/// The total risk of each cell, as scaled integers.
#[derive(Default, Serialize, Deserialize)]
pub struct RiskSums {
    pub sums: Vec<i128>,
    /// The range of the scaled risks before rounding. If it reaches [`RISK_LIMIT`], the sums are meaningless.
    pub risk_range: MinMax,
}

merge_fields!(RiskSums { sums, risk_range });

impl RiskSums {
    /// Adds up each cell's risks, multiplied by `scale`. Absent weights count as 1, and absent scores as 0.
    pub fn compute(
        cells: &[u16],
        cell_count: usize,
        weights: Option<&[f64]>,
        scores: Option<&[f64]>,
        scale: f64,
    ) -> Self {
        let sum_rows = |rows: Range<usize>| {
            let (mut totals, mut block) = (Self { sums: vec![0; cell_count], risk_range: MinMax::EMPTY }, [0.0; 512]);
            for first in rows.clone().step_by(block.len()) {
                let range = first..rows.end.min(first + block.len());
                let risks = &mut block[..range.len()];
                let max_bits = dispatch(
                    #[inline(always)]
                    |_| {
                        risks.fill(scale);
                        if let Some(scores) = scores {
                            risks.iter_mut().zip(&scores[range.clone()]).for_each(|(risk, &score)| *risk *= exp(score));
                        }
                        if let Some(weights) = weights {
                            risks.iter_mut().zip(&weights[range.clone()]).for_each(|(risk, weight)| *risk *= weight);
                        }
                        // Risks are never negative, so their bits sort as they do. NaN sorts above every number.
                        risks.iter().fold(0, |max_bits, risk| max_bits.max(risk.to_bits()))
                    },
                );
                totals.risk_range.merge(MinMax { min: 0.0, max: f64::from_bits(max_bits) });
                for (&cell, &risk) in cells[range].iter().zip(&*risks) {
                    totals.sums[usize::from(cell)] += i128::from((risk as i64).max(1));
                }
            }
            totals
        };
        let task_rows = cells.len().div_ceil(2 * tasks::available_threads()).max(1 << 14);
        Self::merge_all(tasks::map(tasks::ranges(cells.len(), task_rows), 8 * cells.len(), sum_rows))
            .unwrap_or_else(|| sum_rows(0..0))
    }
}

/// The number and the total weight of the events in one slot.
#[derive(Clone, Copy)]
pub struct Events {
    pub count: usize,
    pub weight: f64,
}

/// The baseline hazards at one round's scores.
#[derive(Default)]
pub struct Hazards {
    /// The cumulative hazard of a row with a score of zero, for each cell.
    pub by_cell: Vec<f64>,
    /// The part of the total loss that belongs to no single row.
    pub loss: f64,
}

impl Hazards {
    /// Estimates the hazards from the total risk of each cell and the events of each slot.
    pub fn estimate(risks: &[f64], events: &[Events]) -> Self {
        // For each slot, the total risk of its censored rows and of all later rows.
        let (mut at_risk, mut later_risk) = (vec![0.0; events.len()], 0.0);
        for (slot, &[censored_risk, event_risk]) in risks.as_chunks::<2>().0.iter().enumerate().rev() {
            at_risk[slot] = later_risk + censored_risk;
            later_risk = at_risk[slot] + event_risk;
        }
        let (mut hazards, mut cumulative_hazard) = (Self { by_cell: Vec::with_capacity(risks.len()), loss: 0.0 }, 0.0);
        for (slot, &Events { count, weight }) in events.iter().enumerate() {
            let terms = count.min(MAX_TERMS);
            // A row with an event is exposed to only a part of its own slot's hazard.
            let mut event_hazard = cumulative_hazard;
            for term in 0..terms {
                // The fraction of the tied events that are still at risk, as they leave one by one.
                let remaining = 1.0 - (term as f64 + 0.5) / terms as f64 + 0.5 / count as f64;
                let total_risk = at_risk[slot] + remaining * risks[2 * slot + 1];
                let term_weight = weight / terms as f64;
                hazards.loss += term_weight * precise_ln(total_risk);
                cumulative_hazard += term_weight / total_risk;
                event_hazard += remaining * term_weight / total_risk;
            }
            hazards.by_cell.extend([cumulative_hazard, event_hazard]);
        }
        hazards
    }
}

/// The Cox loss of some rows, with the hazards held fixed.
#[derive(Default)]
pub struct Cox<'a> {
    /// The cell of each row.
    pub cells: &'a [u16],
    /// The cumulative hazard of each cell, from [`Hazards::by_cell`].
    pub hazards: &'a [f64],
}

impl Objective for Cox<'_> {
    /// Returns zero, because adding a constant to every score does not change the loss.
    fn initial_scores(&self, _: &dyn RowAggregates) -> Result<Vec<f64>> {
        Ok(vec![0.0])
    }

    fn leaf_step(&self) -> LeafStep {
        LeafStep::BoundedNewton
    }

    /// Uses a row's expected number of events as its hessian, which is slightly above the true hessian.
    fn evaluate_block(&self, _: &[f64], rows: Range<usize>, scores: &[&[f64]], out: &mut LossBlock) {
        let (cells, LossBlock { loss, gradients, hessians }) = (&self.cells[rows.clone()], out);
        // The hessians' buffer holds each row's hazard, until the loop below multiplies it by `exp(score)`.
        hessians[0].iter_mut().zip(cells).for_each(|(hazard, &cell)| *hazard = self.hazards[usize::from(cell)]);
        let outputs = loss.iter_mut().zip(&mut gradients[0]).zip(&mut hessians[0]);
        dispatch(
            #[inline(always)]
            |_| {
                for ((&cell, &score), ((loss, gradient), expected)) in cells.iter().zip(&scores[0][rows]).zip(outputs) {
                    let event = f64::from(cell & 1);
                    *expected *= exp(score);
                    (*loss, *gradient) = (-event * score, *expected - event);
                }
            },
        );
    }
}
