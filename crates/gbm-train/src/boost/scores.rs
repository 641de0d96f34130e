//! The raw scores of a run's rows, which the shards hold, and the losses and gradients at those scores.

use std::borrow::Cow;

use gbm_base::numeric::tasks;
use gbm_base::{ErrorKind, Result};
use gbm_model::metric::{Metric, Predicted};
use gbm_model::model::ObjectiveKind;
use gbm_model::options::declared::BASE_SCORE;
use gbm_shard::requests::blend::{BlendMember, BlendScores, PredictionTotals, SumPredictions};
use gbm_shard::requests::counts::RowCounts;
use gbm_shard::requests::line_search::FindNonFiniteLoss;
use gbm_shard::requests::run::{EndBoosting, EndRun, StartRun};
use gbm_shard::requests::scores::{AddBaseScores, EvaluateLoss, Predict, SaveBestScores};
use gbm_shard::{PerSet, Role, RunId, Selection, TreeId};
use gbm_tree::loss;
use gbm_tree::loss::cox::Hazards;
use gbm_tree::loss::{LossEvaluator, Objective, Scales};

use super::BagEncodings;
use super::risks::RiskSets;
use super::totals::{LeafTotals, first_fault};
use crate::input::{BinnedDataset, LossStats};
use crate::survival::RiskSetTotals;

/// Up to this many rows, leaf values are summed again from unrounded gradients, which costs little.
const MAX_ROWS_ALWAYS_PRECISE: usize = 1 << 16;

/// The rows of a run. `counts` are those of `train`.
#[derive(Clone, Copy)]
pub(crate) struct Sets<'a> {
    pub train: &'a Selection,
    pub counts: &'a RowCounts,
    pub validation: Option<&'a Selection>,
    pub test: Option<&'a Selection>,
    /// Those that were fitted to `train`.
    pub bags: &'a [BagEncodings],
}

impl<'a> Sets<'a> {
    /// Training rows alone, without their free text and tags.
    pub fn only(train: &'a Selection, counts: &'a RowCounts) -> Self {
        Self { train, counts, validation: None, test: None, bags: &[] }
    }
}

/// The shards let the run go when this is dropped.
pub(crate) struct Scores<'a> {
    pub run: RunId,
    pub objective: Box<dyn Objective + 'a>,
    /// The training rows.
    pub rows: usize,
    /// How many trees may grow at once.
    pub lanes: usize,
    prepared: &'a BinnedDataset<'a>,
    goal: &'a LossStats,
    /// What was added to each output's scores before the first tree.
    base: Vec<f64>,
    label_shares: Vec<f64>,
    roles: PerSet<bool>,
    train: LossEvaluator,
    validation: LossEvaluator,
    has_one_target: bool,
    /// For Cox's loss, those of the training and the validation rows, once they are needed.
    risk_sets: [Option<RiskSets>; 2],
}

impl<'a> Scores<'a> {
    /// The scores are those of `init_model`, if any, plus the offsets.
    pub fn new(prepared: &'a BinnedDataset<'a>, goal: &'a LossStats, sets: Sets) -> Result<Self> {
        let (task, rows, run) = (&prepared.task, sets.counts.len(), prepared.next_run());
        let lanes = if rayon::current_thread_index().is_some() && !prepared.shard.is_remote() {
            task.outputs.min(tasks::threads())
        } else {
            1
        };
        let selections = PerSet { train: Some(sets.train), validation: sets.validation, test: sets.test };
        let PerSet { train, validation, .. } = prepared.shard.ask(&StartRun {
            run,
            objective: Cow::Borrowed(&goal.objective),
            outputs: task.outputs,
            gain: task.gain,
            selections: selections.map(|selection| selection.map(Cow::Borrowed)),
            class_weights: Cow::Borrowed(&goal.class_weights),
            tree_slots: lanes,
            time_slot_starts: prepared.slots.iter().map(|times| times.low).collect(),
        })?;
        // With no column there is no histogram to give the sums of the one leaf.
        let high_precision =
            rows <= MAX_ROWS_ALWAYS_PRECISE || goal.heaviest.is_some() || prepared.mapper.columns.is_empty();
        let weights = goal.weights(sets.counts, prepared.weight_scale());
        let total: f64 = weights.iter().sum();
        Ok(Self {
            run,
            objective: loss::objective(&goal.objective, task.outputs, prepared.job.loss, task.gain),
            rows,
            lanes,
            prepared,
            goal,
            base: vec![0.0; task.outputs],
            label_shares: weights.iter().map(|weight| weight / total).collect(),
            roles: selections.map(|selection| selection.is_some()),
            train: LossEvaluator::new(
                rows,
                [train.constant.value(), train.weight.value()],
                task.outputs,
                high_precision,
            ),
            validation: LossEvaluator::new(rows, [validation.constant.value(), validation.weight.value()], 0, false),
            has_one_target: sets.counts.target.low == sets.counts.target.high,
            risk_sets: Default::default(),
        })
    }

    pub fn has(&self, role: Role) -> bool {
        self.roles[role]
    }

    /// Gives the starting score of each output: that of `init_model`, the option `base_score`, or the best constant.
    pub fn start(&mut self) -> Result<Vec<f64>> {
        let job = &self.prepared.job;
        let base = match (job.init, job.settings.number(BASE_SCORE)) {
            (Some(init), _) => return Ok(init.data.base.clone()),
            (_, Some(base)) => vec![base; self.prepared.task.outputs],
            _ => self.objective.start(&self.totals(self.tree(0, 0), &[0]))?,
        };
        self.add(base.clone()).and(Ok(base))
    }

    pub(super) fn add(&mut self, base: Vec<f64>) -> Result<()> {
        self.base = base;
        self.prepared.shard.ask(&AddBaseScores { run: self.run, base_scores: Cow::Borrowed(&self.base) })
    }

    pub fn tree(&self, lane: usize, output: usize) -> TreeId {
        TreeId { run: self.run, tree_slot: lane, output }
    }

    /// What the loss may ask about the leaves of a tree. Before the first tree, all the rows are in one.
    pub(super) fn totals<'b>(&'b self, tree: TreeId, leaf_of_part: &'b [u32]) -> LeafTotals<'b> {
        LeafTotals {
            shard: self.prepared.shard,
            tree,
            leaf_of_part,
            absolute: false,
            weight_scale: self.goal.weight_scale(2e9),
            label_shares: &self.label_shares,
            has_offset: self.prepared.job.has_offset(),
            has_one_target: self.has_one_target,
        }
    }

    /// Those of an output's gradients.
    pub fn scales(&self, output: usize) -> Scales {
        self.train.scales[output]
    }

    /// What a split on an output's gradients gains by chance.
    pub fn dispersion(&self, output: usize) -> f64 {
        self.scales(output).true_gain(self.scales(output).dispersion)
    }

    pub fn mean_hessian(&self) -> f64 {
        self.train.mean_hessian
    }

    /// Gives the mean loss of the training rows too.
    pub fn update_gradients(&mut self) -> Result<f64> {
        self.evaluate(Role::Train)
    }

    /// The mean loss, or else the metric. `None` where that is undefined, or there are no such rows.
    pub fn validation_loss(&mut self, metric: Option<Metric>) -> Result<Option<f64>> {
        match metric {
            _ if !self.has(Role::Validation) => Ok(None),
            Some(metric) => metric.of_model(&self.goal.objective, &self.predict(Role::Validation)?.scored()),
            None => self.evaluate(Role::Validation).map(Some),
        }
    }

    fn evaluate(&mut self, role: Role) -> Result<f64> {
        let (shard, run) = (self.prepared.shard, self.run);
        let mut hazards = Hazards::default();
        if self.goal.objective == ObjectiveKind::Cox {
            let sets = self.risk_sets(role)?;
            hazards = Hazards::new(&sets.risks(shard)?, &sets.events);
        }
        let evaluator = if role == Role::Train { &mut self.train } else { &mut self.validation };
        let found = evaluator.evaluate(hazards.loss, |rounding| {
            shard.ask(&EvaluateLoss {
                run,
                role,
                rounding: Cow::Borrowed(rounding),
                hazards: Cow::Borrowed(&hazards.by_cell),
            })
        });
        match (found, self.goal.objective.formula()) {
            (Err(error), Some(formula)) if error.kind() == ErrorKind::Data => {
                let fault = first_fault(shard, &FindNonFiniteLoss { run, role, step: 0.0 })?;
                Err(fault.map_or(error, |[target, score]| formula.fault_at_score(target, score)))
            }
            (found, _) => found,
        }
    }

    fn risk_sets(&mut self, role: Role) -> Result<&mut RiskSets> {
        let (slot, heaviest) = (&mut self.risk_sets[role as usize], self.goal.heaviest.unwrap_or(1.0));
        match slot {
            Some(sets) => Ok(sets),
            None => Ok(slot.insert(RiskSets::new(self.prepared.shard, self.run, role, heaviest)?)),
        }
    }

    /// Adds the events and the risks of some rows, at their present scores.
    pub fn add_exposure(&mut self, role: Role, exposure: &mut RiskSetTotals) -> Result<()> {
        let (shard, sets) = (self.prepared.shard, self.risk_sets(role)?);
        sets.risks(shard).map(|risks| exposure.add(&risks, &sets.events))
    }

    /// Remembers the scores of the rows that are not fitted, and perhaps those of the `train` rows.
    pub fn keep(&self, train: bool) -> Result<()> {
        let is_wanted = self.has(Role::Test) || self.has(Role::Validation);
        if is_wanted {
            self.prepared.shard.ask(&SaveBestScores { run: self.run, includes_train: train })
        } else {
            Ok(())
        }
    }

    /// Lets go of all but the scores that were kept, and perhaps those of the training rows.
    pub fn end_boosting(&mut self, keeps_train: bool) -> Result<()> {
        self.roles.train = keeps_train;
        self.prepared.shard.ask(&EndBoosting { run: self.run, keeps_train })
    }

    /// Sets the scores of some rows to a weighted sum of those that runs on the same rows have kept.
    pub fn blend(&self, role: Role, members: &[(RunId, f64)], shift: f64) -> Result<()> {
        let (base, members) =
            (Cow::Borrowed(&self.base[..]), members.iter().map(|&(run, weight)| BlendMember { run, weight }).collect());
        self.prepared.shard.ask(&BlendScores { run: self.run, role, base_scores: base, members, shift })
    }

    /// Under a log link, what a blend's scores lack for the training rows' predictions to add up to their targets.
    pub fn shortfall(&self, members: &[(RunId, f64)]) -> Result<f64> {
        self.blend(Role::Train, members, 0.0)?;
        let PredictionTotals { targets, predictions } = self.prepared.shard.ask(&SumPredictions { run: self.run })?;
        Ok(Some(libm::log(targets.value() / predictions.value())).filter(|own| own.is_finite()).unwrap_or(0.0))
    }

    pub fn predict(&self, role: Role) -> Result<Predicted> {
        self.prepared.shard.ask(&Predict { run: self.run, role, width: self.prepared.task.width() })
    }
}

impl Drop for Scores<'_> {
    fn drop(&mut self) {
        // A shard that cannot be reached has nothing more to give, and the cause is already on its way up.
        _ = self.prepared.shard.ask(&EndRun { run: self.run });
    }
}
