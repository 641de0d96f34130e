//! Decides what a fit tries, from the option `effort` and the size of the table.

use gbm_base::Result;
use gbm_model::model::ObjectiveKind;
use gbm_shard::requests::counts::RowCounts;
use gbm_shard::{Selection, Together};

use super::presets::*;
use crate::config::{Effort, TrainConfig};
use crate::input::BinnedDataset;
use crate::validation::Holdout;

/// Held-out rows with this many events are enough to estimate Cox's baseline from.
pub(crate) const MIN_HELD_OUT_EVENTS: usize = 1_000;
/// On fewer rows than this, the choice among presets is mostly noise, and averaging takes little time.
const SMALL_TABLE_ROWS: usize = 2_000;
/// Tables with up to this many rows are often the groups of one query, a thousand at a time.
const GROUP_ROWS: usize = 400;

/// What one fit will do. A *trial* is one boosting run of a preset on one validation fold.
#[derive(Clone)]
pub(crate) struct SearchPlan {
    pub holdout: Holdout,
    /// Which rows cross fitting keeps together.
    pub together: Together,
    /// An id that the trees may not split on.
    pub ignored_id: Option<usize>,
    /// The features that say when a row was, if the search is to try leaving them out.
    pub optional_features: Vec<usize>,
    /// `None` for textbook boosting, in which no setting is chosen by validation.
    pub effort: Option<Effort>,
    /// Whether the validation loss decides the number of rounds.
    pub stops_early: bool,
    /// Whether the chosen presets are boosted again on all the rows.
    pub refit: bool,
    /// Whether an intercept makes the predictions for the training rows add up to their targets.
    pub matches_total: bool,
    /// The number of rows that the option `validation` does not mark or, if weights count rows, that they stand for.
    pub rows: usize,

    /// The presets to try. If their losses tie, the earlier one wins.
    pub presets: Vec<Preset>,
    /// The number of folds to validate on. Random folds are taken from five.
    pub n_folds: usize,
    /// Every preset is tried on this many folds. Only the useful ones are tried on the remaining folds.
    pub n_screening_folds: usize,
    /// The learning rate of a trial.
    pub learning_rate: f64,
    /// The fraction by which a trial's validation loss must fall to count as an improvement.
    pub tolerance: f64,
    /// A trial ends once its learning rates have added up to this since its last improvement.
    pub patience: f64,
    /// The most rounds of a trial at that learning rate.
    pub max_rounds: f64,
    /// The steps of greedy ensemble selection. Each preset's weight is a multiple of one over this.
    pub n_selection_steps: usize,
    /// Whether every preset that is about as good as the best gets a weight.
    pub averages_ties: bool,
    /// The factor on each preset's `row_sample`.
    pub row_sample_factor: f64,

    /// The refit divides a preset's learning rate by this number times the preset's weight.
    pub learning_rate_divisor: f64,
    /// The refit lowers the learning rates only as far as keeps the model to about this many rounds.
    pub round_budget: f64,
    /// The most leaves that the presets may have in the model, unless a single one needs more.
    pub leaf_budget: f64,
}

impl SearchPlan {
    /// Returns the plan for the rows that `counts` describes.
    pub fn choose(dataset: &BinnedDataset, rows: &Selection, counts: &RowCounts, holdout: Holdout) -> Result<Self> {
        let (config, objective) = (dataset.job.config, &dataset.task.objective);
        let has_validation = holdout != Holdout::None;
        let has_n_trees = config.n_trees.is_some();
        let stops_early = has_validation && (!has_n_trees || config.early_stopping.is_some());
        let effort =
            config.effort_or_default().filter(|effort| has_validation && (stops_early || effort.compares_presets()));
        let refit = has_validation && config.refit.unwrap_or(holdout != Holdout::Marked);

        // A user who sets the base score, or both the number and the size of the steps, gets exactly that model.
        let is_fully_specified = config.base_score.is_some() || (has_n_trees && config.learning_rate.is_some());
        // The best predictions under a formula need not add up to the targets.
        let matches_total = objective.has_log_link() && objective.formula().is_none() && !is_fully_specified;

        let together = holdout.together(dataset, rows)?;
        let rows = if holdout.fraction().is_some() {
            dataset.observations(counts)
        } else {
            counts.len() - counts.validation_rows
        };
        let defaults = Self::for_effort(effort.unwrap_or(Effort::Fast), rows, dataset.task.outputs);
        let mut plan = Self { holdout, together, effort, stops_early, refit, matches_total, ..defaults };
        plan.adapt_folds(dataset, counts);
        match effort {
            None => (plan.presets, plan.row_sample_factor) = (vec![PLAIN], 1.0),
            Some(effort) if effort.compares_presets() && has_n_trees => plan.presets.insert(0, PLAIN),
            Some(_) => {}
        }
        // Without a refit, the model must be the run that its history describes. With `n_trees`, it must have that many
        // rounds. Either way it is one preset.
        if !refit || has_n_trees {
            plan.n_selection_steps = 1;
        }
        if !refit || config.validation_fraction.is_some() {
            plan.n_folds = 1;
        }
        Ok(plan)
    }

    /// Returns whether the user has left it to a refit to trade rounds for the learning rate.
    pub fn has_free_rate(&self, config: &TrainConfig) -> bool {
        self.stops_early && config.n_trees.is_none() && config.learning_rate.is_none()
    }

    /// Returns the plan with the budgets of one fit, in a model that has this many regions to fill with trees.
    pub fn share_budgets(self, n_regions: usize) -> Self {
        if n_regions == 1 {
            return self;
        }
        // Later rows and other entities seldom reward as many rounds as random rows do.
        let share = if matches!(self.holdout, Holdout::Random { by_group: false, .. }) { 1.0 } else { 0.5 };
        // With more regions, more of them hold the trees of two fits.
        let total_leaves = self.leaf_budget * if n_regions <= 3 { 1.3 } else { 1.0 };
        Self {
            max_rounds: share * self.max_rounds,
            round_budget: share * self.round_budget,
            leaf_budget: share * total_leaves / n_regions as f64,
            ..self
        }
    }

    /// Adds folds where the rows of one fold would be too few, or too much alike, to go by.
    fn adapt_folds(&mut self, dataset: &BinnedDataset, counts: &RowCounts) {
        let wanted_rows = match self.effort {
            None | Some(Effort::Fast) => 500.0,
            Some(Effort::Normal) => 6_000.0,
            Some(Effort::Best) => 24_000.0,
        };
        let folds_for = |fold_fraction: f64, max_folds: f64| {
            (wanted_rows / (fold_fraction * counts.len() as f64)).round().clamp(1.0, max_folds) as usize
        };
        self.n_folds = match self.holdout {
            // An earlier period has less history before it, and says less about the future.
            Holdout::Later { fraction, by_group: false } => folds_for(fraction, 2.0),
            Holdout::Later { fraction, by_group: true } => folds_for(fraction / 3.0, 3.0),
            Holdout::Random { by_group: true, .. } if !dataset.job.config.has_group() => folds_for(0.2, 5.0),
            // Cox's baseline comes from the held-out rows, so they need enough events, or else all of them.
            Holdout::Random { .. } if dataset.task.objective == ObjectiveKind::Cox => {
                let events = counts.len() - counts.negative_targets;
                self.n_folds.max((5.5 * MIN_HELD_OUT_EVENTS as f64 / events as f64).ceil().min(5.0) as usize)
            }
            // A fold of counted rows is quick, however many rows it stands for.
            _ if dataset.has_counts => self.n_folds.max(folds_for(0.2, 5.0)),
            _ => self.n_folds,
        };
        if self.holdout.is_later() {
            self.n_screening_folds = self.n_folds;
        }
    }

    /// Returns the plan of an effort level, before the holdout and the other options are taken into account.
    ///
    /// Trials use a high learning rate, which ranks presets and estimates rounds as well as a low one does.
    /// On a small table, more folds help more than more presets do.
    fn for_effort(effort: Effort, rows: usize, outputs: usize) -> Self {
        // A round grows a tree for each output, so a model with many outputs gets fewer rounds.
        let round_cost = libm::pow(outputs as f64, 0.75);
        let base_rate = match rows {
            ..250 => 0.2,
            _ => (0.27 * libm::pow(rows as f64 / 100_000.0, 0.25)).clamp(0.27, 0.35),
        };
        // A very large table may have a larger model.
        let size_factor = (rows as f64 / 250_000.0).sqrt().clamp(1.0, 4.0);
        let folds_for = |validation_rows: f64| (5.0 * validation_rows / rows as f64).round().clamp(1.0, 5.0) as usize;
        let screening_folds = |n_folds: usize| ((2 * n_folds + 2) / 5).max(1);
        let usual_presets = [BALANCED, DEEP, SHARP, FOCUSED, SMOOTH];
        let is_small = rows < SMALL_TABLE_ROWS;
        let averages_more = is_small && rows > GROUP_ROWS;

        let normal = Self {
            holdout: Holdout::None,
            together: Together::Copies(1),
            ignored_id: None,
            optional_features: Vec::new(),
            effort: Some(effort),
            stops_early: false,
            refit: false,
            matches_total: false,
            rows,
            presets: match rows {
                ..=GROUP_ROWS => vec![BALANCED, FOCUSED, SMOOTH],
                250_000.. => vec![BALANCED, SHARP, FOCUSED],
                _ => usual_presets.into(),
            },
            n_folds: folds_for(3_000.0),
            n_screening_folds: if averages_more { 5 } else { screening_folds(folds_for(3_000.0)) },
            learning_rate: base_rate,
            tolerance: 7e-4 * outputs as f64,
            patience: if rows <= GROUP_ROWS { 2.0 } else { 3.0 },
            max_rounds: 200.0 * size_factor / libm::cbrt(round_cost),
            n_selection_steps: if is_small { 8 } else { 4 },
            averages_ties: is_small,
            row_sample_factor: if is_small { 0.85 } else { 1.0 },
            learning_rate_divisor: if averages_more { 18.0 } else { 5.5 },
            round_budget: if averages_more { 3_500.0 } else { 2_000.0 } * size_factor / round_cost,
            leaf_budget: 250_000.0 * size_factor,
        };
        match effort {
            Effort::Normal => normal,
            Effort::Fast => Self {
                // A second trial runs on a thread that would otherwise be idle.
                presets: match rows {
                    ..SMALL_TABLE_ROWS => vec![SINGLE, SMOOTH],
                    250_000.. => vec![SINGLE],
                    _ => vec![SINGLE, DEEP],
                },
                n_folds: if averages_more { 2 } else { 1 },
                n_screening_folds: 2,
                learning_rate: 0.8 * base_rate,
                tolerance: 2e-3 * outputs as f64,
                n_selection_steps: 2,
                learning_rate_divisor: 3.5,
                round_budget: 0.3 * normal.round_budget,
                ..normal
            },
            Effort::Best => Self {
                presets: [&usual_presets[..], &[SMOOTH_THEN_DEEP, SHALLOW, SPREAD, DAMPED]].concat(),
                n_folds: folds_for(12_000.0),
                n_screening_folds: if rows <= 3_000 { 5 } else { screening_folds(folds_for(12_000.0)) },
                learning_rate: 0.4 * base_rate,
                n_selection_steps: if is_small { 16 } else { 12 },
                learning_rate_divisor: if is_small { 30.0 } else { 10.0 },
                max_rounds: 6.0 * normal.max_rounds,
                round_budget: 6.0 * normal.round_budget,
                leaf_budget: 6.0 * normal.leaf_budget,
                ..normal
            },
        }
    }
}
