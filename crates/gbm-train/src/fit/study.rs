//! A study: a search among presets on one holdout, with what it measured and the runs that it chose.

use gbm_base::Result;
use gbm_model::model::ObjectiveKind;

use super::trend;
use crate::boost::RunRows;
use crate::context::{FitContext, FitRows};
use crate::ensemble::{Ensemble, Member, blend};
use crate::finish::{Fit, FitReport, sample_validation_rows};
use crate::hybrid::{Hybrid, add_other_members, try_pairs};
use crate::plan::{BoostParams, SearchPlan};
use crate::progress::Reporter;
use crate::search::{FinalRun, Folds, Search, Trial, halve_longest_run, optimism, plan_refits};
use crate::text_features::encode_text_features;
use crate::validation::Holdout;
use crate::{notes, parallel};

pub(super) struct Study<'a> {
    pub plan: SearchPlan,
    pub report: FitReport,
    pub outcome: Outcome<'a>,
    /// The members that are not trees, if any earned a share. They are fitted to all the rows already.
    pub hybrid: Option<Hybrid>,
}

pub(super) enum Outcome<'a> {
    /// Without a refit, the ensemble is ready.
    Trained(Ensemble<'a>),
    /// These runs are still to be boosted on all the rows.
    Planned(Vec<FinalRun>),
}

impl<'a> Study<'a> {
    /// Tries each preset of the plan. Without validation rows, it boosts the only one.
    pub fn run(fit_rows: FitRows<'a, '_>, plan: SearchPlan) -> Result<Self> {
        let context = fit_rows.with_plan(&plan);
        let mut candidates = candidate_params(&context);
        if plan.holdout == Holdout::None {
            let only_run = FinalRun::unvalidated(candidates.remove(0));
            let params = only_run.params.clone();
            let ensemble = boost_on_all_rows(&context, &[only_run], false, None)?;
            let report = FitReport::new(params, ensemble.members[0].run.history());
            return Ok(Self { plan, report, outcome: Outcome::Trained(ensemble), hybrid: None });
        }
        let reporter = search_reporter(&context, &candidates);
        let folds = Folds::prepare(context, &reporter)?;
        let mut search = choose_ensemble(&folds, &plan, candidates)?;
        let (report, mut hybrid) = conclude(fit_rows, &folds, &mut search, None)?;
        let outcome = if plan.refit {
            Outcome::Planned(plan_refits(&context, &search))
        } else {
            let Trial { run, scores } = search.candidates.swap_remove(0).trials.swap_remove(0);
            let rows = folds.trial_rows().next().expect("a search has a fold");
            Outcome::Trained(blend(&context, rows, vec![Member { weight: 1.0, run }], &mut [scores], hybrid.as_mut())?)
        };
        Ok(Self { plan: plan.clone(), report, outcome, hybrid })
    }

    /// Returns the runs that are still to be boosted on all the rows.
    pub fn planned_runs(&self) -> &[FinalRun] {
        match &self.outcome {
            Outcome::Trained(_) => &[],
            Outcome::Planned(runs) => runs,
        }
    }

    /// Boosts the chosen runs on all the rows, unless the study has its ensemble already.
    pub fn into_fit(self, fit_rows: FitRows<'a, '_>) -> Result<Fit<'a>> {
        let Self { plan, mut report, outcome, mut hybrid } = self;
        let ensemble = match outcome {
            Outcome::Trained(ensemble) => ensemble,
            Outcome::Planned(refits) if refits.is_empty() => {
                return Ok(Fit { plan, ensemble: Ensemble::default(), hybrid, report });
            }
            Outcome::Planned(mut refits) => {
                report.params = refits[0].params.clone();
                halve_longest_run(&mut refits);
                boost_on_all_rows(&fit_rows.with_plan(&plan), &refits, true, hybrid.as_mut())?
            }
        };
        report.notes.extend(notes::on_splits(&ensemble, &report));
        Ok(Fit { plan, ensemble, hybrid, report })
    }
}

/// Tries `candidates` on the folds, and returns those that earn a weight in the ensemble.
///
/// A split on the time carries the latest level forward. That helps if the level drifts, and harms if it only wavers.
/// So where the plan allows it, the first candidate is tried without the time too, and the others follow the winner.
pub(super) fn choose_ensemble<'a, 'b>(
    folds: &Folds<'a, 'b>,
    plan: &SearchPlan,
    mut candidates: Vec<BoostParams>,
) -> Result<Search<'a, 'b>> {
    let without_time = |params: &BoostParams| {
        let mut params = params.clone();
        params.tree.constraints.ignored_features.extend(&plan.optional_features);
        params
    };
    let mut search = folds.start_search();
    if !plan.optional_features.is_empty() {
        let first = candidates.remove(0);
        folds.screen(&mut search, [first.clone(), without_time(&first)])?;
        if search.result_of(0).zip(search.result_of(1)).is_some_and(|(with, without)| without.loss < with.loss) {
            candidates = candidates.iter().map(without_time).collect();
        }
    }
    folds.screen(&mut search, candidates)?;
    if folds.context.dataset.job.config.hybrid {
        try_pairs(folds, &mut search)?;
    }
    folds.finish_search(&mut search)?;
    Ok(search)
}

/// Returns the reporter for a search among `candidates`.
pub(super) fn search_reporter<'a>(context: &FitContext<'a, '_>, candidates: &[BoostParams]) -> Reporter<'a> {
    let plan = context.plan;
    let max_rounds = candidates.iter().map(|params| params.rounds * plan.n_folds).sum();
    Reporter::new(context.dataset.job.monitor, (!plan.stops_early).then_some(max_rounds), false)
}

/// Finishes a search whose trees are chosen: measures their drift, and adds any other members that earn a share.
/// `also_serves` is the study of any other kind of row that the same members will predict.
pub(super) fn conclude<'a, 'b>(
    fit_rows: FitRows,
    folds: &Folds<'a, 'b>,
    search: &mut Search<'a, 'b>,
    also_serves: Option<&Study>,
) -> Result<(FitReport, Option<Hybrid>)> {
    let (context, plan) = (&folds.context, folds.context.plan);
    let loss_of_trees = search.score_ensemble(plan)?;
    let drift = trend::measure(fit_rows, folds, search, plan)?;
    let (mut hybrid, mut measured_loss) = (None, loss_of_trees);
    if context.dataset.job.config.hybrid {
        let limits = also_serves.map(|study| study.hybrid.as_ref().map_or(&[][..], |hybrid| &hybrid.blend.members));
        hybrid = add_other_members(folds, search, limits, drift.is_some())?;
        measured_loss = search.score_ensemble(plan)?;
    }
    Ok((FitReport { loss_of_trees, drift, ..measure(context, search, measured_loss)? }, hybrid))
}

/// Returns what the validation rows say about the chosen ensemble, which must have been scored as `measured_loss`.
fn measure(context: &FitContext, search: &mut Search, measured_loss: Option<f64>) -> Result<FitReport> {
    let &FitContext { dataset, loss_stats, plan, .. } = context;
    let mut report = FitReport::new(search.best().params.clone(), search.best().trials[0].run.history());
    (report.measured_loss, report.starting_loss) = (measured_loss, search.starting_loss());
    report.n_folds = search.validation_rows.len();
    let mut optimism = optimism::of_early_stopping(search);
    if loss_stats.objective == ObjectiveKind::LogLoss && report.params.metric.is_none() && report.n_folds > 1 {
        optimism += optimism::of_weighting(search, plan.presets.len() + search.other_members.len());
    }
    report.validation_loss = report.measured_loss.map(|loss| loss + optimism);
    if let Some((init_model, starting_loss)) = dataset.job.init_model.zip(report.starting_loss)
        && plan.holdout != Holdout::Marked
        && report.params.metric.is_none()
    {
        let factor = optimism::of_init_model(&init_model.data.summary, starting_loss);
        report.validation_loss = report.validation_loss.map(|loss| loss * factor);
    }

    // Cross-validation returns no model, so it needs neither intervals nor notes.
    if context.test_rows.is_some() {
        return Ok(report);
    }
    if loss_stats.objective.predicts_the_target() {
        let runs = search.best().trials.iter().map(|trial| trial.scores.run);
        report.validation_sample = sample_validation_rows(context, runs, search.total_validation_rows())?;
    }
    // The latest rows have been followed for the shortest time, so they could give only the start of the baseline.
    if loss_stats.objective == ObjectiveKind::Cox && matches!(plan.holdout, Holdout::Random { .. }) {
        report.validation_risks = Some(search.validation_risks()?);
    }
    if plan.refit && plan.effort.is_some() && matches!(plan.holdout, Holdout::Random { by_group: false, .. }) {
        report.held_out_fraction = search.validation_rows[0] as f64 / dataset.observations(context.counts) as f64;
    }
    report.notes = notes::on_search(context, search, report.measured_loss);
    Ok(report)
}

/// Boosts each of `runs` on all the rows of the fit, and blends them.
fn boost_on_all_rows<'a>(
    context: &FitContext<'a, '_>,
    runs: &[FinalRun],
    is_refit: bool,
    hybrid: Option<&mut Hybrid>,
) -> Result<Ensemble<'a>> {
    let &FitContext { dataset, rows, counts, test_rows, .. } = context;
    let planned_rounds = runs.iter().map(|run| run.params.rounds + run.expected_gam_rounds).sum();
    let reporter = &Reporter::new(dataset.job.monitor, Some(planned_rounds), is_refit);
    let text_encodings = &encode_text_features(context, rows, counts)?;
    let run_rows = RunRows { train: rows, train_counts: counts, validation: None, test: test_rows, text_encodings };
    let costs: Vec<f64> = runs.iter().map(FinalRun::cost).collect();
    let results = parallel::map_longest_first(&costs, parallel::concurrent_runs(counts.len()), |index| {
        let (run, scores) = context.booster(reporter, true).run(&runs[index].params, run_rows)?;
        Ok((Member { weight: runs[index].weight, run }, scores))
    })?;
    let (members, mut scores): (Vec<_>, Vec<_>) = results.into_iter().unzip();
    blend(context, run_rows, members, &mut scores, hybrid)
}

/// Returns the settings of each preset in the plan, each with a different seed.
///
/// The user's options can make two presets the same, and then only the first is returned.
pub(super) fn candidate_params(context: &FitContext) -> Vec<BoostParams> {
    let mut distinct: Vec<BoostParams> = Vec::new();
    for preset in &context.plan.presets {
        let params = BoostParams::resolve(context.dataset, context.loss_stats, context.plan, preset);
        if !distinct.iter().any(|earlier| BoostParams { rounds: params.rounds, ..earlier.clone() } == params) {
            distinct.push(params);
        }
    }
    // The search varies the seed again by the fold, which takes the low bits.
    distinct.iter().enumerate().map(|(index, params)| params.with_seed_variant(index << 8)).collect()
}
