//! The last stage of training. [`build_model`] takes a [`Fit`], calibrates its intervals, and returns the model.

mod fit_result;
mod interleave;
mod intervals;
mod join;
mod model;
mod summary;

pub(crate) use fit_result::{Fit, FitReport};
pub(crate) use intervals::sample_validation_rows;
pub(crate) use model::build_model;
