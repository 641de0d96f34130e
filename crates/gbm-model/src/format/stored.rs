//! The stored types that both format versions use, and their conversions to and from the types in `model`.
//!
//! The order of fields and variants is the format: never change it.

use gbm_base::data;
use serde::{Deserialize, Serialize};

use crate::model;

/// Converts each item of a list.
pub(super) fn convert_all<A, B: From<A>>(items: impl IntoIterator<Item = A>) -> Vec<B> {
    items.into_iter().map(B::from).collect()
}

#[derive(Serialize, Deserialize)]
pub(super) struct Feature {
    name: String,
    feature_type: FeatureType,
    categories: Option<Categories>,
    zero_is_missing: bool,
}

#[derive(Serialize, Deserialize)]
enum FeatureType {
    Number,
    Timestamp,
    Time,
    Duration,
    Text,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Categories {
    Text(Vec<String>),
    Numbers(Vec<f64>),
}

impl From<Categories> for data::Categories {
    fn from(categories: Categories) -> Self {
        match categories {
            Categories::Text(values) => Self::Text(values),
            Categories::Numbers(values) => Self::Numbers(values),
        }
    }
}

impl From<data::Categories> for Categories {
    fn from(categories: data::Categories) -> Self {
        match categories {
            data::Categories::Text(values) => Self::Text(values),
            data::Categories::Numbers(values) => Self::Numbers(values),
        }
    }
}

impl From<Feature> for model::Feature {
    fn from(Feature { name, feature_type, categories, zero_is_missing }: Feature) -> Self {
        let feature_type = match feature_type {
            FeatureType::Number => data::FeatureType::Number,
            FeatureType::Timestamp => data::FeatureType::Timestamp,
            FeatureType::Time => data::FeatureType::Time,
            FeatureType::Duration => data::FeatureType::Duration,
            FeatureType::Text => data::FeatureType::Text,
        };
        let categories = categories.map(Into::into);
        Self { categories, zero_is_missing, ..Self::new(name, feature_type) }
    }
}

impl From<&model::Feature> for Feature {
    fn from(feature: &model::Feature) -> Self {
        let feature_type = match feature.feature_type {
            data::FeatureType::Number => FeatureType::Number,
            data::FeatureType::Timestamp => FeatureType::Timestamp,
            data::FeatureType::Time => FeatureType::Time,
            data::FeatureType::Duration => FeatureType::Duration,
            data::FeatureType::Text | data::FeatureType::Tags | data::FeatureType::Map => FeatureType::Text,
        };
        let categories = feature.categories.clone().map(Into::into);
        Self { name: feature.name.clone(), feature_type, categories, zero_is_missing: feature.zero_is_missing }
    }
}

#[derive(Deserialize)]
pub(super) struct Encoding {
    feature: u32,
    values: Vec<f32>,
}

impl From<Encoding> for model::Encoding {
    fn from(Encoding { feature, values }: Encoding) -> Self {
        Self::by_category(feature, values)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Tree {
    splits: Vec<Split>,
    /// The value and the cover of each leaf.
    leaves: Vec<(f64, f64)>,
}

#[derive(Serialize, Deserialize)]
struct Split {
    feature: u32,
    decision: Decision,
    missing_left: bool,
    /// The left and the right child. See [`write_child`].
    children: [u32; 2],
    gain: f32,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Decision {
    Numerical(f64),
    Categorical(Box<[u32]>),
    Derived { encoding: u32, threshold: f64 },
}

impl From<Decision> for model::Decision {
    fn from(decision: Decision) -> Self {
        match decision {
            Decision::Numerical(threshold) => Self::Numerical(threshold),
            Decision::Categorical(codes) => Self::Categorical(codes),
            Decision::Derived { encoding, threshold } => Self::Derived { encoding, threshold },
        }
    }
}

impl From<&model::Decision> for Decision {
    fn from(decision: &model::Decision) -> Self {
        match decision.clone() {
            model::Decision::Numerical(threshold) => Self::Numerical(threshold),
            model::Decision::Categorical(codes) => Self::Categorical(codes),
            model::Decision::Derived { encoding, threshold } => Self::Derived { encoding, threshold },
        }
    }
}

/// Returns twice a child's index, plus one if it is a leaf.
pub(super) fn write_child(child: model::Child) -> u32 {
    match child.node() {
        model::Node::Split(index) => 2 * index as u32,
        model::Node::Leaf(index) => 2 * index as u32 + 1,
    }
}

pub(super) fn read_child(child: u32) -> model::Child {
    match child % 2 {
        0 => model::Child::split(child as usize / 2),
        _ => model::Child::leaf(child as usize / 2),
    }
}

impl From<Tree> for model::Tree {
    fn from(Tree { splits, leaves }: Tree) -> Self {
        let split = |Split { feature, decision, missing_left, children, gain }| {
            let [left, right] = children.map(read_child);
            model::Split { feature, decision: decision.into(), missing_left, left, right, gain }
        };
        let leaves = leaves.into_iter().map(|(value, cover)| model::Leaf { value, cover }).collect();
        Self { splits: splits.into_iter().map(split).collect(), leaves }
    }
}

impl From<&model::Tree> for Tree {
    fn from(tree: &model::Tree) -> Self {
        let split = |&model::Split { feature, ref decision, missing_left, left, right, gain }| Split {
            feature,
            decision: decision.into(),
            missing_left,
            children: [left, right].map(write_child),
            gain,
        };
        let leaves = tree.leaves.iter().map(|leaf| (leaf.value, leaf.cover)).collect();
        Self { splits: tree.splits.iter().map(split).collect(), leaves }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Summary {
    rows: Option<u64>,
    skipped_rows: Option<u64>,
    train_loss: Option<f64>,
    validation_loss: Option<f64>,
    options: String,
    notes: Vec<String>,
    /// The training and the validation loss after each round.
    history: Vec<(Option<f64>, Option<f64>)>,
}

impl From<Summary> for model::TrainingSummary {
    fn from(Summary { rows, skipped_rows, train_loss, validation_loss, options, notes, history }: Summary) -> Self {
        let round = |(train_loss, validation_loss)| model::RoundLosses { train_loss, validation_loss };
        let history = history.into_iter().map(round).collect();
        Self { rows, skipped_rows, train_loss, validation_loss, options, notes, history, ..Self::default() }
    }
}

impl From<&model::TrainingSummary> for Summary {
    fn from(summary: &model::TrainingSummary) -> Self {
        let model::TrainingSummary { rows, skipped_rows, train_loss, validation_loss, options, notes, history, .. } =
            summary.clone();
        let history = history.iter().map(|round| (round.train_loss, round.validation_loss)).collect();
        Self { rows, skipped_rows, train_loss, validation_loss, options, notes, history }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Calibration {
    rows: u64,
    errors: Vec<f64>,
}

impl From<Calibration> for model::Calibration {
    fn from(Calibration { rows, errors }: Calibration) -> Self {
        Self { rows, errors, shape: None, scale_model: None }
    }
}

impl From<&model::Calibration> for Calibration {
    fn from(calibration: &model::Calibration) -> Self {
        Self { rows: calibration.rows, errors: calibration.errors.clone() }
    }
}
