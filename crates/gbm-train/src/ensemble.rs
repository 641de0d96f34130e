//! The runs that make a model, each with its weight.

use gbm_base::Result;
use gbm_model::metric::Predicted;
use gbm_model::model::ObjectiveKind;
use gbm_shard::Role;

use crate::boost::{Run, Scores};
use crate::fit::Fitter;
use crate::survival::RiskSetTotals;

pub(crate) struct Ensemble<'a> {
    /// The heaviest is first. All have the same base.
    pub members: Vec<(f64, Run<'a>)>,
    /// What the trees are to add to every score, beside their own values.
    pub shift: f64,
    pub train_loss: Option<f64>,
    pub test: Option<Predicted>,
    /// For Cox's loss, that of the fitted rows.
    pub exposure: Option<RiskSetTotals>,
}

impl<'a> Ensemble<'a> {
    /// The runs must have had the same rows. It leaves their weighted sum as the first one's scores.
    pub fn new(members: Vec<(f64, Run<'a>)>, scores: &mut [Scores], fitter: &Fitter) -> Result<Self> {
        let weights: Vec<_> = scores.iter().zip(&members).map(|(scores, &(weight, _))| (scores.run, weight)).collect();
        let (scores, (weight, lead)) = (&mut scores[0], &members[0]);
        let (mut shift, mut train_loss) = (0.0, lead.losses[lead.rounds].train_loss);
        if fitter.plan.matches_total && members.iter().any(|(_, run)| run.rounds > 0) {
            shift = scores.shortfall(&weights)?;
        }
        let mut exposure = (fitter.goal.objective == ObjectiveKind::Cox).then(RiskSetTotals::default);
        if exposure.is_some() || members.len() > 1 || *weight != 1.0 || shift != 0.0 {
            scores.blend(Role::Train, &weights, shift)?;
            train_loss = Some(scores.update_gradients()?);
        }
        exposure.iter_mut().try_for_each(|exposure| scores.add_exposure(Role::Train, exposure))?;
        let predict = || scores.blend(Role::Test, &weights, shift).and_then(|()| scores.predict(Role::Test));
        let test = scores.has(Role::Test).then(predict).transpose()?;
        Ok(Self { members, shift, train_loss, test, exposure })
    }

    pub fn rounds(&self) -> usize {
        self.members.iter().map(|(_, run)| run.rounds).sum()
    }
}
