//! The training algorithm. It takes a [`Job`] and a shard of rows, and returns a model.
//!
//! The rows stay in the shard. This crate sends it requests, and makes its decisions from the sums that come back. The
//! exceptions are the held-out predictions that a metric needs, and the sample of rows that calibrates intervals.
//!
//! Start reading at `train` in `train.rs`. Each module below uses only those above it.
//!
//! | Module | Job |
//! |---|---|
//! | `parallel`, `progress` | Run several boosting runs at once, and report their rounds to the monitor |
//! | `config` | [`TrainConfig`]: the options that the user gave, typed |
//! | `input` | Check the options and the rows, choose the objective and the bins, and have the rows binned |
//! | `validation` | Choose the validation rows, and divide rows into folds |
//! | `plan` | `SearchPlan`: what to try. `BoostParams`: the settings of one boosting run |
//! | `boost` | One boosting run, with early stopping |
//! | `context` | `FitRows` and `FitContext`: what the stages of one fit share |
//! | `entities` | Find out whether the rows repeat the same customers |
//! | `text_features` | Derive numbers from free text and tags |
//! | `search` | Try each preset on the validation rows, and weight the presets |
//! | `hybrid` | Add pairs of features, and members that are not trees |
//! | `ensemble` | Combine the final runs |
//! | `finish` | Calibrate intervals, and build the model |
//! | `notes` | Warn of leaks and the like |
//! | `fit` | Fit an ensemble for each kind of row: later or not, with a known id or not |
//! | `train`, `cross_validation` | Put the stages together |
//!
//! This crate is a part of `arrow-gbm`. Programs depend on that crate, since any release may change this one.

mod boost;
mod config;
mod context;
mod cross_validation;
mod ensemble;
mod entities;
mod finish;
mod fit;
mod hybrid;
mod input;
mod notes;
mod parallel;
mod plan;
mod progress;
mod search;
mod text_features;
mod train;
mod validation;

pub use config::TrainConfig;
pub use cross_validation::{FoldScore, cross_validate};
pub use input::{COMPUTED_TARGET, InMemoryJob, Job, misread};
pub use train::{train, working_bytes};
