//! The search: tries each preset on the same validation folds, weights the presets, and plans their refit.

mod candidates;
mod refit;
mod selection;
mod trials;

pub(crate) use candidates::{Search, Trial};
pub(crate) use refit::{FinalRun, plan_refits};
pub(crate) use trials::run_search;
