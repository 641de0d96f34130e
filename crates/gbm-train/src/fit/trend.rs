//! Measures a drift that trees cannot follow beyond their last row, so that the model can carry it forward.
//!
//! On a forward fold, a drift shows as errors that grow with the time since training ended. Seasons and chance do the
//! same on any one fold. So a drift counts only if three folds agree on its direction.

use gbm_base::Result;
use gbm_model::model::ObjectiveKind;
use gbm_shard::requests::trend::SumDrift;

use crate::context::FitRows;
use crate::finish::Drift;
use crate::plan::SearchPlan;
use crate::progress::Reporter;
use crate::search::{Folds, Search};
use crate::validation::{Holdout, Timeline};

const FOLDS: usize = 3;
/// Further folds are tried only if a drift explains this fraction of the squared errors on the search's own folds.
const MIN_EXPLAINED_FRACTION: f64 = 0.02;
/// The drift that is carried is at most this multiple of the drift on the latest fold.
const MAX_OVER_LATEST: f64 = 2.0;

/// The best drift on one fold.
struct FoldDrift {
    size: f64,
    explained_fraction: f64,
}

/// Returns the drift that the chosen ensemble of `search` misses, if the model can carry one and there is one.
/// The ensemble must have been scored.
pub(super) fn measure(fit_rows: FitRows, folds: &Folds, search: &Search, plan: &SearchPlan) -> Result<Option<Drift>> {
    let (dataset, objective) = (fit_rows.dataset, &fit_rows.loss_stats.objective);
    let (Holdout::Later { fraction, .. }, Some(time)) = (plan.holdout, &dataset.time) else { return Ok(None) };
    let predicts_mean =
        *objective == ObjectiveKind::SquaredError || (objective.has_log_link() && objective.formula().is_none());
    // Without the time as a feature, the model can only move to the latest level. Other features may have done that.
    let is_slope = !time.features.is_empty();
    let can_carry = is_slope || time.dating_features.is_empty();
    if !(predicts_mean && can_carry && dataset.may_add_trees() && fit_rows.test_rows.is_none()) {
        return Ok(None);
    }
    let first_look = drift_by_fold(fit_rows, folds, search, is_slope)?;
    let explained = first_look.iter().map(|drift| drift.explained_fraction).sum::<f64>() / first_look.len() as f64;
    if !(explained >= MIN_EXPLAINED_FRACTION && agree(&first_look)) {
        return Ok(None);
    }

    let plan = SearchPlan { holdout: Holdout::Later { fraction, by_group: false }, n_folds: FOLDS, ..plan.clone() };
    let reporter = Reporter::silent();
    let folds = Folds::prepare(fit_rows.with_plan(&plan), &reporter)?;
    // If the ensemble splits on the time, it has the latest level already, and only the drift from there is left.
    let mut search = folds.try_ensemble([(search.best().fixed_params(), 1.0)].into_iter())?;
    search.score_ensemble(&plan)?;
    let drifts = drift_by_fold(fit_rows, &folds, &search, is_slope)?;
    if drifts.len() < FOLDS || !agree(&drifts) {
        return Ok(None);
    }
    // The mean is shrunk by as much as the folds' disagreement could explain.
    let mean = drifts.iter().map(|drift| drift.size).sum::<f64>() / FOLDS as f64;
    let squares: f64 = drifts.iter().map(|drift| (drift.size / mean - 1.0).powi(2)).sum();
    let size = mean * (1.0 - squares / (FOLDS * (FOLDS - 1)) as f64);
    // A drift that has nearly stopped must not be carried at its old speed.
    let size = size * (MAX_OVER_LATEST * drifts[0].size / size).min(1.0);
    let timeline = Timeline::measure(dataset, fit_rows.rows)?;
    Ok(Some(match is_slope {
        true => Drift::Slope { slope: size, last_time: timeline.last_time, history: timeline.span() },
        false => Drift::Level(size),
    }))
}

fn agree(drifts: &[FoldDrift]) -> bool {
    let is_finite = drifts.iter().all(|drift| drift.size.is_finite());
    is_finite && (drifts.iter().all(|drift| drift.size > 0.0) || drifts.iter().all(|drift| drift.size < 0.0))
}

/// Regresses each fold's errors on the time since its training rows or, without `is_slope`, on a constant.
fn drift_by_fold(fit_rows: FitRows, folds: &Folds, search: &Search, is_slope: bool) -> Result<Vec<FoldDrift>> {
    let (dataset, has_log_link) = (fit_rows.dataset, fit_rows.loss_stats.objective.has_log_link());
    let last_time = Timeline::measure(dataset, fit_rows.rows)?.last_time;
    let mut drifts = Vec::new();
    for (trial, train_rows) in search.best().trials.iter().zip(folds.training_rows()) {
        let period = [Timeline::measure(dataset, train_rows)?.last_time, last_time];
        let sums =
            dataset.shard.ask(&SumDrift { run: trial.scores.run, has_log_link, period: is_slope.then_some(period) })?;
        let size = sums.products.value() / sums.time_squares.value();
        drifts.push(FoldDrift { size, explained_fraction: size * sums.products.value() / sums.error_squares.value() });
    }
    Ok(drifts)
}
