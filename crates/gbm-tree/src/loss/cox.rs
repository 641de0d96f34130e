//! Cox's partial likelihood, with Efron's treatment of ties.
//!
//! Times are put in slots that each begin at an event's time. A row's loss depends on the other rows only through the
//! [`RiskSums`] of each slot, which merge exactly. From those come the [`Hazards`], and from them each row's derivatives.

use std::ops::Range;

use gbm_base::data::survival;
use gbm_base::numeric::math::{exp, log};
use gbm_base::numeric::simd::dispatch;
use gbm_base::numeric::{Extent, Merge, tasks};
use gbm_base::{Result, merge_fields};
use serde::{Deserialize, Serialize};

use super::{Objective, Step, Terms, Totals};

/// Efron's sum has a term for each tied event. Past this many, they are spread over this many.
const MAX_TERMS: usize = 8;
/// Every rounded risk is below this.
pub const RISK_LIMIT: f64 = (1_u64 << 62) as f64;

/// Twice the number of slots that begin by a row's time, plus one for an event.
pub fn cells(starts: &[f64], targets: &[f64]) -> Vec<u16> {
    tasks::collect(targets.len(), |row| {
        let (time, is_event) = survival::parts(targets[row]);
        2 * starts.partition_point(|&start| start <= time) as u16 + u16::from(is_event)
    })
}

/// For each cell, the total of some number of its rows, in integers.
#[derive(Default, Serialize, Deserialize)]
pub struct RiskSums {
    pub sums: Vec<i128>,
    /// Of the numbers before they were rounded. If one is past the limit, the sums mean nothing.
    pub extent: Extent,
}

merge_fields!(RiskSums { sums, extent });

impl RiskSums {
    /// The number of a row is `scale`, times its weight and the exponential of its score where those are given.
    pub fn new(cells: &[u16], count: usize, weights: Option<&[f64]>, scores: Option<&[f64]>, scale: f64) -> Self {
        let of_rows = |rows: Range<usize>| {
            let (mut found, mut block) = (Self { sums: vec![0; count], extent: Extent::EMPTY }, [0.0; 512]);
            for first in rows.clone().step_by(block.len()) {
                let part = first..rows.end.min(first + block.len());
                let risks = &mut block[..part.len()];
                let largest = dispatch(
                    #[inline(always)]
                    |_| {
                        risks.fill(scale);
                        if let Some(scores) = scores {
                            risks.iter_mut().zip(&scores[part.clone()]).for_each(|(risk, &score)| *risk *= exp(score));
                        }
                        if let Some(weights) = weights {
                            risks.iter_mut().zip(&weights[part.clone()]).for_each(|(risk, weight)| *risk *= weight);
                        }
                        risks.iter().fold(0, |largest, risk| largest.max(risk.to_bits()))
                    },
                );
                found.extent.merge(Extent { low: 0.0, high: f64::from_bits(largest) });
                for (&cell, &risk) in cells[part].iter().zip(&*risks) {
                    found.sums[usize::from(cell)] += i128::from((risk as i64).max(1));
                }
            }
            found
        };
        let size = cells.len().div_ceil(2 * tasks::threads()).max(1 << 14);
        Self::merge_all(tasks::map(tasks::ranges(cells.len(), size), 8 * cells.len(), of_rows))
            .unwrap_or_else(|| of_rows(0..0))
    }
}

/// The events of one slot.
#[derive(Clone, Copy)]
pub struct Events {
    pub count: usize,
    pub weight: f64,
}

#[derive(Default)]
pub struct Hazards {
    /// For each cell, the cumulative hazard that its rows are exposed to, at a score of zero.
    pub by_cell: Vec<f64>,
    /// The part of the total loss that belongs to no one row.
    pub loss: f64,
}

impl Hazards {
    /// `risks` has each cell's total of weight times hazard ratio, and `events` an entry for each pair of cells.
    pub fn new(risks: &[f64], events: &[Events]) -> Self {
        let (mut at_risk, mut later) = (vec![0.0; events.len()], 0.0);
        for (slot, pair) in risks.as_chunks::<2>().0.iter().enumerate().rev() {
            at_risk[slot] = later + pair[0];
            later = at_risk[slot] + pair[1];
        }
        let (mut hazards, mut so_far) = (Self { by_cell: Vec::with_capacity(risks.len()), loss: 0.0 }, 0.0);
        for (slot, &Events { count, weight }) in events.iter().enumerate() {
            let (terms, mut own) = (count.min(MAX_TERMS), so_far);
            for term in 0..terms {
                // The share of the tied events that are still at risk, as they leave one by one.
                let staying = 1.0 - (term as f64 + 0.5) / terms as f64 + 0.5 / count as f64;
                let (total, share) = (at_risk[slot] + staying * risks[2 * slot + 1], weight / terms as f64);
                hazards.loss += share * log(total);
                (so_far, own) = (so_far + share / total, own + staying * share / total);
            }
            hazards.by_cell.extend([so_far, own]);
        }
        hazards
    }
}

/// The loss of some rows while the hazards stand still.
#[derive(Default)]
pub struct Cox<'a> {
    pub cells: &'a [u16],
    pub hazards: &'a [f64],
}

impl Objective for Cox<'_> {
    /// No constant changes the loss.
    fn start(&self, _: &dyn Totals) -> Result<Vec<f64>> {
        Ok(vec![0.0])
    }

    fn step(&self) -> Step {
        Step::BoundedNewton
    }

    /// The hessian is that of the events which a row is expected to have, which is a little above the true one.
    fn derive(&self, _: &[f64], rows: Range<usize>, scores: &[&[f64]], terms: &mut Terms) {
        let (cells, Terms { loss, gradients, hessians }) = (&self.cells[rows.clone()], terms);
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
