//! The search: tries each preset on the same validation folds, weights the presets, and plans their refit.

mod candidates;
pub(crate) mod optimism;
mod refit;
mod selection;
mod trials;

pub(crate) use candidates::{Candidate, OtherMember, Search, Trial, TrialResult};
pub(crate) use refit::{FinalRun, halve_longest_run, mean_gains, plan_refits};
pub(crate) use trials::Folds;
