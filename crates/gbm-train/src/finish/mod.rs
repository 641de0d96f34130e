//! The last stage of training. [`build_model`] takes the [`Fits`], calibrates their intervals, and returns the model.

mod drift;
mod fit_result;
mod holdout_summary;
mod interleave;
mod intervals;
mod join;
mod model;
mod region;
mod summary;

pub(crate) use drift::Drift;
pub(crate) use fit_result::{Fit, FitReport, Fits};
pub(crate) use holdout_summary::describe_holdout;
pub(crate) use intervals::sample_validation_rows;
pub(crate) use model::build_model;
pub(crate) use region::Region;
