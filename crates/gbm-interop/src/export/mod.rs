//! Exports a model as text for other tools. If a format cannot express the model, the error says which part.

mod checks;
mod lightgbm;
mod sql;

pub use checks::check_exportable;
pub use lightgbm::to_lightgbm;
pub use sql::to_sql;
