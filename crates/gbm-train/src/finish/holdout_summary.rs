//! Says in words which rows were held out, and why.

use gbm_base::error::quote_list;
use gbm_model::model::HoldoutSummary;
use gbm_model::model::describe::three_digits;

use super::fit_result::Fit;
use crate::entities::{Entities, Evidence};
use crate::input::BinnedDataset;
use crate::validation::Holdout;

/// Describes the holdout of the `reported` fit.
pub(crate) fn describe_holdout(
    dataset: &BinnedDataset,
    fits: &[Fit],
    reported: usize,
    entities: Option<&Entities>,
) -> Option<HoldoutSummary> {
    let words = Words { dataset, entities };
    let Fit { plan, report, .. } = &fits[reported];
    let rows = words.rows(plan.holdout, report.n_folds)?;
    let reasons = words.reasons(plan.holdout);
    let because = if reasons.is_empty() { String::new() } else { format!(", because {}", reasons.join(" and ")) };
    let mut explanation = format!("Training was validated on {rows}{because}.");

    let has_time = fits.iter().any(|fit| fit.plan.holdout.is_later());
    for (_, other) in fits.iter().enumerate().filter(|&(index, _)| index != reported) {
        let served = match other.plan.holdout {
            Holdout::Later { .. } => "later rows",
            Holdout::Random { by_group: true, .. } if words.has_id() => "unseen ids",
            _ if !has_time => "known ids",
            _ if words.has_id() => "known ids within the period",
            _ => "rows within the period",
        };
        let rows = words.rows(other.plan.holdout, other.report.n_folds)?;
        let loss = other
            .report
            .validation_loss
            .map(|loss| format!(", with a loss of {}", three_digits(loss)))
            .unwrap_or_default();
        explanation += &format!(" The trees for {served} were validated on {rows}{loss}.");
    }
    let baseline_loss = report.starting_loss.filter(|_| dataset.job.init_model.is_none());
    let is_random = matches!(fits[0].plan.holdout, Holdout::Random { by_group: false, .. });
    let loss_on_random_rows = fits[0].report.validation_loss.filter(|_| is_random);
    Some(HoldoutSummary { rows, explanation, baseline_loss, loss_on_random_rows })
}

struct Words<'a> {
    dataset: &'a BinnedDataset<'a>,
    entities: Option<&'a Entities>,
}

impl Words<'_> {
    /// Returns a phrase for the validation rows of all the folds.
    fn rows(&self, holdout: Holdout, n_folds: usize) -> Option<String> {
        let time = self.dataset.time.as_ref().map_or("", |time| &time.name);
        Some(match holdout {
            Holdout::None => return None,
            Holdout::Marked => "the rows that the option 'validation' marks".into(),
            Holdout::Random { by_group: true, .. } => format!("the rows of {}", self.other_groups()),
            Holdout::Random { fraction, .. } if n_folds == 1 => {
                format!("a random {:.0}% of the rows", 100.0 * fraction)
            }
            Holdout::Random { .. } => format!("{n_folds} random folds of the rows"),
            Holdout::Later { by_group: true, .. } => format!("the latest rows by {time} of {}", self.other_groups()),
            Holdout::Later { .. } => format!("the latest rows by {time}"),
        })
    }

    fn other_groups(&self) -> String {
        match self.entities.map(|entities| &entities.evidence) {
            Some(&Evidence::Id(feature)) => format!("unseen values of {}", self.names(&[feature])),
            Some(Evidence::Values(features)) => format!("unseen entities (told apart by {})", self.names(features)),
            None => "unseen groups".into(),
        }
    }

    fn reasons(&self, holdout: Holdout) -> Vec<String> {
        let mut reasons = Vec::new();
        if let Some(time) = self.dataset.time.as_ref().filter(|_| holdout.is_later()) {
            reasons.push(match time.is_given {
                true => "the rows were given times".into(),
                false => "the features include a time".into(),
            });
            let gap = self.dataset.job.config.gap.as_ref();
            reasons.extend(gap.map(|gap| format!("a target is known only after a gap of {}", quote_list([gap]))));
        }
        if holdout.is_by_group() {
            reasons.push(match self.entities.map(|entities| &entities.evidence) {
                Some(Evidence::Id(_)) => "the same ids repeat".into(),
                Some(Evidence::Values(_)) => "the same entities repeat".into(),
                None => "the option 'group' was given".into(),
            });
        }
        reasons
    }

    fn has_id(&self) -> bool {
        matches!(self.entities, Some(Entities { evidence: Evidence::Id(_), .. }))
    }

    fn names(&self, features: &[usize]) -> String {
        quote_list(features.iter().map(|&feature| &self.dataset.mapper.features[feature].name))
    }
}
