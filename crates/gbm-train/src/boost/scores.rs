//! A handle to the raw scores of one boosting run, which the shard holds. It computes the losses and gradients at them.

use std::borrow::Cow;

use gbm_base::numeric::tasks;
use gbm_base::{ErrorKind, Result};
use gbm_model::metric::{Metric, OwnedMetricRows};
use gbm_model::model::ObjectiveKind;
use gbm_shard::requests::blend::{BlendMember, BlendScores, PredictionTotals, SumPredictions};
use gbm_shard::requests::line_search::FindNonFiniteLoss;
use gbm_shard::requests::run::{EndBoosting, EndRun, StartRun};
use gbm_shard::requests::scores::{AddBaseScores, EvaluateLoss, Predict, SaveBestScores};
use gbm_shard::{LossTotals, PerSet, Role, RunId, TreeId};
use gbm_tree::loss::cox::Hazards;
use gbm_tree::loss::{self, FixedTotals, HighPrecision, LossEvaluator, Objective, Scales};

use super::baseline_hazard::RiskSetTotals;
use super::leaf_totals::{LeafTotals, find_non_finite_loss};
use super::risk_sets::RiskSets;
use super::run_rows::RunRows;
use crate::input::{BinnedDataset, LossStats};

/// Up to this many rows, leaf values are always computed from unrounded gradients, since the extra pass costs little.
const MAX_ROWS_ALWAYS_PRECISE: usize = 1 << 16;
/// Beyond that, they are if the gradients' mean square is this many times their squared mean absolute value.
const MAX_UNEVENNESS: f64 = 100.0;

/// Dropping this frees the run's scores and gradients in the shard.
pub(crate) struct Scores<'a> {
    pub run: RunId,
    pub objective: Box<dyn Objective + 'a>,
    /// The number of training rows.
    pub rows: usize,
    /// How many of a round's trees may grow at once.
    pub tree_slots: usize,
    dataset: &'a BinnedDataset<'a>,
    loss_stats: &'a LossStats,
    /// The constant that was added to each output's scores before the first tree.
    pub base_scores: Vec<f64>,
    /// Each label's fraction of the training rows' weight.
    label_fractions: Vec<f64>,
    /// Which sets of rows the shard has scores for.
    has_rows: PerSet<bool>,
    train_evaluator: LossEvaluator,
    validation_evaluator: LossEvaluator,
    /// Whether every training row has the same target.
    has_one_target: bool,
    /// For Cox's loss, the risk sets of each set of rows. They are made when they are first needed.
    risk_sets: PerSet<Option<RiskSets>>,
}

impl<'a> Scores<'a> {
    /// Has the shard select the rows of a new run. Their scores start as those of `init_model` plus the offsets, or 0.
    pub fn start_run(
        dataset: &'a BinnedDataset<'a>,
        loss_stats: &'a LossStats,
        rows: RunRows,
        grows_on_samples: bool,
    ) -> Result<Self> {
        let (task, counts, run) = (&dataset.task, rows.train_counts, dataset.new_run_id());
        let is_in_thread_pool = rayon::current_thread_index().is_some();
        let tree_slots = if is_in_thread_pool && !dataset.shard.is_remote() {
            task.outputs.min(tasks::available_threads())
        } else {
            1
        };
        let selections = PerSet { train: Some(rows.train), validation: rows.validation, test: rows.test };
        let totals = dataset.shard.ask(&StartRun {
            run,
            objective: Cow::Borrowed(&loss_stats.objective),
            outputs: task.outputs,
            gain: task.gain,
            selections: selections.map(|selection| selection.map(Cow::Borrowed)),
            class_weights: Cow::Borrowed(&loss_stats.class_weights),
            tree_slots,
            time_slot_starts: dataset.time_slots.iter().map(|times| times.min).collect(),
        })?;

        let high_precision = match grows_on_samples {
            _ if loss_stats.max_weight.is_some() => HighPrecision::Always,
            // A gradient that is too small for the packed form is far too small to affect a sample's splits.
            true => HighPrecision::Never,
            // A dataset with no binned column has no histogram, so its one leaf must be summed from the gradients.
            false if counts.len() <= MAX_ROWS_ALWAYS_PRECISE || dataset.mapper.columns.is_empty() => {
                HighPrecision::Always
            }
            false => HighPrecision::BeyondUnevenness(MAX_UNEVENNESS),
        };
        let evaluator = |totals: &LossTotals, outputs, high_precision| {
            let totals = FixedTotals { constant_loss: totals.constant.value(), total_weight: totals.weight.value() };
            LossEvaluator::new(counts.len(), totals, outputs, high_precision)
        };
        let label_weights = loss_stats.stratum_weights(counts, dataset.weight_scale());
        let total_weight: f64 = label_weights.iter().sum();
        Ok(Self {
            run,
            objective: loss::build_objective(&loss_stats.objective, task.outputs, dataset.job.custom_loss, task.gain),
            rows: counts.len(),
            tree_slots,
            dataset,
            loss_stats,
            base_scores: vec![0.0; task.outputs],
            label_fractions: label_weights.iter().map(|weight| weight / total_weight).collect(),
            has_rows: selections.map(|selection| selection.is_some()),
            train_evaluator: evaluator(&totals.train, task.outputs, high_precision),
            validation_evaluator: evaluator(&totals.validation, 0, high_precision),
            has_one_target: counts.target.min == counts.target.max,
            risk_sets: PerSet { train: None, validation: None, test: None },
        })
    }

    pub fn has(&self, role: Role) -> bool {
        self.has_rows[role]
    }

    /// Adds the base score of each output to the scores, and returns it.
    ///
    /// The base score is the option `base_score`, or else the constant that minimises the loss. With `init_model` it is
    /// that model's, which the scores include already.
    pub fn initialise(&mut self) -> Result<Vec<f64>> {
        let job = &self.dataset.job;
        let base_scores = match (job.init_model, job.config.base_score) {
            (Some(init_model), _) => return Ok(init_model.data.base_scores.clone()),
            (None, Some(base_score)) => vec![base_score; self.dataset.task.outputs],
            (None, None) => self.objective.initial_scores(&self.root_totals())?,
        };
        self.add_base_scores(base_scores.clone())?;
        Ok(base_scores)
    }

    pub fn add_base_scores(&mut self, base_scores: Vec<f64>) -> Result<()> {
        self.base_scores = base_scores;
        self.dataset.shard.ask(&AddBaseScores { run: self.run, base_scores: Cow::Borrowed(&self.base_scores) })
    }

    /// Returns the id of the tree that grows in `tree_slot` for `output`.
    pub fn tree_id(&self, tree_slot: usize, output: usize) -> TreeId {
        TreeId { run: self.run, tree_slot, output }
    }

    /// Returns what answers the objective's questions about the rows in each leaf of a tree.
    pub(super) fn leaf_totals<'b>(&'b self, tree: TreeId, part_to_leaf: &'b [u32]) -> LeafTotals<'b> {
        LeafTotals {
            shard: self.dataset.shard,
            tree,
            part_to_leaf,
            absolute: false,
            weight_scale: self.loss_stats.weight_scale(2e9),
            label_fractions: &self.label_fractions,
            has_offset: self.dataset.job.config.has_offset(),
            has_one_target: self.has_one_target,
        }
    }

    /// As [`Self::leaf_totals`], before the first tree, when all the training rows are in one leaf.
    pub(super) fn root_totals(&self) -> LeafTotals<'_> {
        self.leaf_totals(self.tree_id(0, 0), &[0])
    }

    /// Returns the factors by which an output's latest gradients and hessians were turned into integers.
    pub fn scales(&self, output: usize) -> Scales {
        self.train_evaluator.scales[output]
    }

    pub fn all_scales(&self) -> &[Scales] {
        &self.train_evaluator.scales
    }

    /// Returns an output's sum of squared gradients over its sum of hessians, which is what a split gains by chance.
    pub fn dispersion(&self, output: usize) -> f64 {
        self.scales(output).unscale_gain(self.scales(output).dispersion)
    }

    pub fn mean_hessian(&self) -> f64 {
        self.train_evaluator.mean_hessian
    }

    /// Has the shard compute the training rows' gradients at the present scores, and returns their mean loss.
    pub fn update_gradients(&mut self) -> Result<f64> {
        self.evaluate(Role::Train)
    }

    /// Returns the validation rows' `metric` or, without one, their mean loss.
    /// Returns `None` if there are no validation rows, or if the metric is undefined on them.
    pub fn validation_loss(&mut self, metric: Option<Metric>) -> Result<Option<f64>> {
        if !self.has(Role::Validation) {
            return Ok(None);
        }
        match metric {
            Some(metric) => {
                metric.evaluate_for_objective(&self.loss_stats.objective, &self.predict(Role::Validation)?.as_rows())
            }
            None => self.evaluate(Role::Validation).map(Some),
        }
    }

    /// Returns the mean loss of the training or the validation rows.
    fn evaluate(&mut self, role: Role) -> Result<f64> {
        let (shard, run) = (self.dataset.shard, self.run);
        let mut hazards = Hazards::default();
        if self.loss_stats.objective == ObjectiveKind::Cox {
            let risk_sets = self.risk_sets(role)?;
            hazards = Hazards::estimate(&risk_sets.sum_risks(shard)?, &risk_sets.events);
        }
        let evaluator = if role == Role::Train { &mut self.train_evaluator } else { &mut self.validation_evaluator };
        let loss = evaluator.evaluate(hazards.loss, |rounding| {
            let (rounding, hazards) = (Cow::Borrowed(rounding), Cow::Borrowed(&hazards.by_cell[..]));
            shard.ask(&EvaluateLoss { run, role, rounding, hazards })
        });
        match (loss, self.loss_stats.objective.formula()) {
            // If a user's formula is not finite on some row, the error shows that row's target and prediction.
            (Err(error), Some(formula)) if error.kind() == ErrorKind::Data => {
                let bad_row = find_non_finite_loss(shard, &FindNonFiniteLoss { run, role, step: 0.0 })?;
                Err(bad_row.map_or(error, |row| formula.non_finite_error_at_score(row.target, row.score)))
            }
            (loss, _) => loss,
        }
    }

    fn risk_sets(&mut self, role: Role) -> Result<&mut RiskSets> {
        let max_weight = self.loss_stats.max_weight.unwrap_or(1.0);
        match &mut self.risk_sets[role] {
            Some(risk_sets) => Ok(risk_sets),
            empty => Ok(empty.insert(RiskSets::count_events(self.dataset.shard, self.run, role, max_weight)?)),
        }
    }

    /// For Cox's loss, adds one set of rows' events, and their risks at the present scores, to `totals`.
    pub fn add_risks(&mut self, role: Role, totals: &mut RiskSetTotals) -> Result<()> {
        let shard = self.dataset.shard;
        let risk_sets = self.risk_sets(role)?;
        totals.add(&risk_sets.sum_risks(shard)?, &risk_sets.events);
        Ok(())
    }

    /// Has the shard save the present scores of the validation and test rows. With `includes_train`, it also saves
    /// those of the training rows. Without validation or test rows, nothing is saved.
    pub fn save_best(&self, includes_train: bool) -> Result<()> {
        if self.has(Role::Test) || self.has(Role::Validation) {
            self.dataset.shard.ask(&SaveBestScores { run: self.run, includes_train })?;
        }
        Ok(())
    }

    /// Has the shard free the run's bins and gradients. It keeps the saved scores, and with `keeps_train` also those of
    /// the training rows.
    pub fn end_boosting(&mut self, keeps_train: bool) -> Result<()> {
        self.has_rows.train = keeps_train;
        self.dataset.shard.ask(&EndBoosting { run: self.run, keeps_train })
    }

    /// Sets one set of rows' scores to a weighted sum of the saved scores of `members`, plus `intercept`.
    /// The members must be runs on the same rows.
    pub fn blend(&self, role: Role, members: &[BlendMember], intercept: f64) -> Result<()> {
        let (base_scores, members) = (Cow::Borrowed(&self.base_scores[..]), Cow::Borrowed(members));
        self.dataset.shard.ask(&BlendScores { run: self.run, role, base_scores, members, shift: intercept })
    }

    /// Sets one set of rows' scores back to those that this run saved at its best round.
    pub fn restore_best(&self, role: Role) -> Result<()> {
        self.blend(role, &[BlendMember { run: self.run, weight: 1.0 }], 0.0)
    }

    /// Under a log link, returns the intercept that makes the blend's predictions for the training rows add up to their
    /// targets.
    pub fn balancing_intercept(&self, members: &[BlendMember]) -> Result<f64> {
        self.blend(Role::Train, members, 0.0)?;
        let PredictionTotals { targets, predictions } = self.dataset.shard.ask(&SumPredictions { run: self.run })?;
        let intercept = libm::log(targets.value() / predictions.value());
        Ok(if intercept.is_finite() { intercept } else { 0.0 })
    }

    /// Returns the predictions at the present scores for one set of rows, with their targets and weights.
    pub fn predict(&self, role: Role) -> Result<OwnedMetricRows> {
        self.dataset.shard.ask(&Predict {
            run: self.run,
            role,
            predictions_per_row: self.dataset.task.predictions_per_row(),
        })
    }
}

impl Drop for Scores<'_> {
    fn drop(&mut self) {
        // If the shard cannot be reached, an earlier request has failed too, and that error is being returned.
        _ = self.dataset.shard.ask(&EndRun { run: self.run });
    }
}
