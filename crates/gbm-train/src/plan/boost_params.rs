//! The settings of one boosting run. Each is the user's option if that was given, and otherwise a default from the
//! preset and the size of the table.

use gbm_base::numeric::math::mix;
use gbm_model::formula::LossShape;
use gbm_model::metric::Metric;
use gbm_model::model::ObjectiveKind;
use gbm_shard::Together;
use gbm_shard::requests::hybrid::Pair;
use gbm_tree::binning::FeatureBins;
use gbm_tree::tree::{Constraints, GrowPolicy, TreeParams, sampled};

use super::presets::Preset;
use super::sampling::Sampling;
use super::search_plan::SearchPlan;
use crate::input::{BinnedDataset, LossStats};

/// The number of rounds when neither `n_trees` nor early stopping decides it.
pub(crate) const DEFAULT_ROUNDS: usize = 100;
/// The most rounds that early stopping tries, unless `n_trees` sets the limit.
const MAX_ROUNDS: usize = 5_000;
/// A trial may take this many times the usual rounds if no refit can make up for ending it too soon.
const UNEXTENDED_ROUNDS_FACTOR: f64 = 4.0;
/// A refit has about this many times the rounds of its trial, if it does not lower the learning rate. The true factor
/// is known only after the trials, whose limit on rounds this one sets.
const USUAL_GROWTH_OF_REFIT: f64 = 1.4;
/// A rising learning rate starts at this fraction of its mean, and ends as far above it.
const FIRST_RATE_FRACTION: f64 = 0.4;
/// The default `min_leaf_hessian`, as a fraction of a typical row's hessian.
const MIN_LEAF_HESSIAN_FRACTION: f64 = 1e-3;

/// A tree with vector leaves serves every label, so it gets this many times the leaves.
const VECTOR_LEAVES_FACTOR: f64 = 2.5;
/// Its round counts as this fraction of one that grows a tree for each label.
const COST_OF_VECTOR_ROUND: f64 = 0.4;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct BoostParams {
    /// The number of rounds, or with `patience` the most to try. The rounds of a GAM initialisation come on top.
    pub rounds: usize,
    /// Boosting stops after this many rounds without an improvement. `None` turns early stopping off.
    pub patience: Option<usize>,
    /// The fraction by which the validation loss must fall to count as an improvement.
    /// `None` if the user gave `early_stopping`, and then any fall counts.
    pub tolerance: Option<f64>,
    /// What to watch on the validation rows instead of the loss.
    pub metric: Option<Metric>,
    pub learning_rate: f64,
    /// Whether the rate rises evenly over the rounds, with `learning_rate` as its mean. The early trees make the
    /// largest changes, so that is where small steps help most.
    pub has_rising_rate: bool,
    pub row_sample: f64,
    pub seed: u64,
    /// Which rows a target encoding keeps in one fold.
    pub together: Together,
    pub tree: TreeParams,
    /// The settings of the sampled learner, or `None` for the exact one.
    pub sampling: Option<Sampling>,
    /// Whether a round grows one tree for all the labels, in place of one for each. Only the sampled learner can.
    pub has_vector_leaves: bool,
    /// See [`Preset::feature_weight_power`].
    pub feature_weight_power: f64,
    /// Each feature's gain in earlier runs, which sets its first feature weight. It may be empty.
    pub prior_gains: Vec<f64>,
    /// Whether boosting starts from a generalised additive model.
    pub gam_init: bool,
    /// The pairs of features that the trees may also split on, each with its bins.
    pub pairs: Vec<(Pair, FeatureBins)>,
}

impl BoostParams {
    /// Returns the settings of a preset's trial or, without validation rows, of the only run.
    pub fn resolve(dataset: &BinnedDataset, loss_stats: &LossStats, plan: &SearchPlan, preset: &Preset) -> Self {
        let config = dataset.job.config;
        let learning_rate = config.learning_rate.unwrap_or_else(|| default_learning_rate(config.n_trees, plan));

        let mut tree = tree_params(dataset, loss_stats, plan, preset);
        let sampling = sampling(dataset, loss_stats, preset, &tree);
        let has_vector_leaves = preset.has_vector_leaves && sampling.is_some() && allows_vector_leaves(dataset);
        if has_vector_leaves && config.max_leaves.is_none() && config.max_depth.is_none() {
            tree.max_leaves = sampled::MAX_LEAVES.min((VECTOR_LEAVES_FACTOR * tree.max_leaves as f64) as usize);
        }
        let round_cost = round_cost(has_vector_leaves);
        let default_rounds = match (plan.stops_early, config.early_stopping) {
            (false, _) => DEFAULT_ROUNDS,
            (true, Some(_)) => MAX_ROUNDS,
            (true, None) => {
                let rounds = plan.max_rounds / round_cost * (plan.learning_rate / learning_rate).max(1.0);
                let affordable_rounds = plan.leaf_budget / (USUAL_GROWTH_OF_REFIT * tree.max_leaves as f64);
                let rounds = match plan.refit && plan.has_free_rate(config) {
                    true if config.max_leaves.is_none() => rounds.min(affordable_rounds),
                    true => rounds,
                    false => UNEXTENDED_ROUNDS_FACTOR * rounds,
                };
                MAX_ROUNDS.min(rounds as usize)
            }
        };
        let default_patience = (plan.patience / learning_rate).clamp(8.0, 500.0) as usize;
        Self {
            rounds: config.n_trees.unwrap_or(default_rounds),
            patience: plan.stops_early.then_some(config.early_stopping.unwrap_or(default_patience)),
            tolerance: config.early_stopping.is_none().then_some(plan.tolerance * round_cost),
            metric: config.metric,
            learning_rate,
            has_rising_rate: false,
            row_sample: config.row_sample.unwrap_or(plan.row_sample_factor * preset.row_sample),
            seed: config.seed,
            together: plan.together,
            sampling,
            has_vector_leaves,
            tree,
            feature_weight_power: preset.feature_weight_power,
            prior_gains: Vec::new(),
            // The trees of a GAM would not obey the options that shape trees.
            gam_init: preset.gam_init && !config.shapes_trees(),
            pairs: Vec::new(),
        }
    }

    /// Returns the settings of a small auxiliary model: plain boosting that tries every feature and every threshold.
    pub fn auxiliary(
        dataset: &BinnedDataset,
        loss_stats: &LossStats,
        rounds: usize,
        learning_rate: f64,
        max_leaves: usize,
        min_leaf_rows: usize,
    ) -> Self {
        Self {
            rounds,
            patience: None,
            tolerance: None,
            metric: None,
            learning_rate,
            has_rising_rate: false,
            row_sample: 1.0,
            seed: 0,
            together: dataset.together,
            tree: TreeParams {
                max_leaves,
                max_depth: None,
                min_leaf_rows,
                min_leaf_hessian: MIN_LEAF_HESSIAN_FRACTION * loss_stats.typical_hessian,
                min_gain: 0.0,
                l1: 0.0,
                l2: loss_stats.dispersion.unwrap_or(loss_stats.typical_hessian),
                feature_sample: 1.0,
                grow_policy: GrowPolicy::Lossguide,
                constraints: dataset.constraints.clone(),
            },
            sampling: None,
            has_vector_leaves: false,
            feature_weight_power: 0.0,
            prior_gains: Vec::new(),
            gam_init: false,
            pairs: Vec::new(),
        }
    }

    /// Returns the learning rate of a round, counted from 1.
    pub fn learning_rate_at(&self, round: usize) -> f64 {
        if !self.has_rising_rate {
            return self.learning_rate;
        }
        let progress = (round as f64 - 0.5) / self.rounds as f64;
        self.learning_rate * (FIRST_RATE_FRACTION + 2.0 * (1.0 - FIRST_RATE_FRACTION) * progress)
    }

    /// Returns how many trees a round grows. With vector leaves, one tree serves all the outputs.
    pub fn trees_to_grow(&self, outputs: usize) -> usize {
        if self.has_vector_leaves { 1 } else { outputs }
    }

    /// Returns how much of the plan's limit and budget of rounds one round takes.
    pub fn round_cost(&self) -> f64 {
        round_cost(self.has_vector_leaves)
    }

    /// Returns -1 if a higher `metric` is better, and otherwise 1. Times this, a validation result is to be minimised.
    pub fn metric_sign(&self) -> f64 {
        self.metric.map_or(1.0, |metric| metric.sign())
    }

    /// Returns these settings with a seed that differs for each `variant`. Variant 0 keeps the seed.
    pub fn with_seed_variant(&self, variant: usize) -> Self {
        Self { seed: if variant == 0 { self.seed } else { mix(self.seed) ^ variant as u64 }, ..self.clone() }
    }
}

fn round_cost(has_vector_leaves: bool) -> f64 {
    if has_vector_leaves { COST_OF_VECTOR_ROUND } else { 1.0 }
}

fn allows_vector_leaves(dataset: &BinnedDataset) -> bool {
    let (config, task) = (dataset.job.config, &dataset.task);
    // These options are about one label's gradients, which the search for a shared split does not see.
    let limits_gains = config.min_gain.is_some() || config.l1.is_some();
    task.objective == ObjectiveKind::LogLoss && task.outputs > 1 && !limits_gains
}

fn default_learning_rate(n_trees: Option<usize>, plan: &SearchPlan) -> f64 {
    match n_trees {
        Some(rounds) => (10.0 / rounds as f64).clamp(0.03, 0.3),
        None if !plan.stops_early => 0.05,
        None if plan.refit => plan.learning_rate,
        // With no refit to lower the rate, the trial is the final model, and must learn more slowly itself.
        None => plan.learning_rate / plan.learning_rate_divisor.min(2.0),
    }
}

/// Returns the preset's settings for the sampled learner, unless the options or the weights call for the exact one.
fn sampling(dataset: &BinnedDataset, loss_stats: &LossStats, preset: &Preset, tree: &TreeParams) -> Option<Sampling> {
    let config = dataset.job.config;
    let fits_in_bytes = tree.max_leaves <= sampled::MAX_LEAVES
        && dataset.max_bins <= sampled::MAX_BINS
        && !loss_stats.has_dominant_rows;
    // A sample's hessians are only right on average, so they cannot enforce a minimum.
    let wants_exact = config.feature_sample == Some(1.0) || config.min_leaf_hessian.is_some();
    // These limits apply to the rows of the sample.
    let wants_all_rows = config.min_leaf_rows.is_some() || config.min_gain.is_some();
    let sampling = preset.sampling.filter(|_| fits_in_bytes && !wants_exact)?;
    Some(Sampling { wants_all_rows, ..sampling })
}

fn tree_params(dataset: &BinnedDataset, loss_stats: &LossStats, plan: &SearchPlan, preset: &Preset) -> TreeParams {
    let config = dataset.job.config;
    let has_few_features = dataset.mapper.features.len() <= 2;
    TreeParams {
        max_leaves: config.max_leaves.unwrap_or_else(|| default_max_leaves(config.max_depth, plan, preset)),
        max_depth: config.max_depth,
        min_leaf_rows: config.min_leaf_rows.unwrap_or_else(|| default_min_leaf_rows(dataset, loss_stats, plan, preset)),
        min_leaf_hessian: config.min_leaf_hessian.unwrap_or(MIN_LEAF_HESSIAN_FRACTION * loss_stats.typical_hessian),
        min_gain: config.min_gain.unwrap_or(0.0),
        l1: config.l1.unwrap_or(0.0),
        l2: config.l2.unwrap_or_else(|| preset.l2_factor * default_l2(loss_stats, plan)),
        feature_sample: config.feature_sample.unwrap_or(if has_few_features { 1.0 } else { preset.feature_sample }),
        grow_policy: preset.grow_policy,
        constraints: Constraints { ignored_features: Vec::from_iter(plan.ignored_id), ..dataset.constraints.clone() },
    }
}

fn default_max_leaves(max_depth: Option<usize>, plan: &SearchPlan, preset: &Preset) -> usize {
    if let Some(depth) = max_depth {
        return 1 << depth.min(10);
    }
    let rows = plan.rows as f64;
    let min_base_leaves = (rows / 250.0).clamp(4.0, 8.0);
    let base_leaves = (rows.sqrt() / 8.0).clamp(min_base_leaves, 127.0).floor();
    (preset.leaves_factor * base_leaves).clamp(8.0, sampled::MAX_LEAVES as f64) as usize
}

fn default_min_leaf_rows(dataset: &BinnedDataset, loss_stats: &LossStats, plan: &SearchPlan, preset: &Preset) -> usize {
    if dataset.has_counts && plan.stops_early {
        return 1;
    }
    let rows = plan.rows as f64;
    // Without early stopping, larger leaves are the only guard against overfitting.
    let for_small_tables = if plan.stops_early { (rows.sqrt() / 4.0).min(10.0) } else { (rows / 20.0).min(20.0) };
    let for_large_tables = (rows / 10_000.0).clamp(1.0, 20.0);
    let min_leaf_rows = preset.min_leaf_rows.unwrap_or(for_small_tables.max(for_large_tables) as usize);
    min_leaf_rows.max(robust_leaf_rows(&loss_stats.objective).min(plan.rows / 10))
}

/// Returns the fewest rows among which no single outlier can set a leaf's value in a line search.
fn robust_leaf_rows(objective: &ObjectiveKind) -> usize {
    const MAX_ROWS: usize = 100;
    // The fraction of a leaf's rows that lie on the shorter side of its value.
    let tail = match objective {
        ObjectiveKind::AbsoluteError => 0.5,
        // Outliers have the largest gradients under this loss, so splits gather them, and a leaf needs more rows.
        ObjectiveKind::Huber { .. } => 0.15,
        ObjectiveKind::Quantile { levels } => levels.iter().map(|level| level.min(1.0 - level)).fold(0.5, f64::min),
        ObjectiveKind::Formula(formula) => match formula.shape {
            LossShape::Pinball { level, .. } => level.min(1.0 - level),
            LossShape::Curved { .. } => return 1,
            LossShape::Other => 0.5,
        },
        ObjectiveKind::SquaredError
        | ObjectiveKind::Poisson
        | ObjectiveKind::Gamma
        | ObjectiveKind::Tweedie { .. }
        | ObjectiveKind::LogLoss
        | ObjectiveKind::Hinge
        | ObjectiveKind::LambdaRank
        | ObjectiveKind::Cox
        | ObjectiveKind::Custom { .. } => return 1,
    };
    MAX_ROWS.min((2.0 / tail + 1.5) as usize)
}

/// Returns the `l2` penalty before the preset's factor. It is the hessian of one typical row, except under a log link.
///
/// Under a log link, hessians are in the target's units, and one event has a hessian of about the dispersion. If events
/// are rare, most leaves have none and would lower their rows' scores without end, so the penalty is several events.
fn default_l2(loss_stats: &LossStats, plan: &SearchPlan) -> f64 {
    let events = loss_stats.zeros_per_event.clamp(1.0, if plan.stops_early { 20.0 } else { 100.0 });
    loss_stats.dispersion.map_or(loss_stats.typical_hessian, |dispersion| events * dispersion)
}
