//! The query functions, one in each file.
//!
//! Each file declares a [`Function`](crate::query::Function) constant, which `registry.rs` lists.

pub(super) mod anomalies;
pub(super) mod backtest;
pub(super) mod backtest_rows;
pub(super) mod classify;
pub(super) mod cross_validate;
pub(super) mod dependence;
pub(super) mod drift;
pub(super) mod drivers;
pub(super) mod evaluate;
pub(super) mod explain;
pub(super) mod export;
pub(super) mod forecast;
pub(super) mod hash;
pub(super) mod history;
pub(super) mod importance;
pub(super) mod lift;
pub(super) mod metric;
pub(crate) mod predict;
pub(super) mod predict_interval;
pub(super) mod predict_proba;
pub(super) mod predict_survival;
pub(super) mod reasons;
pub(super) mod summary;
pub(super) mod thresholds;
pub(crate) mod train;
pub(super) mod trees;
