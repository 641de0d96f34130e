//! Combines the final boosting runs into one ensemble, and measures the ensemble's predictions.

use gbm_base::Result;
use gbm_model::metric::OwnedMetricRows;
use gbm_model::model::ObjectiveKind;
use gbm_shard::Role;
use gbm_shard::requests::blend::BlendMember;

use crate::boost::{RiskSetTotals, Run, RunRows, Scores};
use crate::context::FitContext;
use crate::hybrid::{Hybrid, score_blend};

pub(crate) struct Member<'a> {
    /// The factor on the run's trees.
    pub weight: f64,
    pub run: Run<'a>,
}

/// A weighted sum of boosting runs on the same rows.
#[derive(Default)]
pub(crate) struct Ensemble<'a> {
    /// The members, with the largest weight first. They all have the same base scores.
    pub members: Vec<Member<'a>>,
    /// A constant that is added to every raw score. The model spreads it over its trees.
    pub intercept: f64,
    pub train_loss: Option<f64>,
    pub test_predictions: Option<OwnedMetricRows>,
    /// For Cox's loss, the risk sets of the training rows.
    pub train_risks: Option<RiskSetTotals>,
}

impl Ensemble<'_> {
    /// Returns the total rounds of all the members.
    pub fn rounds(&self) -> usize {
        self.members.iter().map(|member| member.run.rounds).sum()
    }
}

/// Adds up the members' scores by their weights, and returns the ensemble.
///
/// `scores` has an entry for each member, which was boosted on `rows`. The sum overwrites the first entry. With
/// `hybrid`, the losses and the predictions are those of the whole hybrid model.
pub(crate) fn blend<'a>(
    context: &FitContext,
    rows: RunRows,
    members: Vec<Member<'a>>,
    scores: &mut [Scores],
    hybrid: Option<&mut Hybrid>,
) -> Result<Ensemble<'a>> {
    let mut weights: Vec<BlendMember> = scores
        .iter()
        .zip(&members)
        .map(|(scores, member)| BlendMember { run: scores.run, weight: member.weight })
        .collect();
    let (blended, first) = (&mut scores[0], &members[0]);

    let has_trees = members.iter().any(|member| member.run.rounds > 0);
    let intercept = if context.plan.matches_total && has_trees { blended.balancing_intercept(&weights)? } else { 0.0 };

    let (mut shift, mut hybrid_scores) = (intercept, None);
    if let Some(Hybrid { tree_share, blend }) = hybrid {
        let run = hybrid_scores.insert(score_blend(context, rows, &blended.base_scores, blend, true)?).run;
        weights.iter_mut().for_each(|member| member.weight *= *tree_share);
        weights.push(BlendMember { run, weight: 1.0 });
        shift = if context.plan.matches_total { blended.balancing_intercept(&weights)? } else { 0.0 };
        blend.intercept = shift - *tree_share * intercept;
    }

    let is_cox = context.loss_stats.objective == ObjectiveKind::Cox;
    let equals_first_run = weights.len() == 1 && first.weight == 1.0 && intercept == 0.0;
    let mut train_loss = first.run.losses[first.run.rounds].train_loss;
    if is_cox || !equals_first_run {
        blended.blend(Role::Train, &weights, shift)?;
        train_loss = Some(blended.update_gradients()?);
    }

    let mut train_risks = is_cox.then(RiskSetTotals::default);
    if let Some(totals) = &mut train_risks {
        blended.add_risks(Role::Train, totals)?;
    }
    let mut test_predictions = None;
    if blended.has(Role::Test) {
        blended.blend(Role::Test, &weights, shift)?;
        test_predictions = Some(blended.predict(Role::Test)?);
    }
    Ok(Ensemble { members, intercept, train_loss, test_predictions, train_risks })
}
