//! The intermediate form that every reader produces, and that `convert` turns into a model.

use gbm_base::data::Categories;
use gbm_model::model::{Forest, Leaf, ObjectiveKind};
use serde_json::Value;

/// A model in the terms of the library that wrote it. Features are identified by their position and categories by
/// that library's codes. The nodes of a tree may be in any order, and have not been checked.
pub(super) struct ParsedModel {
    /// The name of the library, for messages.
    pub library: &'static str,
    pub features: Vec<ParsedFeature>,
    /// LightGBM's lists of pandas categories. The file does not say which feature each list belongs to.
    pub pandas_categories: Vec<Value>,
    pub objective: ObjectiveKind,
    /// The initial raw score of each output.
    pub base_scores: Vec<f64>,
    /// The nodes of each tree, with the root first. Tree `i` belongs to output `i % outputs`.
    pub trees: Vec<Vec<ParsedNode>>,
    pub forest: Forest,
    /// Notes for the model's summary.
    pub notes: Vec<String>,
}

#[derive(Clone)]
pub(super) struct ParsedFeature {
    pub name: String,
    pub is_categorical: bool,
    /// The category of each of the file's codes. Unlike other [`Categories`], these may not be sorted.
    pub categories: Option<Categories>,
    /// Why the file does not give the categories. It is ignored if `categories` is present.
    pub category_problem: Option<CategoryProblem>,
    /// One more than the largest value that training saw, or `None` if the values cannot have been category codes.
    pub code_count: Option<usize>,
    pub zero_is_missing: bool,
}

impl ParsedFeature {
    /// Creates a numeric feature.
    pub fn new(name: String) -> Self {
        Self {
            name,
            is_categorical: false,
            categories: None,
            category_problem: None,
            code_count: None,
            zero_is_missing: false,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum CategoryProblem {
    /// The library trained on the category codes of a data frame, and the file does not list the categories.
    NotListed,
    /// The file lists the categories, but the list is corrupt.
    Garbled,
}

pub(super) enum ParsedNode {
    Leaf(Leaf),
    Split(ParsedSplit),
}

pub(super) struct ParsedSplit {
    pub feature: usize,
    pub decision: ParsedDecision,
    /// Whether missing values go left.
    pub missing_left: bool,
    /// The index of the left child among the tree's nodes.
    pub left: usize,
    /// The index of the right child among the tree's nodes.
    pub right: usize,
    pub gain: f32,
}

pub(super) enum ParsedDecision {
    /// Values at or below this threshold go left.
    Numerical(f64),
    /// These codes go left, and all other codes go right.
    Categorical(Vec<u32>),
}
