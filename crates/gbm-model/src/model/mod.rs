//! A trained model: its features, trees and summary. Nothing here knows how to train or to score.

mod baseline;
mod calibration;
pub mod describe;
mod distribution;
mod label_type;
mod objective;
mod tree;
pub mod validate;

pub use baseline::Baseline;
pub use calibration::{Calibration, IntervalShape};
pub use distribution::{Buckets, Distribution};
use foldhash::HashMap;
use gbm_base::data::{Categories, FeatureType};
pub use label_type::LabelType;
pub use objective::{ObjectiveKind, mean_of};
use serde::{Deserialize, Serialize};
pub use tree::{Child, Decision, Encoding, Leaf, Node, Split, TokenRule, Tree};

/// All that a model stores.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelData {
    /// Training puts them in the natural order of their names, but a stored or an imported model may have any order.
    pub features: Vec<Feature>,
    pub objective: ObjectiveKind,
    /// Empty unless the objective is a classifier's.
    pub labels: Vec<String>,
    pub label_type: LabelType,
    /// Whether it is a classifier only because its target held nothing but 0 and 1. That target may be a count, for
    /// which other groups have regressions, so the model also answers the calls that a regression does.
    pub is_inferred_classifier: bool,
    /// Whether training had an `offset`, so that prediction needs one.
    pub needs_offset: bool,
    /// Likewise for `exposure`.
    pub needs_exposure: bool,
    /// The starting score of each output.
    pub base: Vec<f64>,
    pub encodings: Vec<Encoding>,
    /// Layer after layer, one tree for each output. A round is one layer, unless `forest` says otherwise.
    pub trees: Vec<Tree>,
    pub forest: Forest,
    pub calibration: Option<Calibration>,
    /// Present in a Cox model, and in no other.
    pub baseline: Option<Baseline>,
    pub summary: TrainingSummary,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Feature {
    pub name: String,
    pub feature_type: FeatureType,
    /// Present for text, and for numbers that are categories. For free text and tags, these are the terms.
    pub categories: Option<Categories>,
    /// LightGBM's `zero_as_missing`: numbers within 1e-35 of zero are read as missing.
    pub zero_is_missing: bool,
    /// Whether `categories` holds all that training saw, and not only those that splits name.
    pub lists_all_seen: bool,
    /// Whether text is read as words, rather than as one category.
    pub is_free_text: bool,
}

impl Feature {
    pub fn new(name: String, feature_type: FeatureType) -> Self {
        Self {
            name,
            feature_type,
            categories: None,
            zero_is_missing: false,
            lists_all_seen: false,
            is_free_text: false,
        }
    }

    /// Whether a row has any number of its terms, which splits see only through encodings.
    pub fn is_bag(&self) -> bool {
        self.is_free_text || self.feature_type == FeatureType::Tags
    }
}

/// The first rounds of a model, where they are not one layer each, added up.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Forest {
    /// The layers up to the end of each of these rounds.
    pub ends: Vec<u32>,
    /// This many rounds make a mean. Their leaves have been divided by that number.
    pub averaged: u32,
}

/// The trees of a model's first rounds.
#[derive(Clone, Copy, Debug)]
pub struct Prefix {
    pub layers: usize,
    /// The factor on their sum, which is above 1 for part of a mean.
    pub scale: f64,
}

/// What training saw and chose. None of it changes a score.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TrainingSummary {
    /// The usable rows, for training or validation. Unknown for an imported model.
    pub rows: Option<u64>,
    pub skipped_rows: Option<u64>,
    pub train_loss: Option<f64>,
    pub validation_loss: Option<f64>,
    /// The resolved options, as a JSON object.
    pub options: String,
    pub notes: Vec<String>,
    pub history: Vec<Round>,
    /// One for each feature, or none in a model that remembers nothing of its rows.
    pub distributions: Vec<Distribution>,
}

impl TrainingSummary {
    pub fn is_imported(&self) -> bool {
        self.rows.is_none()
    }
}

/// The losses after one round.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Round {
    pub train_loss: Option<f64>,
    pub validation_loss: Option<f64>,
}

impl ModelData {
    /// A model of one output with no trees, and no record of any training.
    pub fn constant(objective: ObjectiveKind, base: f64) -> Self {
        let (features, labels, encodings, trees, forest, calibration, baseline, summary) = Default::default();
        let (needs_offset, needs_exposure, base) = (false, false, vec![base]);
        Self {
            features,
            objective,
            labels,
            label_type: LabelType::Text,
            is_inferred_classifier: false,
            needs_offset,
            needs_exposure,
            base,
            encodings,
            trees,
            forest,
            calibration,
            baseline,
            summary,
        }
    }

    /// The place of each feature, by its name.
    pub fn feature_places(&self) -> HashMap<&str, usize> {
        self.features.iter().enumerate().map(|(place, feature)| (feature.name.as_str(), place)).collect()
    }

    /// How many numbers splits read from a row: one for each feature and, if there are bags, one for each encoding.
    pub fn inputs(&self) -> usize {
        self.features.len() + self.encodings.iter().rposition(|own| own.rule.is_some()).map_or(0, |last| last + 1)
    }

    /// Which of the [inputs](Self::inputs) a split reads.
    #[inline(always)]
    pub fn input_of(&self, split: &Split) -> usize {
        match split.test {
            Decision::Derived { encoding, .. } if self.encodings[encoding as usize].rule.is_some() => {
                self.features.len() + encoding as usize
            }
            _ => split.feature as usize,
        }
    }

    /// The rule of the encoding that a split on a bag reads.
    pub fn rule_of(&self, split: &Split) -> Option<TokenRule> {
        self.encodings[self.input_of(split).checked_sub(self.features.len())?].rule
    }

    /// The scores on each row, and the trees in each round.
    pub fn outputs(&self) -> usize {
        self.base.len()
    }

    pub fn layers(&self) -> usize {
        self.trees.len() / self.outputs()
    }

    pub fn rounds(&self) -> usize {
        let ends = &self.forest.ends;
        ends.len() + self.layers() - ends.last().map_or(0, |&end| end as usize)
    }

    /// The first `rounds` rounds, or all that there are.
    pub fn prefix(&self, rounds: usize) -> Prefix {
        let (Forest { ends, averaged }, rounds) = (&self.forest, rounds.min(self.rounds()));
        let listed = &ends[..rounds.min(ends.len())];
        let layers = listed.last().map_or(0, |&end| end as usize) + rounds - listed.len();
        let is_partial = (1..*averaged as usize).contains(&rounds);
        Prefix { layers, scale: if is_partial { f64::from(*averaged) / rounds as f64 } else { 1.0 } }
    }

    /// The predictions on each row: see [`ObjectiveKind::link`].
    pub fn width(&self) -> usize {
        self.outputs().max(self.labels.len())
    }
}
