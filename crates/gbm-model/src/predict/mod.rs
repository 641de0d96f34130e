//! Prediction: from rows of features to raw scores, and from raw scores to predictions.
//!
//! 1. [`FeatureColumns`] matches Arrow columns to a model's features, and [`Records`] matches named values. Both give
//!    [`ScoringInputs`], which reads the numbers that splits route.
//! 2. [`score_rows`] adds up the trees. It uses the walk kernel for a few rows, and the block kernel for many. Each
//!    kernel has a plan, which is the model's trees in the layout that the kernel needs. It then adds the scores of
//!    any members that are not trees.
//! 3. [`predict_values`] applies the caller's options and the inverse link.
//!
//! A raw score is the base score plus one leaf of each tree, added in the order of the trees. Both kernels keep that
//! order, so a row's score does not depend on the batch that it is in.

mod blends;
mod block_kernel;
mod block_plan;
mod columns;
mod expectation;
mod inputs;
mod leaf_values;
mod mask;
mod mismatch;
mod model;
mod names;
mod records;
mod request;
mod scores;
mod unusual;
mod walk_kernel;
mod walk_plan;

pub use blends::add_blend_contributions;
pub use columns::FeatureColumns;
pub use inputs::ScoringInputs;
pub use model::{Model, ScaleModel};
pub use names::Slot;
pub use records::Records;
pub use request::{
    chosen_output, chosen_prefix, default_label, predict_values, raw_scores, read_offsets, scores_to_predictions,
};
pub use scores::{score_rows, score_rows_naively};
