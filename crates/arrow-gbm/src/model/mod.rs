//! A trained model: its features, trees and record. Nothing here knows how training works.

mod format;
mod objective;
mod tree;
mod validate;

use std::fmt;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

pub(crate) use format::verified_digest;
pub(crate) use objective::Objective;
pub(crate) use tree::{Child, Encoding, Leaf, Node, Split, Test, Tree};

use crate::Result;
use crate::read::{Categories, Family, Lookup};

/// A trained or imported model. It is self-contained, and valid by construction.
#[derive(Debug)]
pub struct Model {
    pub(crate) parts: Parts,
    lookups: OnceLock<Vec<Option<Lookup>>>,
    /// The trees arranged for block prediction, once a batch is large enough to need them.
    pub(crate) plan: OnceLock<Option<crate::predict::Plan>>,
}

/// All that a model stores. The order of fields and variants here and below is the stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Parts {
    /// Sorted by name in a trained model; in the source's order in an imported one.
    pub features: Vec<Feature>,
    pub objective: Objective,
    /// Empty unless the objective is a classifier's.
    pub labels: Vec<String>,
    /// Whether training had an `offset`, so that prediction needs one.
    pub needs_offset: bool,
    /// The starting score of each output.
    pub base: Vec<f64>,
    pub encodings: Vec<Encoding>,
    /// Round after round, one tree for each output.
    pub trees: Vec<Tree>,
    pub record: Record,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Feature {
    pub name: String,
    pub family: Family,
    /// Present for text, and for numbers that are categories.
    pub categories: Option<Categories>,
    /// LightGBM's `zero_as_missing`: numbers within 1e-35 of zero are read as missing.
    pub zero_is_missing: bool,
}

/// What training saw and chose. None of it changes a score.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    /// The usable rows, fitted or watched. Unknown for an imported model.
    pub rows: Option<u64>,
    pub skipped_rows: Option<u64>,
    pub train_loss: Option<f64>,
    pub validation_loss: Option<f64>,
    /// The resolved options, as a JSON object.
    pub options: String,
    pub notes: Vec<String>,
    pub history: Vec<Round>,
    pub calibration: Option<Calibration>,
}

/// The losses after one round.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Round {
    pub train_loss: Option<f64>,
    pub validation_loss: Option<f64>,
}

/// How far the watched rows' targets fell outside their predictions, for conformal intervals.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Calibration {
    /// The number of watched rows.
    pub rows: u64,
    /// In ascending order. Of `m` errors kept, the `i`th (from 1) has the rank `ceil(i * rows / m)`.
    pub errors: Vec<f64>,
}

impl Model {
    /// Checks the parts, so that no later use can loop or read out of bounds.
    pub(crate) fn new(parts: Parts) -> Result<Self> {
        validate::check(&parts)?;
        Ok(Self { parts, lookups: OnceLock::new(), plan: OnceLock::new() })
    }

    /// The code finder of a categorical feature.
    pub(crate) fn lookup(&self, feature: usize) -> Option<&Lookup> {
        let build = || self.parts.features.iter().map(|f| f.categories.as_ref().map(Lookup::new)).collect();
        self.lookups.get_or_init(build)[feature].as_ref()
    }
}

impl Parts {
    /// The scores on each row, and the trees in each round.
    pub fn outputs(&self) -> usize {
        self.base.len()
    }

    pub fn rounds(&self) -> usize {
        self.trees.len() / self.outputs()
    }

    /// The predictions on each row: see [`Objective::link`].
    pub fn width(&self) -> usize {
        self.outputs().max(self.labels.len())
    }
}

/// One line, such as `gbm model: log_loss, 100 rounds, 10 features`.
impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counted = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let parts = &self.parts;
        let (rounds, features) = (counted(parts.rounds(), "round"), counted(parts.features.len(), "feature"));
        write!(f, "gbm model: {}, {rounds}, {features}", parts.objective.name())
    }
}
