//! Measures a drift that trees cannot follow beyond their last row, so that the model can carry it forward.
//!
//! On a forward fold, a drift shows as errors that grow with the time since training ended. Seasons and chance do the
//! same on any one fold. So a drift counts only if three folds agree on its direction.

use gbm_base::Result;
use gbm_model::model::ObjectiveKind;
use gbm_shard::requests::trend::{Clock, SumDrift};

use crate::context::FitRows;
use crate::finish::Drift;
use crate::input::TimeUnit;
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
    let part = time.leading_part().map(|index| time.features[index]);
    let can_carry = part.is_some() || time.dating_features.is_empty();
    if !(predicts_mean && can_carry && dataset.may_add_trees() && fit_rows.test_rows.is_none()) {
        return Ok(None);
    }
    let timeline = Timeline::measure(dataset, fit_rows.rows)?;
    // The trees have the trend within a year from the months, so they miss only that from one year to the next.
    let clock = part.map(|part| {
        let units = (part.unit != TimeUnit::Whole).then(|| (time.origin(), part.length));
        Clock { start: timeline.last_time, end: timeline.last_time, units }
    });
    let first_look = drift_by_fold(fit_rows, folds, search, clock)?;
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
    let drifts = drift_by_fold(fit_rows, &folds, &search, clock)?;
    if drifts.len() < FOLDS || !agree(&drifts) {
        return Ok(None);
    }
    // The mean is shrunk by as much as the folds' disagreement could explain.
    let mean = drifts.iter().map(|drift| drift.size).sum::<f64>() / FOLDS as f64;
    let squares: f64 = drifts.iter().map(|drift| (drift.size / mean - 1.0).powi(2)).sum();
    let size = mean * (1.0 - squares / (FOLDS * (FOLDS - 1)) as f64);
    // A drift that has nearly stopped must not be carried at its old speed.
    let size = size * (MAX_OVER_LATEST * drifts[0].size / size).min(1.0);
    Ok(Some(match time.leading_part().zip(part) {
        Some((index, part)) => {
            let (last, history) = (time.feature_values(timeline.last_time)[index], timeline.span() / part.length);
            Drift::Slope { part, slope: size, last, history }
        }
        None => Drift::Level(size),
    }))
}

fn agree(drifts: &[FoldDrift]) -> bool {
    drifts.iter().all(|drift| drift.size > 0.0) || drifts.iter().all(|drift| drift.size < 0.0)
}

/// Regresses each fold's errors on the time since its training rows or, without a `clock`, on a constant.
/// A fold in which no time passes is left out.
fn drift_by_fold(fit_rows: FitRows, folds: &Folds, search: &Search, clock: Option<Clock>) -> Result<Vec<FoldDrift>> {
    let (dataset, has_log_link) = (fit_rows.dataset, fit_rows.loss_stats.objective.has_log_link());
    let mut drifts = Vec::new();
    for (trial, rows) in search.best().trials.iter().zip(folds.trial_rows()) {
        let start = Timeline::measure(dataset, rows.train)?.last_time;
        let clock = clock.map(|clock| Clock { start, ..clock });
        let sums = dataset.shard.ask(&SumDrift { run: trial.scores.run, has_log_link, clock })?;
        let (products, size) = (sums.products.value(), sums.products.value() / sums.time_squares.value());
        if size.is_finite() {
            drifts.push(FoldDrift { size, explained_fraction: size * products / sums.error_squares.value() });
        }
    }
    Ok(drifts)
}
