//! Runs a search's trials: a boosting run for each candidate on each validation fold.

use gbm_base::Result;
use gbm_model::model::ObjectiveKind;
use gbm_shard::RowSplit;
use gbm_shard::requests::counts::RowCounts;

use super::candidates::{Candidate, Search, Trial};
use super::selection::{drop_useless_candidates, weight_candidates};
use crate::boost::RunRows;
use crate::context::FitContext;
use crate::parallel;
use crate::plan::BoostParams;
use crate::progress::Reporter;
use crate::text_features::encode_text_features;

/// Tries each of `candidates` on `splits`, and returns those that earn a weight in the ensemble.
pub(crate) fn run_search<'a, 'b>(
    context: &FitContext<'a, 'b>,
    candidates: Vec<BoostParams>,
    splits: &[RowSplit],
    reporter: &'b Reporter<'a>,
) -> Result<Search<'a, 'b>> {
    let train_counts = splits.iter().map(|split| context.dataset.count(&split.train)).collect::<Result<Vec<_>>>()?;
    let mut search = Search {
        candidates: candidates
            .into_iter()
            .map(|params| Candidate { params, trials: Vec::new(), weight: 0.0 })
            .collect(),
        inverse_temperature: 1.0,
        found_split: false,
        validation_rows: train_counts.iter().map(|train| context.counts.len() - train.len()).collect(),
    };

    let n_screening = context.plan.n_screening_folds.min(splits.len());
    run_trials(&mut search, context, &splits[..n_screening], &train_counts[..n_screening], reporter)?;
    if splits.len() > n_screening {
        drop_useless_candidates(&mut search, context)?;
        run_trials(&mut search, context, &splits[n_screening..], &train_counts[n_screening..], reporter)?;
    }
    weight_candidates(&mut search, context)?;
    Ok(search)
}

/// Gives every candidate a trial on each of `splits`.
fn run_trials<'a, 'b>(
    search: &mut Search<'a, 'b>,
    context: &FitContext<'a, 'b>,
    splits: &[RowSplit],
    train_counts: &[RowCounts],
    reporter: &'b Reporter<'a>,
) -> Result<()> {
    let (plan, n_folds, candidates) = (context.plan, splits.len(), &search.candidates);
    // Without a refit, a trial becomes the final model. It must then predict the test rows, and give Cox's baseline.
    let test = context.test_rows.filter(|_| !plan.refit);
    let needs_cox_baseline = context.loss_stats.objective == ObjectiveKind::Cox && !plan.refit;
    let booster = context.booster(reporter, plan.matches_total || needs_cox_baseline);

    let concurrency = parallel::concurrent_runs(plan.rows);
    let encode_fold = |fold: usize| encode_text_features(context, &splits[fold].train, &train_counts[fold]);
    let text_encodings = parallel::map(n_folds, concurrency, encode_fold)?;
    let trials = parallel::map(candidates.len() * n_folds, concurrency, |index| {
        let (candidate, fold) = (&candidates[index / n_folds], index % n_folds);
        let rows = RunRows {
            train: &splits[fold].train,
            train_counts: &train_counts[fold],
            validation: Some(&splits[fold].held_out),
            test,
            text_encodings: &text_encodings[fold],
        };
        let params = candidate.params.with_seed_variant(candidate.trials.len() + fold);
        let (mut run, scores) = booster.run(&params, rows)?;
        if plan.refit {
            run.trees.clear();
        }
        Ok(Trial { run, scores })
    })?;
    for (index, trial) in trials.into_iter().enumerate() {
        search.found_split |= trial.run.found_split;
        search.candidates[index / n_folds].trials.push(trial);
    }
    Ok(())
}
