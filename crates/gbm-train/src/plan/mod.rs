//! Turns the user's options and the size of the table into the settings of training.
//!
//! A [`SearchPlan`] lists the presets to try, and says how much to spend on them. Each preset, with the user's options
//! on top, gives the [`BoostParams`] of one boosting run.

mod boost_params;
mod presets;
mod sampling;
mod search_plan;

pub(crate) use boost_params::{BoostParams, DEFAULT_ROUNDS};
pub(crate) use sampling::Sampling;
pub(crate) use search_plan::{MIN_HELD_OUT_EVENTS, SearchPlan};
