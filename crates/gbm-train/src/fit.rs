//! The steps of training, from a job to a model.
//!
//! With validation rows, a fit searches among presets and then refits the chosen ones on all its rows.
//! Without them, it is one boosting run.

use gbm_base::{Result, threads};
use gbm_model::Model;
use gbm_model::model::ObjectiveKind;
use gbm_shard::{RowSplit, Selection, Shard};

use crate::boost::{RunRows, measure_loss};
use crate::context::FitContext;
use crate::ensemble::{Ensemble, Member, blend};
use crate::finish::{Fit, FitReport, build_model, sample_validation_rows};
use crate::input::{BinnedDataset, Job, Purpose, bin_dataset};
use crate::plan::{BoostParams, SearchPlan};
use crate::progress::Reporter;
use crate::search::{FinalRun, Trial, plan_refits, run_search};
use crate::text_features::encode_text_features;
use crate::validation::{Holdout, choose_holdout, validation_splits};
use crate::{notes, parallel};

/// Trains a model on the shard's rows. Returns `None` if no row is usable, or if all are marked for validation.
pub fn train(job: Job, shard: &dyn Shard) -> Result<Option<Model>> {
    let Some(dataset) = bin_dataset(job, shard, Purpose::Train)? else { return Ok(None) };
    let fit_and_build = || {
        let Some(mut fit) = fit(&dataset, &Selection::default(), None)? else { return Ok(None) };
        fit.notes.extend(notes::on_table(&dataset, fit.rows)?);
        let model = build_model(fit, &dataset)?;
        model.notes().for_each(|note| job.monitor.note(note));
        Ok(Some(model))
    };
    // A thread of the pool must not wait for a scan or for another process. A local scan is over once the rows are
    // binned, so the rest of that training can move into the pool.
    if shard.scans_input() && !shard.is_remote() {
        threads::with_max_threads(job.config.threads, fit_and_build)
    } else {
        fit_and_build()
    }
}

/// Estimates the most memory that training takes beside its input, in bytes.
pub fn working_bytes(rows: usize, features: usize) -> usize {
    // A row has two copies of its bins, with room for some wider ones, and its scores, gradients and keys.
    let bytes_per_row = features * 5 / 2 + 80;
    let histogram_bytes = features * 6_144 * (rows / 20).clamp(2, 64);
    rows.saturating_mul(bytes_per_row).saturating_add(histogram_bytes)
}

/// Fits an ensemble to `rows`, and predicts `test_rows`. Returns `None` if all of `rows` are marked for validation.
pub(crate) fn fit<'a>(
    dataset: &BinnedDataset<'a>,
    rows: &Selection,
    test_rows: Option<&Selection>,
) -> Result<Option<Fit<'a>>> {
    let counts = &dataset.count(rows)?;
    if counts.validation_rows == counts.len() {
        return Ok(None);
    }
    let mut notes = dataset.notes.clone();
    let loss_stats = measure_loss(dataset, rows, counts)?;
    let holdout = choose_holdout(dataset, rows, counts, &mut notes)?;
    let plan = SearchPlan::choose(dataset, counts, holdout);
    let splits = validation_splits(dataset, rows, counts, holdout, plan.n_folds)?;

    let context = &FitContext { dataset, loss_stats: &loss_stats, plan: &plan, rows, counts, test_rows };
    let (ensemble, report) = match splits.is_empty() {
        true => fit_without_validation(context)?,
        false => fit_with_validation(context, &splits, &mut notes)?,
    };
    notes.extend(notes::on_splits(&ensemble, &report));
    Ok(Some(Fit { loss_stats, plan, rows: counts.len(), notes, ensemble, report }))
}

fn fit_without_validation<'a>(context: &FitContext<'a, '_>) -> Result<(Ensemble<'a>, FitReport)> {
    let params = candidate_params(context).remove(0);
    let only_run = FinalRun { weight: 1.0, params: params.clone(), expected_gam_rounds: 0 };
    let ensemble = boost_on_all_rows(context, &[only_run], false)?;
    let report = FitReport::new(params, ensemble.members[0].run.history());
    Ok((ensemble, report))
}

fn fit_with_validation<'a>(
    context: &FitContext<'a, '_>,
    splits: &[RowSplit],
    notes: &mut Vec<String>,
) -> Result<(Ensemble<'a>, FitReport)> {
    let &FitContext { dataset, loss_stats, plan, .. } = context;
    let candidates = candidate_params(context);
    let max_rounds = candidates.iter().map(|params| params.rounds * splits.len()).sum();
    let reporter = Reporter::new(dataset.job.monitor, (!plan.stops_early).then_some(max_rounds), false);
    let mut search = run_search(context, candidates, splits, &reporter)?;

    let mut report = FitReport::new(search.best().params.clone(), search.best().trials[0].run.history());
    report.validation_loss = search.score_ensemble(plan)?;
    // Cross-validation returns no model, so it needs neither intervals nor notes.
    let builds_model = context.test_rows.is_none();
    if builds_model && loss_stats.objective.predicts_the_target() {
        let runs = search.best().trials.iter().map(|trial| trial.scores.run);
        report.validation_sample = sample_validation_rows(dataset, runs, search.total_validation_rows())?;
    }
    if loss_stats.objective == ObjectiveKind::Cox && plan.holdout != Holdout::Marked {
        report.validation_risks = Some(search.validation_risks()?);
    }
    if builds_model {
        notes.extend(notes::on_search(context, &search, report.validation_loss, &reporter)?);
    }

    if !plan.refit {
        let Trial { run, scores } = search.candidates.swap_remove(0).trials.swap_remove(0);
        return Ok((blend(context, vec![Member { weight: 1.0, run }], &mut [scores])?, report));
    }
    let refits = plan_refits(context, &search);
    if plan.effort.is_some() && plan.holdout != Holdout::Marked {
        report.held_out_fraction = search.validation_rows[0] as f64 / context.counts.len() as f64;
    }
    // Dropping the search frees its trials' scores in the shards, before the refit needs that memory.
    drop(search);
    report.params = refits[0].params.clone();
    Ok((boost_on_all_rows(context, &refits, true)?, report))
}

/// Boosts each of `runs` on all the rows of the fit, and blends them.
fn boost_on_all_rows<'a>(context: &FitContext<'a, '_>, runs: &[FinalRun], is_refit: bool) -> Result<Ensemble<'a>> {
    let &FitContext { dataset, rows, counts, test_rows, .. } = context;
    let planned_rounds = runs.iter().map(|run| run.params.rounds + run.expected_gam_rounds).sum();
    let reporter = &Reporter::new(dataset.job.monitor, Some(planned_rounds), is_refit);
    let text_encodings = &encode_text_features(context, rows, counts)?;
    let run_rows = RunRows { train: rows, train_counts: counts, validation: None, test: test_rows, text_encodings };
    let results = parallel::map(runs.len(), parallel::concurrent_runs(counts.len()), |index| {
        let (run, scores) = context.booster(reporter, true).run(&runs[index].params, run_rows)?;
        Ok((Member { weight: runs[index].weight, run }, scores))
    })?;
    let (members, mut scores): (Vec<_>, Vec<_>) = results.into_iter().unzip();
    blend(context, members, &mut scores)
}

/// Returns the settings of each preset in the plan, each with a different seed.
///
/// The user's options can make two presets the same, and then only the first is returned.
fn candidate_params(context: &FitContext) -> Vec<BoostParams> {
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
