//! Exports a model as text for other tools. If a format cannot express the model, the error says which part.

mod checks;
mod lightgbm;
mod sql;

pub use checks::check;
pub use lightgbm::lightgbm;
pub use sql::sql;
