//! Estimates the baseline hazard of a Cox model.

use gbm_base::numeric::Extent;
use gbm_model::model::Baseline;
use gbm_tree::loss::cox::{Events, Hazards};

const ENOUGH_EVENTS: usize = 1_000;

/// The sums from which a baseline is made, of one or more sets of rows.
#[derive(Clone, Default)]
pub(crate) struct RiskSetTotals {
    risks: Vec<f64>,
    events: Vec<Events>,
}

impl RiskSetTotals {
    pub fn add(&mut self, risks: &[f64], events: &[Events]) {
        self.risks.resize(risks.len(), 0.0);
        self.events.resize(events.len(), Events { count: 0, weight: 0.0 });
        self.risks.iter_mut().zip(risks).for_each(|(all, own)| *all += own);
        for (all, own) in self.events.iter_mut().zip(events) {
            *all = Events { count: all.count + own.count, weight: all.weight + own.weight };
        }
    }

    fn events(&self) -> usize {
        self.events.iter().map(|own| own.count).sum()
    }

    /// Of the fitted rows and the held-out ones, those to take a baseline from. Fitted rows have ratios that know
    /// their own fate, which makes early hazards too low and late ones too high; but held-out ones may be too few.
    pub fn or_held_out<'a>(&'a self, held_out: Option<&'a Self>) -> &'a Self {
        held_out.filter(|own| own.events() >= ENOUGH_EVENTS.min(self.events())).unwrap_or(self)
    }

    /// With no features, and many ties, it gives Kaplan and Meier's curve. Breslow's estimate would lie above that.
    pub fn baseline(&self, slots: &[Extent]) -> Baseline {
        let hazards = Hazards::new(&self.risks, &self.events).by_cell;
        let slots = slots.iter().zip(1..).filter(|&(_, slot)| self.events[slot].count > 0);
        Baseline { steps: slots.map(|(times, slot)| (times.high, hazards[2 * slot])).collect() }
    }
}
