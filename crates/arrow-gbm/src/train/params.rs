//! Resolves the options: takes those that were given, and derives the rest from the data's size and shape.

use serde_json::{Map, Value};

use super::holdout;
use super::input::{Goal, Prepared};
use crate::Result;
use crate::metric::Metric;
use crate::model::ObjectiveKind;
use crate::options::declared::*;
use crate::options::{OptionSpec, Settings};
use crate::shard::Shard;
use crate::shard::selection::{RowCounts, Selection};
use crate::tree::TreeParams;

/// With fewer rows or groups than these, a holdout would cost more than it tells.
const FEWEST_ROWS_TO_CARVE: usize = 50;
const FEWEST_GROUPS_TO_CARVE: usize = 4;
/// The rounds to grow when nothing can tell the right number, and the most that early stopping tries.
const BLIND_ROUNDS: usize = 100;
const MOST_ROUNDS: usize = 5_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Holdout {
    None,
    Marked,
    Carved(f64),
}

#[derive(Clone, Debug)]
pub(super) struct Params {
    /// With `patience`, the most to try.
    pub rounds: usize,
    pub patience: Option<usize>,
    /// The relative improvement that renews the patience.
    pub tolerance: f64,
    pub holdout: Holdout,
    pub refit: bool,
    pub metric: Option<Metric>,
    pub learning_rate: f64,
    pub row_sample: f64,
    pub seed: u64,
    pub tree: TreeParams,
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
    /// `counts` are those of the selected rows.
    pub fn new<S: Shard>(
        prepared: &Prepared<S>,
        goal: &Goal,
        selection: &Selection,
        counts: &RowCounts,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let settings = prepared.job.settings;
        let (rows, features) = ((counts.len() - counts.marked) as f64, prepared.mapper.features.len());
        let n_trees = settings.count(N_TREES);
        let wants_to_stop = n_trees.is_none() || settings.has(EARLY_STOPPING);
        let holdout = choose_holdout(prepared, selection, counts, wants_to_stop, notes)?;
        let stops = wants_to_stop && holdout != Holdout::None;

        // These change no model.
        let given = settings.values().filter(|(name, _)| ![THREADS.name(), FOLDS.name()].contains(name));
        let mut resolve =
            Resolver { settings, options: given.map(|(name, value)| (name.into(), value.clone())).collect() };

        let learning_rate = resolve.number(
            LEARNING_RATE,
            match n_trees {
                Some(rounds) => (10.0 / rounds as f64).clamp(0.03, 0.3),
                None if stops => (0.045 * libm::pow(rows / 30_000.0, 0.25)).clamp(0.03, 0.2),
                None => 0.05,
            },
        );
        let max_depth = settings.count(MAX_DEPTH);
        let leaves = match max_depth {
            Some(depth) => 1 << depth.min(10),
            None => (rows.sqrt() / 8.0).clamp(8.0, 127.0) as usize,
        };
        // Without early stopping, larger leaves are the only guard against fitting noise.
        let leaf_rows = if stops { (rows.sqrt() / 4.0).min(10.0) } else { (rows / 20.0).min(20.0) };
        let leaf_rows = leaf_rows.max((rows / 10_000.0).clamp(1.0, 20.0)) as usize;
        let mean_weight = goal.weights(counts, prepared.weight_scale()).iter().sum::<f64>() / counts.len() as f64;
        let tree = TreeParams {
            max_leaves: resolve.count(MAX_LEAVES, leaves),
            max_depth,
            min_leaf_rows: resolve.count(MIN_LEAF_ROWS, leaf_rows),
            min_leaf_hessian: resolve.number(MIN_LEAF_HESSIAN, 1e-3 * mean_weight),
            min_gain: resolve.number(MIN_GAIN, 0.0),
            l1: resolve.number(L1, 0.0),
            l2: resolve.number(L2, mean_weight),
            feature_sample: resolve.number(FEATURE_SAMPLE, if features > 2 { 0.5 } else { 1.0 }),
            constraints: prepared.constraints.clone(),
        };
        let patience = settings.count(EARLY_STOPPING);
        let refit = (holdout != Holdout::None).then(|| settings.flag(REFIT).unwrap_or(holdout != Holdout::Marked));
        resolve.set(MAX_BINS, prepared.max_bins);
        resolve.set(VALIDATION_FRACTION, if let Holdout::Carved(share) = holdout { Some(share) } else { None });
        Ok(Self {
            rounds: n_trees.unwrap_or(if stops { MOST_ROUNDS } else { BLIND_ROUNDS }),
            patience: resolve.set(
                EARLY_STOPPING,
                stops.then(|| patience.unwrap_or((2.5 / learning_rate).clamp(10.0, 500.0) as usize)),
            ),
            tolerance: if patience.is_some() { 0.0 } else { 1e-4 },
            holdout,
            refit: resolve.set(REFIT, refit) == Some(true),
            metric: settings.text(METRIC).map(Metric::parse).transpose()?,
            learning_rate,
            row_sample: resolve.number(ROW_SAMPLE, 1.0),
            seed: resolve.count(SEED, 0) as u64,
            tree,
            options: resolve.options,
        })
    }

    /// Whether a round tries one random threshold on each number. That smooths the steps that trees make, at the price
    /// of more rounds, so it needs early stopping. Every fifth round still searches, and finds what is sharp.
    pub fn uses_extra_trees(&self, round: usize) -> bool {
        self.patience.is_some() && self.tree.feature_sample < 1.0 && round % 5 != 1
    }

    /// The rounds for all the rows, when `found` were best for the training rows alone: more rows bear a few more.
    pub fn refit_rounds(&self, found: usize, train: usize, all: usize) -> usize {
        let growth = if self.patience.is_some() { libm::pow(all as f64 / train as f64, 0.8) } else { 1.0 };
        ((found as f64 * growth).round() as usize).min(self.rounds)
    }
}

fn choose_holdout<S: Shard>(
    prepared: &Prepared<S>,
    selection: &Selection,
    counts: &RowCounts,
    wants_to_stop: bool,
    notes: &mut Vec<String>,
) -> Result<Holdout> {
    let settings = prepared.job.settings;
    let share = settings.number(VALIDATION_FRACTION);
    if counts.marked > 0 {
        return Ok(Holdout::Marked);
    }
    if settings.has(VALIDATION) {
        notes.push("The option validation marks no usable row.".into());
    }
    if share.is_none() && !wants_to_stop {
        if settings.has(GROUP) && prepared.task.objective != ObjectiveKind::LambdaRank {
            notes
                .push("With no holdout, the option group only affects features with more categories than bins.".into());
        }
        return Ok(Holdout::None);
    }
    let units = if settings.has(GROUP) { holdout::groups(prepared, selection)?.len() } else { counts.len() };
    let suffices = counts.len() >= FEWEST_ROWS_TO_CARVE && units >= FEWEST_GROUPS_TO_CARVE;
    if suffices || (share.is_some() && units >= 2) {
        return Ok(Holdout::Carved(share.unwrap_or((100_000.0 / counts.len() as f64).clamp(0.05, 0.2))));
    }
    let scarce = if units < counts.len() { "groups" } else { "rows" };
    notes.push(format!(
        "There were too few {scarce} for a holdout, so nothing was validated and training did not stop early."
    ));
    Ok(Holdout::None)
}
