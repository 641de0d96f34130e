//! Reads other libraries' models. Each reader gives a [`Foreign`] model, which is then converted in one way.
//!
//! A file is untrusted: reading it takes memory in proportion to its size, and what cannot be carried over
//! is refused by name.

mod convert;
mod json;
mod lightgbm;
mod pandas;
mod ubjson;
mod xgboost;

use std::ops::RangeTo;

use gbm_base::data::Categories;
use gbm_base::threads::guarded;
use gbm_base::{Result, ensure, error, limits};
use gbm_model::model::{Forest, Leaf, ObjectiveKind};
use gbm_model::options::declared::IMPORTING;
use gbm_model::{Model, Options};
use serde_json::Value;

/// Reads a LightGBM text model.
pub fn from_lightgbm(file: &[u8], options: &Options) -> Result<Model> {
    import(file, options, lightgbm::read)
}

/// Reads an XGBoost model in JSON or UBJSON.
pub fn from_xgboost(file: &[u8], options: &Options) -> Result<Model> {
    import(file, options, xgboost::read)
}

fn import(file: &[u8], options: &Options, read: fn(&[u8]) -> Result<Foreign>) -> Result<Model> {
    let settings = options.settings(&[IMPORTING])?;
    let (size, limit) = (file.len(), limits::MODEL_BYTES);
    ensure!(size <= limit, Limit, "a model file of {size} bytes is past the limit of {limit}");
    guarded(|| convert::model(read(file)?, &settings, size))
}

/// A model as its library has it: features by position, categories by code, and nodes in any order.
struct Foreign {
    library: &'static str,
    features: Vec<ForeignFeature>,
    /// Lists of categories that the file holds without saying whose they are.
    unplaced: Vec<Value>,
    objective: ObjectiveKind,
    base: Vec<f64>,
    /// Layer after layer, one for each output. The root is node 0.
    trees: Vec<Vec<ForeignNode>>,
    forest: Forest,
    notes: Vec<String>,
}

#[derive(Clone)]
struct ForeignFeature {
    name: String,
    is_categorical: bool,
    /// The value of each code, in no order of their own.
    values: Option<Categories>,
    /// What is known of the values, where the file does not give them.
    doubt: Option<Doubt>,
    /// The codes that training saw, if they could be codes at all: none of them is past the end of the range.
    codes: Option<RangeTo<usize>>,
    zero_is_missing: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Doubt {
    /// The library took the codes of a frame's categories, and may not have kept the values.
    Unlisted,
    /// The file's list cannot be trusted.
    Garbled,
}

enum ForeignNode {
    Leaf(Leaf),
    Split { feature: usize, test: ForeignDecision, missing_left: bool, children: [usize; 2], gain: f32 },
}

enum ForeignDecision {
    Numerical(f64),
    /// These codes go left, and all others right.
    Left(Vec<u32>),
}

impl ForeignFeature {
    fn named(name: String) -> Self {
        Self { name, is_categorical: false, values: None, doubt: None, codes: None, zero_is_missing: false }
    }
}

fn damaged(library: &str, fault: impl std::fmt::Display) -> gbm_base::Error {
    error!(Model, "the {library} model is damaged: {fault}")
}

fn refused(library: &str, what: impl std::fmt::Display) -> gbm_base::Error {
    error!(Model, "{library} models with {what} cannot be imported.")
}

/// A JSON list of text, or of numbers and booleans, as categories in the same order.
fn listed_values(list: &Value) -> Option<Categories> {
    let items = list.as_array()?.iter();
    let texts: Option<Vec<_>> = items.clone().map(|item| item.as_str().map(String::from)).collect();
    let number = |item: &Value| item.as_f64().or(item.as_bool().map(f64::from)).map(|number| number + 0.0);
    texts.map(Categories::Text).or_else(|| items.map(number).collect::<Option<_>>().map(Categories::Numbers))
}
