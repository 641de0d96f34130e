//! Exports a model for other tools. If a format cannot express the model, the error says which part.

mod checks;
mod lightgbm;
mod onnx;
mod sql;

pub use checks::check_exportable;
pub use lightgbm::to_lightgbm;
pub use onnx::to_onnx;
pub use sql::to_sql;
