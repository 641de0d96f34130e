//! One boosting run. [`Booster::run`] takes the settings and the rows, and returns the trees and their scores.

mod baseline_hazard;
mod booster;
mod category_ranks;
mod columns;
mod feature_weights;
mod gam;
mod leaf_totals;
mod measure_loss;
mod risk_sets;
mod round_builder;
mod run;
mod run_rows;
mod scores;
mod stopping;
mod tree_builder;
mod trees;

pub(crate) use baseline_hazard::RiskSetTotals;
pub(crate) use booster::Booster;
pub(crate) use measure_loss::measure_loss;
pub(crate) use run::{Ending, Run};
pub(crate) use run_rows::{RunRows, TextEncodings};
pub(crate) use scores::Scores;
