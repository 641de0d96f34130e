//! Resolves the options of one run: takes those that were given, and the rest from a recipe and the table's size.

use gbm_base::Result;
use gbm_base::numeric::math::mix;
use gbm_model::formula::Shape;
use gbm_model::metric::Metric;
use gbm_model::model::ObjectiveKind;
use gbm_model::options::declared::*;
use gbm_model::options::{OptionSpec, Settings};
use gbm_tree::tree::TreeParams;
use serde_json::{Map, Value};

use crate::input::{BinnedDataset, LossStats};
use crate::plan::{Holdout, Plan};
use crate::recipe::Preset;

/// The rounds to grow when nothing can tell the right number, and the most that early stopping tries.
pub(crate) const BLIND_ROUNDS: usize = 100;
const MAX_ROUNDS: usize = 5_000;
const LEAF_CAP: f64 = 512.0;
/// Giving any of these says what the trees are to be like, which the trees of a smooth start would not be.
const TREE_OPTIONS: &[&OptionSpec] = &[
    N_TREES,
    LEARNING_RATE,
    MAX_LEAVES,
    MAX_DEPTH,
    MIN_LEAF_ROWS,
    MIN_LEAF_HESSIAN,
    MIN_GAIN,
    L1,
    L2,
    ROW_SAMPLE,
    FEATURE_SAMPLE,
];

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Params {
    /// With `patience`, the most to try. A smooth start adds its own.
    pub rounds: usize,
    pub patience: Option<usize>,
    /// The share of the loss that an improvement must be to renew the patience. `None` if the patience is the user's.
    pub tolerance: Option<f64>,
    pub metric: Option<Metric>,
    pub learning_rate: f64,
    pub row_sample: f64,
    pub seed: u64,
    pub tree: TreeParams,
    /// As in a [`Preset`].
    pub exact_every: usize,
    pub focus: f64,
    /// What each feature gained in earlier runs, or empty.
    pub known_gains: Vec<f64>,
    pub starts_smooth: bool,
    /// The options as the model's summary shows them.
    pub options: Map<String, Value>,
}

/// Gives each option's value or default, and keeps what it gave for the summary.
struct Resolver<'a> {
    settings: &'a Settings,
    options: Map<String, Value>,
}

impl Resolver<'_> {
    fn number(&mut self, option: &OptionSpec, default: f64) -> f64 {
        self.set(option, self.settings.number(option).unwrap_or(default))
    }

    fn count(&mut self, option: &OptionSpec, default: usize) -> usize {
        self.set(option, self.settings.count(option).unwrap_or(default))
    }

    /// `None` takes an option out of the summary.
    fn set<T: Into<Value> + Copy>(&mut self, option: &OptionSpec, value: T) -> T {
        match value.into() {
            Value::Null => self.options.remove(option.name()),
            shown => self.options.insert(option.name().into(), shown),
        };
        value
    }
}

impl Params {
    pub fn new(prepared: &BinnedDataset, goal: &LossStats, plan: &Plan, recipe: &Preset) -> Result<Self> {
        let (settings, stops) = (prepared.job.settings, plan.stops);
        // These change no model: an excluded column might as well not have been given.
        let given =
            settings.values().filter(|(name, _)| ![THREADS.name(), FOLDS.name(), EXCLUDE.name()].contains(name));
        let mut resolve =
            Resolver { settings, options: given.map(|(name, value)| (name.into(), value.clone())).collect() };

        let n_trees = settings.count(N_TREES);
        // Without a refit, the trials must learn as slowly as the model is to.
        let slowdown = if plan.refit { 1.0 } else { plan.budget.slowdown.min(2.0) };
        let learning_rate = resolve.number(
            LEARNING_RATE,
            match n_trees {
                Some(rounds) => (10.0 / rounds as f64).clamp(0.03, 0.3),
                None if stops => plan.budget.learning_rate / slowdown,
                None => 0.05,
            },
        );
        let most_rounds = plan.budget.stamina * recipe.most_rounds as f64 * (0.2 / learning_rate).max(1.0);
        let most_rounds = if settings.has(EARLY_STOPPING) { MAX_ROUNDS } else { MAX_ROUNDS.min(most_rounds as usize) };
        let patience = settings.count(EARLY_STOPPING).unwrap_or((2.5 / learning_rate).clamp(10.0, 500.0) as usize);

        let tree = tree_params(prepared, goal, plan, recipe, &mut resolve);
        resolve.set(MAX_BINS, prepared.max_bins);
        resolve.set(EFFORT, plan.effort.map(|effort| effort.name()).or(settings.text(EFFORT)));
        resolve.set(REFIT, (plan.holdout != Holdout::None).then_some(plan.refit));
        resolve.set(VALIDATION_FRACTION, if let Holdout::Carved(share) = plan.holdout { Some(share) } else { None });
        Ok(Self {
            rounds: n_trees.unwrap_or(if stops { most_rounds } else { BLIND_ROUNDS }),
            patience: resolve.set(EARLY_STOPPING, stops.then_some(patience)),
            tolerance: (!settings.has(EARLY_STOPPING)).then_some(plan.budget.tolerance),
            metric: settings.text(METRIC).map(Metric::parse).transpose()?,
            learning_rate,
            row_sample: resolve.number(ROW_SAMPLE, recipe.row_sample),
            seed: resolve.set(SEED, plan.seed),
            tree,
            exact_every: if settings.number(FEATURE_SAMPLE) == Some(1.0) { 1 } else { recipe.exact_every },
            focus: recipe.focus,
            known_gains: Vec::new(),
            starts_smooth: recipe.starts_smooth && !TREE_OPTIONS.iter().any(|option| settings.has(option)),
            options: resolve.options,
        })
    }

    /// Plain boosting of a few small trees, for training's own purposes. Every split tries every feature.
    pub fn rough(rounds: usize, learning_rate: f64, tree: TreeParams) -> Self {
        let (patience, tolerance, metric, seed, focus, known_gains, starts_smooth, options) = Default::default();
        Self {
            rounds,
            learning_rate,
            tree,
            row_sample: 1.0,
            exact_every: 1,
            patience,
            tolerance,
            metric,
            seed,
            focus,
            known_gains,
            starts_smooth,
            options,
        }
    }

    /// Whether a round tries one random threshold on each number, rather than all.
    pub fn uses_extra_trees(&self, round: usize) -> bool {
        !(round - 1).is_multiple_of(self.exact_every)
    }

    /// The factor that turns the validation loss, or the metric in its place, into something to minimise.
    pub fn sign(&self) -> f64 {
        self.metric.map_or(1.0, |metric| metric.sign())
    }

    /// The same with other random draws, unless `draw` is zero.
    pub fn redrawn(&self, draw: usize) -> Self {
        Self { seed: if draw == 0 { self.seed } else { mix(self.seed) ^ draw as u64 }, ..self.clone() }
    }

    /// The same for so many rounds, at a learning rate that is `slowdown` times as low.
    pub fn for_refit(&self, rounds: usize, slowdown: f64) -> Self {
        let mut refit = Self { rounds, patience: None, learning_rate: self.learning_rate / slowdown, ..self.clone() };
        refit.options.insert(LEARNING_RATE.name().into(), refit.learning_rate.into());
        refit
    }
}

fn tree_params(
    prepared: &BinnedDataset,
    goal: &LossStats,
    plan: &Plan,
    recipe: &Preset,
    resolve: &mut Resolver,
) -> TreeParams {
    let (rows, max_depth) = (plan.rows as f64, prepared.job.settings.count(MAX_DEPTH));
    let usual_leaves = (rows.sqrt() / 8.0).clamp((rows / 250.0).clamp(4.0, 8.0), 127.0).floor();
    let leaves = match max_depth {
        Some(depth) => 1 << depth.min(10),
        None => (recipe.leaves * usual_leaves).clamp(8.0, LEAF_CAP) as usize,
    };
    // Without early stopping, larger leaves are the only guard against fitting noise.
    let leaf_rows = if plan.stops { (rows.sqrt() / 4.0).min(10.0) } else { (rows / 20.0).min(20.0) };
    let leaf_rows = leaf_rows.max((rows / 10_000.0).clamp(1.0, 20.0)) as usize;
    let has_few_features = prepared.mapper.features.len() <= 2;
    // A log link's hessians are in the target's units, and one as large as the dispersion stands for one event. Where
    // events are rare, most leaves have none, and would push their rows towards zero for ever.
    let events = goal.sparsity.clamp(1.0, if plan.stops { 20.0 } else { 100.0 });
    TreeParams {
        max_leaves: resolve.count(MAX_LEAVES, leaves),
        max_depth,
        min_leaf_rows: resolve.count(
            MIN_LEAF_ROWS,
            recipe.leaf_rows.unwrap_or(leaf_rows).max(robust_leaf_rows(&goal.objective).min(plan.rows / 10)),
        ),
        min_leaf_hessian: resolve.number(MIN_LEAF_HESSIAN, 1e-3 * goal.unit),
        min_gain: resolve.number(MIN_GAIN, 0.0),
        l1: resolve.number(L1, 0.0),
        l2: resolve.number(L2, recipe.l2 * goal.dispersion.map_or(goal.unit, |dispersion| events * dispersion)),
        feature_sample: resolve.number(FEATURE_SAMPLE, if has_few_features { 1.0 } else { recipe.feature_sample }),
        by_level: recipe.by_level,
        constraints: prepared.constraints.clone(),
    }
}

/// The trees of [`Params::rough`].
pub(crate) fn rough_trees(
    prepared: &BinnedDataset,
    goal: &LossStats,
    max_leaves: usize,
    leaf_rows: usize,
) -> TreeParams {
    TreeParams {
        max_leaves,
        max_depth: None,
        min_leaf_rows: leaf_rows,
        min_leaf_hessian: 1e-3 * goal.unit,
        min_gain: 0.0,
        l1: 0.0,
        l2: goal.dispersion.unwrap_or(goal.unit),
        feature_sample: 1.0,
        by_level: false,
        constraints: prepared.constraints.clone(),
    }
}

/// The fewest rows in which no single target sets the step of a line search, however wild it is.
fn robust_leaf_rows(objective: &ObjectiveKind) -> usize {
    const MOST: usize = 100;
    let tail = match objective {
        ObjectiveKind::AbsoluteError | ObjectiveKind::Huber { .. } => 0.5,
        ObjectiveKind::Quantile { levels } => levels.iter().map(|level| level.min(1.0 - level)).fold(0.5, f64::min),
        ObjectiveKind::Formula(formula) => match formula.shape {
            Shape::Pinball { level, .. } => level.min(1.0 - level),
            Shape::Curved { .. } => return 1,
            Shape::Other => 0.5,
        },
        _ => return 1,
    };
    MOST.min((2.0 / tail + 1.5) as usize)
}
