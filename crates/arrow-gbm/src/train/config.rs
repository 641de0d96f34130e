//! Resolves the options: refuses those that conflict, and derives the rest from the data's size and shape.

use super::{Job, Prepared, divide};
use crate::Result;
use crate::error::ensure;
use crate::grow::Shape;
use crate::metric::Metric;
use crate::model::Objective;
use crate::options::declared::*;
use crate::sample::Sample;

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
pub(super) struct Config {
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
    pub max_bins: usize,
    pub seed: u64,
    pub shape: Shape,
}

/// Refuses options that could have no effect, whatever the rows.
pub(super) fn check(job: &Job, objective: &Objective) -> Result<()> {
    let has = |option| job.settings.has(option);
    let name = objective.name();
    let owners = [
        (QUANTILES, matches!(objective, Objective::Quantile { .. }), "'quantile'"),
        (HUBER_DELTA, matches!(objective, Objective::Huber { .. }), "'huber'"),
        (TWEEDIE_POWER, matches!(objective, Objective::Tweedie { .. }), "'tweedie'"),
        (LABELS, objective.is_classifier(), "'log_loss' or 'hinge'"),
        (CLASS_WEIGHT, objective.is_classifier(), "'log_loss' or 'hinge'"),
    ];
    for (option, applies, owner) in owners {
        ensure!(
            applies || !has(option),
            Option,
            "option '{}' needs the objective {owner}, but the objective is '{name}'.",
            option.name()
        );
    }
    ensure!(
        *objective != Objective::LambdaRank || has(GROUP),
        Option,
        "the objective 'lambdarank' needs the option 'group': the rows to order together."
    );
    for (first, second) in [(VALIDATION, VALIDATION_FRACTION), (BASE_SCORE, INIT_MODEL), (FOLDS, FOLD)] {
        ensure!(
            !(has(first) && has(second)),
            Option,
            "options '{}' and '{}' conflict. Give one of them.",
            first.name(),
            second.name()
        );
    }
    let watches = !has(N_TREES) || has(EARLY_STOPPING) || has(VALIDATION) || has(VALIDATION_FRACTION);
    let refits = job.settings.flag(REFIT) == Some(true);
    for (option, given) in [(METRIC, has(METRIC)), (REFIT, refits)] {
        ensure!(
            watches || !given,
            Option,
            "option '{}' needs a holdout, and 'n_trees' alone carves none. Add 'early_stopping', 'validation_fraction' or 'validation'.",
            option.name()
        );
    }
    ensure!(
        has(OFFSET) || !job.init.is_some_and(|init| init.parts.needs_offset),
        Option,
        "'init_model' was trained with an offset, so going on from it needs the option 'offset'."
    );
    job.settings.text(METRIC).map(Metric::parse).transpose().map(drop)
}

impl Config {
    /// `marked` of the sample's rows are marked for validation.
    pub fn new(prepared: &Prepared, sample: &Sample, marked: usize, notes: &mut Vec<String>) -> Result<Self> {
        let settings = prepared.job.settings;
        let (rows, features) = ((sample.len() - marked) as f64, prepared.features.sources.len());
        let n_trees = settings.count(N_TREES);
        let wants_to_stop = n_trees.is_none() || settings.has(EARLY_STOPPING);
        let holdout = holdout(prepared, sample, marked, wants_to_stop, notes);
        let stops = wants_to_stop && holdout != Holdout::None;

        let learning_rate = settings.number(LEARNING_RATE).unwrap_or(match n_trees {
            Some(rounds) => (10.0 / rounds as f64).clamp(0.03, 0.3),
            None if stops => (0.045 * libm::pow(rows / 30_000.0, 0.25)).clamp(0.03, 0.2),
            None => 0.05,
        });
        let max_depth = settings.count(MAX_DEPTH);
        let leaves = match max_depth {
            Some(depth) => 1 << depth.min(10),
            None => (rows.sqrt() / 8.0).clamp(8.0, 127.0) as usize,
        };
        // Without early stopping, larger leaves are the only guard against fitting noise.
        let leaf_rows = if stops { (rows.sqrt() / 4.0).min(10.0) } else { (rows / 20.0).min(20.0) };
        let leaf_rows = leaf_rows.max((rows / 10_000.0).clamp(1.0, 20.0)) as usize;
        let mean_weight = sample.total_weight() / sample.len() as f64;
        let shape = Shape {
            max_leaves: settings.count(MAX_LEAVES).unwrap_or(leaves),
            max_depth,
            min_leaf_rows: settings.count(MIN_LEAF_ROWS).unwrap_or(leaf_rows),
            min_leaf_hessian: settings.number(MIN_LEAF_HESSIAN).unwrap_or(1e-3 * mean_weight),
            min_gain: settings.number(MIN_GAIN).unwrap_or(0.0),
            l1: settings.number(L1).unwrap_or(0.0),
            l2: settings.number(L2).unwrap_or(mean_weight),
            feature_sample: settings.number(FEATURE_SAMPLE).unwrap_or(if features > 2 { 0.5 } else { 1.0 }),
            constraints: prepared.features.constraints.clone(),
        };
        let patience = settings.count(EARLY_STOPPING);
        Ok(Self {
            rounds: n_trees.unwrap_or(if stops { MOST_ROUNDS } else { BLIND_ROUNDS }),
            patience: stops.then(|| patience.unwrap_or((2.5 / learning_rate).clamp(10.0, 500.0) as usize)),
            tolerance: if patience.is_some() { 0.0 } else { 1e-4 },
            holdout,
            refit: holdout != Holdout::None && settings.flag(REFIT).unwrap_or(holdout != Holdout::Marked),
            metric: settings.text(METRIC).map(Metric::parse).transpose()?,
            learning_rate,
            row_sample: settings.number(ROW_SAMPLE).unwrap_or(1.0),
            max_bins: settings.count(MAX_BINS).unwrap_or(255),
            seed: settings.count(SEED).unwrap_or(0) as u64,
            shape,
        })
    }

    /// Whether a round tries one random threshold on each number. That smooths the steps that trees make, at the price
    /// of more rounds, so it needs early stopping. Every fifth round still searches, and finds what is sharp.
    pub fn guesses(&self, round: usize) -> bool {
        self.patience.is_some() && self.shape.feature_sample < 1.0 && round % 5 != 1
    }

    /// The rounds for all the rows, when `found` were best for the fitted ones: more rows bear a few more.
    pub fn refit_rounds(&self, found: usize, fitted: usize, all: usize) -> usize {
        let growth = if self.patience.is_some() { libm::pow(all as f64 / fitted as f64, 0.8) } else { 1.0 };
        ((found as f64 * growth).round() as usize).min(self.rounds)
    }
}

fn holdout(
    prepared: &Prepared,
    sample: &Sample,
    marked: usize,
    wants_to_stop: bool,
    notes: &mut Vec<String>,
) -> Holdout {
    let settings = prepared.job.settings;
    let share = settings.number(VALIDATION_FRACTION);
    if marked > 0 {
        return Holdout::Marked;
    }
    if settings.has(VALIDATION) {
        notes.push("The option validation marks no usable row.".into());
    }
    if share.is_none() && !wants_to_stop {
        if settings.has(GROUP) && prepared.task.objective != Objective::LambdaRank {
            notes
                .push("With no holdout, the option group only affects features with more categories than bins.".into());
        }
        return Holdout::None;
    }
    let units = divide::units(sample);
    let suffices = sample.len() >= FEWEST_ROWS_TO_CARVE && units >= FEWEST_GROUPS_TO_CARVE;
    if suffices || (share.is_some() && units >= 2) {
        return Holdout::Carved(share.unwrap_or((100_000.0 / sample.len() as f64).clamp(0.05, 0.2)));
    }
    let scarce = if units < sample.len() { "groups" } else { "rows" };
    notes.push(format!(
        "There were too few {scarce} for a holdout, so nothing was validated and training did not stop early."
    ));
    Holdout::None
}
