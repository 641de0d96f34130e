//! Tries the members that are not trees on a search's folds, and refits those that earn a share of the model.

use std::borrow::Cow;

use gbm_base::Result;
use gbm_base::numeric::tasks;
use gbm_members::{Blend, Inputs, Member, Problem, Trial, try_members};
use gbm_model::model::ObjectiveKind;
use gbm_shard::requests::hybrid::AddBlend;
use gbm_tree::loss::build_objective;

use super::loss::SampleLoss;
use super::sample::Sample;
use super::shares::{Trust, choose_shares};
use crate::boost::{RunRows, Scores};
use crate::context::FitContext;
use crate::search::{Folds, OtherMember, Search, mean_gains};

/// A member follows a feature, and its own score, beyond their range in training by up to this fraction of that range.
const REACH: f64 = 0.1;
const REACH_OF_LATER_ROWS: f64 = 1.0;
/// If the time has more than this fraction of the trees' gains, the level wanders. A flexible member can then win on
/// one period by luck, so later rows get only the linear member.
const MAX_GAIN_OF_TIME: f64 = 0.02;

/// The part of one fit that is not trees.
pub(crate) struct Hybrid {
    /// The factor on the fit's trees. It and the shares of the blend's members add up to 1.
    pub tree_share: f64,
    pub blend: Blend,
}

/// Adds the other members to a search whose trees are chosen. Returns `None` if none of them earns a share.
///
/// If the model must also suit the rows of another holdout, `limits` has the members that were chosen there. No member
/// then gets a larger share than it has among those. `has_drift` is whether the trees will carry a drift.
pub(crate) fn add_other_members<'a, 'b>(
    folds: &Folds<'a, 'b>,
    search: &mut Search<'a, 'b>,
    limits: Option<&[(f64, Member)]>,
    has_drift: bool,
) -> Result<Option<Hybrid>> {
    let context = &folds.context;
    let (job, objective) = (&context.dataset.job, &context.loss_stats.objective);
    // Under these losses, a row's gradient depends on the other rows.
    let couples_rows = matches!(objective, ObjectiveKind::Cox | ObjectiveKind::LambdaRank);
    if couples_rows || limits.is_some_and(<[_]>::is_empty) {
        return Ok(None);
    }
    let gains = mean_gains(search);
    let mut sample = Sample::draw(folds, search, &gains)?;
    let (mut reach, mut is_only_linear) = (REACH, false);
    if let Some(time) = context.dataset.time.as_ref().filter(|_| context.plan.holdout.is_later()) {
        let gain_of_time: f64 = sample.remove_clocks(&time.dating_features).iter().map(|&feature| gains[feature]).sum();
        (reach, is_only_linear) = (REACH_OF_LATER_ROWS, gain_of_time > MAX_GAIN_OF_TIME * gains.iter().sum::<f64>());
    }
    let Some(((all_rows, sample_folds), inputs)) = sample.subsets().zip(Inputs::fit(&sample.features, reach)) else {
        return Ok(None);
    };
    let task = &context.dataset.task;
    let row_loss = build_objective(objective, task.outputs, job.custom_loss, task.gain);
    let Some(loss) = SampleLoss::new(objective, &*row_loss, &sample.rows) else {
        return Ok(None);
    };
    let fill = |feature: usize, out: &mut [f64]| {
        let values = sample.features.iter().find(|values| values.feature as usize == feature);
        out.copy_from_slice(&values.expect("the inputs come from these features").values);
    };
    let responses = loss.responses();
    let problem = &Problem {
        inputs: inputs.encode(sample.rows.len(), fill),
        feature_columns: inputs.features().into_iter().map(|(_, columns)| columns).collect(),
        loss: &loss,
        score_range: loss.score_range(&responses, reach),
        responses,
        response_kind: loss.response_kind,
        folds: sample_folds,
        all_rows,
        seed: job.config.seed,
        monitor: job.monitor,
    };
    let empty_blend = Blend::empty(problem, inputs, loss.score_unit);

    let trials = try_members(problem, is_only_linear)?;
    for trial in &trials {
        let score = |(member, rows): (&Member, RunRows)| {
            let blend = empty_blend.with_members(vec![(1.0, member.clone())]);
            score_blend(context, rows, &sample.base_scores, &blend, context.plan.matches_total)
        };
        let scores = trial.members.iter().zip(folds.trial_rows()).map(score).collect::<Result<_>>()?;
        search.other_members.push(OtherMember { weight: 0.0, scores });
    }
    let max_share = |trial: &Trial| {
        let is_same_kind = |(_, member): &&(f64, Member)| member.name() == trial.members[0].name();
        limits.map_or(1.0, |limits| limits.iter().find(is_same_kind).map_or(0.0, |(share, _)| *share))
    };
    let max_shares: Vec<f64> = trials.iter().map(max_share).collect();
    choose_shares(search, objective, &max_shares, Trust::of(context.plan, problem, has_drift))?;

    let members = final_members(search, &trials, problem, context.plan.refit)?;
    Ok((!members.is_empty())
        .then(|| Hybrid { tree_share: search.tree_share(), blend: empty_blend.with_members(members) }))
}

/// Returns the members that have a share, with their shares. A member whose refit fails gives its share to the trees.
fn final_members(search: &mut Search, trials: &[Trial], problem: &Problem, refit: bool) -> Result<Vec<(f64, Member)>> {
    let weights: Vec<f64> = search.other_members.iter().map(|member| member.weight).collect();
    let refits = tasks::map(trials.iter().zip(weights), usize::MAX, |(trial, weight)| match weight {
        0.0 => Ok(None),
        _ if refit => trial.refit(problem),
        _ => Ok(Some(trial.members[0].clone())),
    });
    let mut members = Vec::new();
    for (OtherMember { weight, .. }, refit) in search.other_members.iter_mut().zip(refits) {
        match refit? {
            Some(member) => members.push((*weight, member)),
            None => *weight = 0.0,
        }
    }
    Ok(members)
}

/// Returns a finished run on `rows`, whose scores are `base_scores` plus the predictions of `blend`.
pub(crate) fn score_blend<'b>(
    context: &FitContext<'_, 'b>,
    rows: RunRows,
    base_scores: &[f64],
    blend: &Blend,
    includes_train: bool,
) -> Result<Scores<'b>> {
    let mut scores = Scores::start_run(context.dataset, context.loss_stats, rows, true)?;
    scores.add_base_scores(base_scores.into())?;
    context.dataset.shard.ask(&AddBlend { run: scores.run, blend: Cow::Borrowed(blend), includes_train })?;
    scores.save_best(false)?;
    scores.end_boosting(includes_train)?;
    Ok(scores)
}
