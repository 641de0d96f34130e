//! [`ModelData`], which is everything that a model stores.
//!
//! A model has one or more *outputs*, and each output has a raw score on every row. A *layer* is one tree for each
//! output. A boosting round adds one layer, except in the rounds that [`Forest`] describes.

use foldhash::HashMap;
use gbm_members::Blend;

use super::{
    BaselineHazard, Decision, Encoding, EncodingRule, Feature, IntervalShape, LabelType, ObjectiveKind, Split,
    TrainingSummary, Tree,
};

/// Everything that a model stores.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelData {
    /// Training sorts the features in the natural order of their names. A stored or imported model may have any order.
    pub features: Vec<Feature>,
    pub objective: ObjectiveKind,
    /// A classifier's labels. The list is empty for any other model.
    pub labels: Vec<String>,
    pub label_type: LabelType,
    /// Whether the model is a classifier only because its target held nothing but 0 and 1. Such a target may be a count
    /// for which other groups got regression models, so the model also accepts the calls that a regression accepts.
    pub is_inferred_classifier: bool,
    /// Whether training had an `offset`, in which case prediction needs one too.
    pub needs_offset: bool,
    /// Whether training had an `exposure`, in which case prediction needs one too.
    pub needs_exposure: bool,
    /// The raw score of each output before any tree is added.
    pub base_scores: Vec<f64>,
    /// The encodings that [`Decision::Derived`] refers to by index.
    pub encodings: Vec<Encoding>,
    /// The trees, layer by layer: tree `i` belongs to output `i % n_outputs`.
    pub trees: Vec<Tree>,
    pub forest: Forest,
    /// The members of a hybrid model that are not trees. Their scores are added to those of the trees.
    pub blends: Vec<GatedBlend>,
    pub calibration: Option<Calibration>,
    /// Further calibrations, for the rows that `calibration` does not suit.
    pub regions: Option<Regions>,
    /// Only a Cox model has a baseline hazard.
    pub baseline_hazard: Option<BaselineHazard>,
    pub summary: TrainingSummary,
}

/// Members that are not trees, and the rows that they apply to.
#[derive(Clone, Debug, PartialEq)]
pub struct GatedBlend {
    /// A tree on the model's features. The blend applies to the rows whose leaf is not 0.
    pub gate: Tree,
    pub blend: Blend,
}

/// Describes the first rounds of a model if they have several layers each, or are averaged as in a random forest.
/// The default describes plain boosting.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Forest {
    /// For each of the first rounds, the total number of layers up to its end. Every later round has one layer.
    pub round_ends: Vec<u32>,
    /// How many of the first rounds are averaged. Their leaf values have already been divided by this number.
    pub averaged_rounds: u32,
}

/// The trees that make up a model's first rounds.
#[derive(Clone, Copy, Debug)]
pub struct TreePrefix {
    /// The number of layers in those rounds.
    pub layers: usize,
    /// The factor on the sum of their leaf values. It is above 1 if only some of the averaged rounds are included.
    pub scale: f64,
}

/// The errors on the validation set, from which conformal prediction intervals are made.
///
/// An error is how far a row's target fell outside its predictions. This type lives beside [`ModelData`] because each
/// contains the other.
#[derive(Clone, Debug, PartialEq)]
pub struct Calibration {
    /// The number of validation rows. With weights, it is the effective sample size.
    pub rows: u64,
    /// Evenly spaced errors, in ascending order. Of `m` errors, the `i`th (from 1) has the rank `ceil(i * rows / m)`.
    pub errors: Vec<f64>,
    /// `None` if all of the model's intervals have the same width.
    pub shape: Option<IntervalShape>,
    /// A second model, which predicts the factor on a row's margin. Its last feature is the main model's prediction,
    /// and the others are features of the main model.
    pub scale_model: Option<Box<ModelData>>,
}

/// Divides rows into regions that have different intervals, such as the rows within the period of training and those
/// after it.
#[derive(Clone, Debug, PartialEq)]
pub struct Regions {
    /// A tree on the model's features. A leaf's value is an index into [`ModelData::calibrations`].
    pub tree: Tree,
    /// The calibration of each region but the first, which has the model's main calibration.
    pub calibrations: Vec<Calibration>,
}

impl Calibration {
    /// Returns the error of rank `(rows + 1) * coverage`, or the next stored error. The margin is infinite if the
    /// validation set was too small for this coverage.
    pub fn margin(&self, coverage: f64) -> f64 {
        const ROUNDING_TOLERANCE: f64 = 1e-9;
        let (rows, n_errors) = (u128::from(self.rows), self.errors.len() as u128);
        let rank = (((rows + 1) as f64 * coverage - ROUNDING_TOLERANCE).ceil() as u128).max(1);
        let index = ((rank - 1) * n_errors / rows) as usize;
        self.errors.get(index).copied().unwrap_or(f64::INFINITY)
    }
}

impl ModelData {
    /// Returns a model with one output, no trees and an empty training summary.
    pub fn constant(objective: ObjectiveKind, base_score: f64) -> Self {
        Self {
            features: Vec::new(),
            objective,
            labels: Vec::new(),
            label_type: LabelType::Text,
            is_inferred_classifier: false,
            needs_offset: false,
            needs_exposure: false,
            base_scores: vec![base_score],
            encodings: Vec::new(),
            trees: Vec::new(),
            forest: Forest::default(),
            blends: Vec::new(),
            calibration: None,
            regions: None,
            baseline_hazard: None,
            summary: TrainingSummary::default(),
        }
    }

    /// Returns the main calibration, followed by those of the other regions.
    pub fn calibrations(&self) -> impl Iterator<Item = &Calibration> {
        self.calibration.iter().chain(self.regions.iter().flat_map(|regions| &regions.calibrations))
    }

    /// Returns a map from each feature's name to its index.
    pub fn feature_indices(&self) -> HashMap<&str, usize> {
        self.features.iter().enumerate().map(|(index, feature)| (feature.name.as_str(), index)).collect()
    }

    /// Returns the number of inputs, which are the numbers that splits read from a row.
    ///
    /// There is one input for each feature. One for each encoding follows, up to the last that [is an
    /// input](Encoding::is_input).
    pub fn n_inputs(&self) -> usize {
        self.features.len() + self.encodings.iter().rposition(Encoding::is_input).map_or(0, |last| last + 1)
    }

    /// Returns the index of the [input](Self::n_inputs) that a split reads.
    #[inline(always)]
    pub fn input_index(&self, split: &Split) -> usize {
        match split.decision {
            Decision::Derived { encoding, .. } if self.encodings[encoding as usize].is_input() => {
                self.features.len() + encoding as usize
            }
            _ => split.feature as usize,
        }
    }

    /// Returns the rule that computes a split's input, or `None` if the split reads a feature itself.
    pub fn input_rule(&self, split: &Split) -> Option<&EncodingRule> {
        let encoding = self.input_index(split).checked_sub(self.features.len())?;
        Some(&self.encodings[encoding].rule)
    }

    /// Returns whether each feature can change a prediction.
    pub fn used_features(&self) -> Vec<bool> {
        let mut is_used = vec![false; self.features.len()];
        for split in self.trees.iter().flat_map(|tree| &tree.splits) {
            split.features(&self.encodings).for_each(|feature| is_used[feature] = true);
        }
        for (feature, _) in self.blends.iter().flat_map(|gated| gated.blend.inputs.features()) {
            is_used[feature] = true;
        }
        is_used
    }

    /// Returns the number of raw scores on each row, which is also the number of trees in each layer.
    #[inline]
    pub fn n_outputs(&self) -> usize {
        self.base_scores.len()
    }

    pub fn n_layers(&self) -> usize {
        self.trees.len() / self.n_outputs()
    }

    pub fn n_rounds(&self) -> usize {
        let round_ends = &self.forest.round_ends;
        let forest_layers = round_ends.last().map_or(0, |&end| end as usize);
        round_ends.len() + self.n_layers() - forest_layers
    }

    /// Returns the trees of one output, in the order of their layers.
    pub(crate) fn trees_of_output(&self, output: usize) -> impl Iterator<Item = &Tree> {
        self.trees.iter().skip(output).step_by(self.n_outputs())
    }

    /// Returns the trees of the first `rounds` rounds, or of all rounds if the model has fewer.
    pub fn prefix(&self, rounds: usize) -> TreePrefix {
        let rounds = rounds.min(self.n_rounds());
        let round_ends = &self.forest.round_ends[..rounds.min(self.forest.round_ends.len())];
        let forest_layers = round_ends.last().map_or(0, |&end| end as usize);
        let layers = forest_layers + rounds - round_ends.len();
        let is_partial_average = (1..self.forest.averaged_rounds as usize).contains(&rounds);
        let scale = if is_partial_average { f64::from(self.forest.averaged_rounds) / rounds as f64 } else { 1.0 };
        TreePrefix { layers, scale }
    }

    /// Returns the number of predictions on each row. It equals the number of outputs, except that a binary classifier
    /// has one output and a prediction for each of its two labels.
    #[inline]
    pub fn predictions_per_row(&self) -> usize {
        self.n_outputs().max(self.labels.len())
    }
}
