//! Imports LightGBM and XGBoost models, and exports our models as LightGBM text, SQL or ONNX.
//!
//! This crate is a part of `arrow-gbm`. Programs depend on that crate, since any release may change this one.

pub mod export;
pub mod import;
mod lightgbm_decision_type;
