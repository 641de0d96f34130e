//! Studies rows that are unlike the training rows, because they are later or belong to other entities.
//!
//! The *ordinary* ensemble is the one that random rows chose. It recalls dates and entities. That may harm other rows
//! badly, or not at all, and a search on those rows is noisy enough that an average of the two is often best. So the
//! ordinary ensemble is tried on them too, and keeps a share of the prediction unless they show that it harms.

use gbm_base::Result;

use super::study::{Outcome, Study, candidate_params, choose_ensemble, conclude, search_reporter};
use crate::context::FitRows;
use crate::plan::SearchPlan;
use crate::search::{FinalRun, Folds, Search, TrialResult, plan_refits};

/// How readily the ordinary ensemble is kept. Each limit is a fraction by which a loss may be higher.
pub(super) struct Limits {
    /// No search is needed if its loss is at most this far above its loss on random rows.
    no_harder: f64,
    /// Nor is one needed if its loss is below this fraction of a constant's.
    nearly_exact: f64,
    /// The shares that it may keep, with the largest first. Each has a limit on the loss, over the best share's.
    /// That limit shrinks with what the model gains over a constant, so that recalling pure noise is never kept.
    shares: [(f64, f64); 3],
}

/// Later rows have trees of their own, so they need give nothing up for the rows within the period.
pub(super) const FOR_LATER_ROWS: Limits =
    Limits { no_harder: 0.02, nearly_exact: 0.0, shares: [(1.0, 0.0), (0.5, 0.06), (0.0, 0.0)] };
/// Without an id, one ensemble serves both new and known entities. The known ones lose much with each smaller share.
pub(super) const FOR_NEW_ENTITIES: Limits =
    Limits { no_harder: 0.1, nearly_exact: 0.01, shares: [(1.0, 0.04), (0.5, 0.04), (0.0, 0.0)] };

pub(super) struct CautiousStudy<'a> {
    /// Its report is of the whole average. Its runs are those to add to the ordinary ensemble, and there may be none.
    pub study: Study<'a>,
    /// The weight of the ordinary ensemble in that average.
    pub ordinary_share: f64,
    /// Whether the ordinary ensemble did much worse on these rows than on random rows.
    pub is_harder: bool,
}

/// Validates on the holdout of `plan`. `ordinary` must have planned a refit.
pub(super) fn study<'a>(
    fit_rows: FitRows<'a, '_>,
    plan: SearchPlan,
    ordinary: &Study,
    limits: &Limits,
) -> Result<CautiousStudy<'a>> {
    let context = fit_rows.with_plan(&plan);
    let candidates = candidate_params(&context);
    let reporter = search_reporter(&context, &candidates);
    let folds = Folds::prepare(context, &reporter)?;

    let ordinary_runs = ordinary.planned_runs();
    let mut search = folds.try_ensemble(ordinary_runs.iter().map(|run| (run.trial_params.clone(), run.weight)))?;
    let results = search.result_of_ensemble(&plan)?.zip(ordinary.report.result());
    let is_harder = results.is_some_and(|(unlike, random)| !unlike.is_within(limits.no_harder, random));

    let (mut runs, mut ordinary_share) = (Vec::new(), 1.0);
    let is_nearly_exact = results.is_some_and(|(unlike, _)| unlike.gain_over_start() > 1.0 - limits.nearly_exact);
    if is_harder && !is_nearly_exact {
        let mut cautious = choose_ensemble(&folds, &plan, candidates)?;
        runs = plan_refits(&context, &cautious);
        search.candidates.append(&mut cautious.candidates);
        search.found_split |= cautious.found_split;
        ordinary_share = choose_share(&mut search, &plan, [ordinary_runs, &runs], limits)?;
        runs.iter_mut().for_each(|run| run.weight *= 1.0 - ordinary_share);
        runs.retain(|run| run.weight > 0.0);
    }
    let (report, hybrid) = conclude(fit_rows, &folds, &mut search, (!plan.holdout.is_later()).then_some(ordinary))?;
    let study = Study { plan: plan.clone(), report, outcome: Outcome::Planned(runs), hybrid };
    Ok(CautiousStudy { study, ordinary_share, is_harder })
}

impl<'a> CautiousStudy<'a> {
    /// Returns one study whose runs are the whole average.
    pub fn merge(self, ordinary: &Study) -> Study<'a> {
        let scaled = |run: &FinalRun| FinalRun { weight: self.ordinary_share * run.weight, ..run.clone() };
        let mut runs: Vec<FinalRun> = ordinary.planned_runs().iter().map(scaled).collect();
        runs.retain(|run| run.weight > 0.0);
        runs.extend_from_slice(self.study.planned_runs());
        runs.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        Study { outcome: Outcome::Planned(runs), ..self.study }
    }
}

/// Returns the largest share that the ordinary runs may keep, and leaves `search` with the weights for that share.
/// The search has a candidate for each of the ordinary runs, and then for each of the cautious ones.
fn choose_share(
    search: &mut Search,
    plan: &SearchPlan,
    [ordinary, cautious]: [&[FinalRun]; 2],
    limits: &Limits,
) -> Result<f64> {
    let weights_at = |share: f64| -> Vec<f64> {
        let cautious_weights = cautious.iter().map(|run| (1.0 - share) * run.weight);
        ordinary.iter().map(|run| share * run.weight).chain(cautious_weights).collect()
    };
    let mut results = Vec::new();
    for (share, limit) in limits.shares {
        search.set_weights(&weights_at(share));
        results.extend(search.result_of_ensemble(plan)?.map(|result| (share, limit, result)));
    }
    let is_good = |&&(_, limit, result): &&(f64, f64, TrialResult)| {
        results.iter().all(|&(_, _, other)| result.excess_over(other) <= limit * other.gain_over_start())
    };
    let good = results.iter().find(is_good);
    let share = good.map_or(0.0, |&(share, ..)| share);
    search.set_weights(&weights_at(share));
    search.drop_unweighted_candidates();
    Ok(share)
}
