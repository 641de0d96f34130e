//! Decides how a set of rows is fitted: what is held out, what is tried on it, and whether all the rows are fitted after.

use gbm_base::Result;
use gbm_model::model::ObjectiveKind;
use gbm_model::options::declared::*;
use gbm_shard::requests::counts::RowCounts;
use gbm_shard::{FoldAssignment, RowSplit, Selection};

use crate::effort::{Budget, Effort};
use crate::holdout;
use crate::input::BinnedDataset;
use crate::recipe::PLAIN;

/// With fewer rows or groups than these, a holdout would cost more than it tells.
const MIN_ROWS_TO_CARVE: usize = 50;
const MIN_GROUPS_TO_CARVE: usize = 4;
const FOLDS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Holdout {
    None,
    Marked,
    Carved(f64),
}

pub(crate) struct Plan {
    pub holdout: Holdout,
    /// `None` for textbook boosting.
    pub effort: Option<Effort>,
    pub budget: Budget,
    pub stops: bool,
    pub refit: bool,
    /// Whether the predictions for the fitted rows are to add up to their targets.
    pub matches_total: bool,
    /// The rows that are not marked for validation.
    pub rows: usize,
    pub seed: u64,
}

impl Plan {
    /// `counts` are those of the selected rows.
    pub fn new(
        prepared: &BinnedDataset,
        selection: &Selection,
        counts: &RowCounts,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let (settings, rows) = (prepared.job.settings, counts.len() - counts.validation_rows);
        let holdout = choose_holdout(prepared, selection, counts, notes)?;
        let stops = holdout != Holdout::None && (!settings.has(N_TREES) || settings.has(EARLY_STOPPING));
        let effort = Effort::of(settings).filter(|effort| holdout != Holdout::None && (stops || effort.searches()));
        let refit = holdout != Holdout::None && settings.flag(REFIT).unwrap_or(holdout != Holdout::Marked);

        let mut budget = effort.unwrap_or(Effort::Fast).budget(rows, prepared.task.outputs);
        match effort {
            None => budget.recipes = vec![PLAIN],
            Some(effort) if effort.searches() && settings.has(N_TREES) => budget.recipes.insert(0, PLAIN),
            _ => {}
        }
        // Without a refit, the model is the run that its history describes. With `n_trees`, it has that many rounds.
        if !refit || settings.has(N_TREES) {
            budget.votes = 1;
        }
        if !refit || settings.has(VALIDATION_FRACTION) {
            budget.folds = 1;
        }
        // Where the user has set the start, or every step, the model is what those make.
        let is_set = settings.has(BASE_SCORE) || (settings.has(N_TREES) && settings.has(LEARNING_RATE));
        let objective = &prepared.task.objective;
        // The best predictions under a formula need not add up to the targets.
        let matches_total = objective.has_log_link() && objective.formula().is_none() && !is_set;
        Ok(Self {
            holdout,
            effort,
            budget,
            stops,
            refit,
            matches_total,
            rows,
            seed: settings.count(SEED).unwrap_or(0) as u64,
        })
    }

    /// The rows to validate on and the rows to fit, for each trial of a recipe.
    pub fn holdouts(&self, prepared: &BinnedDataset, rows: &Selection, counts: &RowCounts) -> Result<Vec<RowSplit>> {
        let share = match self.holdout {
            Holdout::None => return Ok(Vec::new()),
            Holdout::Marked => return Ok(vec![rows.split(&FoldAssignment::ValidationMask, 1)]),
            Holdout::Carved(share) => share,
        };
        let mut holdouts = Vec::new();
        if self.budget.folds > 1 {
            // The seed is not that of cross-validation's own folds, of which these rows may be all but one.
            let division = holdout::folds(prepared, rows, FOLDS, !self.seed)?;
            for sides in (0..self.budget.folds).map(|fold| rows.split(&division, fold as i64)) {
                // Large groups can leave a fold with no rows, or with most of them.
                if (1..=counts.len() / 2).contains(&prepared.count(&sides.held_out)?.len()) {
                    holdouts.push(sides);
                }
            }
        }
        if holdouts.len() < 2 {
            holdouts = vec![holdout::carve(prepared, rows, counts, share, self.seed)?];
        }
        Ok(holdouts)
    }
}

fn choose_holdout(
    prepared: &BinnedDataset,
    selection: &Selection,
    counts: &RowCounts,
    notes: &mut Vec<String>,
) -> Result<Holdout> {
    let settings = prepared.job.settings;
    let share = settings.number(VALIDATION_FRACTION);
    if counts.validation_rows > 0 {
        return Ok(Holdout::Marked);
    }
    if settings.has(VALIDATION) {
        notes.push("The option validation marks no usable row.".into());
    }
    if !prepared.job.carves() {
        if settings.has(GROUP) && prepared.task.objective != ObjectiveKind::LambdaRank {
            notes
                .push("With no holdout, the option group only affects features with more categories than bins.".into());
        }
        return Ok(Holdout::None);
    }
    let units = if settings.has(GROUP) { holdout::groups(prepared, selection)?.len() } else { counts.len() };
    let suffices = counts.len() >= MIN_ROWS_TO_CARVE && units >= MIN_GROUPS_TO_CARVE;
    if suffices || (share.is_some() && units >= 2) {
        return Ok(Holdout::Carved(share.unwrap_or((100_000.0 / counts.len() as f64).clamp(0.05, 0.2))));
    }
    let scarce = if units < counts.len() { "groups" } else { "rows" };
    notes.push(format!(
        "There were too few {scarce} for a holdout, so nothing was validated and training did not stop early."
    ));
    Ok(Holdout::None)
}
