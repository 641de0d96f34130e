//! Estimates the baseline hazard of a Cox model.

use gbm_base::numeric::MinMax;
use gbm_model::model::{BaselineHazard, HazardStep};
use gbm_tree::loss::cox::{Events, Hazards};

use crate::plan::MIN_HELD_OUT_EVENTS;

/// The sums that a baseline hazard is estimated from. They can cover several sets of rows.
#[derive(Clone, Default)]
pub(crate) struct RiskSetTotals {
    /// The total risk of each cell. Each time slot has a cell for its censored rows, and then one for its events.
    risks: Vec<f64>,
    /// The events in each time slot.
    events: Vec<Events>,
}

impl RiskSetTotals {
    /// Adds the sums of one more set of rows.
    pub fn add(&mut self, risks: &[f64], events: &[Events]) {
        self.risks.resize(risks.len(), 0.0);
        self.events.resize(events.len(), Events { count: 0, weight: 0.0 });
        self.risks.iter_mut().zip(risks).for_each(|(total, risk)| *total += risk);
        for (total, slot_events) in self.events.iter_mut().zip(events) {
            total.count += slot_events.count;
            total.weight += slot_events.weight;
        }
    }

    fn count_events(&self) -> usize {
        self.events.iter().map(|events| events.count).sum()
    }

    /// Returns `held_out` if it has enough events, and otherwise these totals, which must be the training rows'.
    ///
    /// Held-out rows are better, because a training row's hazard ratio has been fitted to its own outcome. That makes
    /// early hazards too low and late ones too high.
    pub fn or_held_out<'a>(&'a self, held_out: Option<&'a Self>) -> &'a Self {
        held_out.filter(|totals| totals.count_events() >= MIN_HELD_OUT_EVENTS.min(self.count_events())).unwrap_or(self)
    }

    /// Returns the cumulative baseline hazard at the end of each time slot that has an event.
    ///
    /// With no features and many ties, Efron's method gives the Kaplan-Meier curve. Breslow's would lie above it.
    pub fn baseline_hazard(&self, time_slots: &[MinMax]) -> BaselineHazard {
        let cell_hazards = Hazards::estimate(&self.risks, &self.events).by_cell;
        // Slot 0 holds the times before the first event, and is not in `time_slots`.
        let event_slots = time_slots.iter().zip(1..).filter(|&(_, slot)| self.events[slot].count > 0);
        // A slot's even cell has the hazard of a row that survived all of that slot's events.
        let steps = event_slots.map(|(times, slot)| HazardStep { time: times.max, hazard: cell_hazards[2 * slot] });
        BaselineHazard { steps: steps.collect() }
    }
}
