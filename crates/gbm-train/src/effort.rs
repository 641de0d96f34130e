//! What each level of the option `effort` spends on a table of some size.

use gbm_model::options::Settings;
use gbm_model::options::declared::{EFFORT, N_TREES};

use crate::recipe::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    Fast,
    Normal,
    Best,
}

pub(crate) struct Budget {
    /// Where losses tie, the first wins.
    pub recipes: Vec<Preset>,
    /// How many of five folds to validate on, and on how many of those every recipe is tried.
    pub folds: usize,
    pub open_folds: usize,
    /// The learning rate of the trials.
    pub learning_rate: f64,
    /// How many times as slowly the final model learns, shared out among its recipes by their weights.
    pub slowdown: f64,
    /// The most for any one recipe.
    pub most_slowdown: f64,
    /// The rounds past which the final model learns no more slowly than its trials, shared out in the same way.
    pub final_rounds: f64,
    /// The share by which a trial's validation loss must fall for it to go on.
    pub tolerance: f64,
    /// The weights are multiples of one over this.
    pub votes: usize,
    /// A multiple of each recipe's limit on rounds.
    pub stamina: f64,
}

impl Effort {
    /// `None` if `n_trees` alone says what to do.
    pub fn of(settings: &Settings) -> Option<Self> {
        match settings.text(EFFORT) {
            Some("fast") => Some(Self::Fast),
            Some("best") => Some(Self::Best),
            None if settings.has(N_TREES) => None,
            _ => Some(Self::Normal),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Fast => "fast",
            Self::Normal => "normal",
            Self::Best => "best",
        }
    }

    /// Whether it chooses among recipes, which needs a holdout.
    pub fn searches(self) -> bool {
        self != Self::Fast
    }

    /// Trials learn fast, since that ranks recipes and counts rounds as well as learning slowly does. On few rows,
    /// more folds do more good than more recipes.
    pub fn budget(self, rows: usize, outputs: usize) -> Budget {
        // A round grows a tree for each output, so with many outputs fewer rounds are grown.
        let cost = libm::pow(outputs as f64, 0.75);
        let rate = (0.2 * libm::pow(rows as f64 / 100_000.0, 0.25)).clamp(0.2, 0.3);
        let folds_for = |held_out: f64| (5.0 * held_out / rows as f64).round().clamp(1.0, 5.0) as usize;
        let open = |folds: usize| ((2 * folds + 2) / 5).max(1);
        let usual = [BALANCED, DEEP, SHARP, FOCUSED, SMOOTH];
        match self {
            Self::Fast => Budget {
                recipes: vec![SINGLE],
                folds: 1,
                open_folds: 1,
                learning_rate: 0.7 * rate,
                slowdown: 4.0,
                most_slowdown: 4.0,
                final_rounds: 700.0 / cost,
                tolerance: 1e-3 * outputs as f64,
                votes: 1,
                stamina: 0.65 / cost.sqrt(),
            },
            Self::Normal => Budget {
                recipes: match rows {
                    // These often come a thousand at a time.
                    ..=1_000 => vec![BALANCED, SHARP, FOCUSED, SMOOTH],
                    250_000.. => vec![BALANCED, SHARP, FOCUSED],
                    _ => usual.into(),
                },
                folds: folds_for(3_000.0),
                open_folds: open(folds_for(3_000.0)),
                learning_rate: rate,
                slowdown: 9.0,
                most_slowdown: 5.0,
                final_rounds: 5_000.0 / cost,
                tolerance: 5e-4 * outputs as f64,
                votes: 6,
                stamina: 1.0 / cost.sqrt(),
            },
            Self::Best => Budget {
                recipes: [&usual[..], &[SMOOTH_THEN_DEEP, SHALLOW, SPREAD, DAMPED]].concat(),
                folds: folds_for(12_000.0),
                open_folds: if rows <= 3_000 { 5 } else { open(folds_for(12_000.0)) },
                learning_rate: rate / 2.0,
                slowdown: 10.0,
                most_slowdown: 4.0,
                final_rounds: 12_000.0 / cost,
                tolerance: 5e-4 * outputs as f64,
                votes: 12,
                stamina: 1.0 / cost.sqrt(),
            },
        }
    }
}
