//! The list of all the query functions.

use super::function::Function;
use super::functions::{
    anomalies, backtest, backtest_rows, classify, cross_validate, dependence, drift, drivers, evaluate, explain,
    export, forecast, hash, history, importance, lift, metric, predict, predict_interval, predict_proba,
    predict_survival, reasons, summary, thresholds, train, trees,
};

static FUNCTIONS: &[Function] = &[
    train::TRAIN,
    predict::PREDICT,
    classify::CLASSIFY,
    predict_proba::PREDICT_PROBA,
    predict_interval::PREDICT_INTERVAL,
    predict_survival::PREDICT_SURVIVAL,
    explain::EXPLAIN,
    reasons::REASONS,
    metric::METRIC,
    evaluate::EVALUATE,
    cross_validate::CROSS_VALIDATE,
    summary::SUMMARY,
    history::HISTORY,
    importance::IMPORTANCE,
    trees::TREES,
    export::EXPORT,
    thresholds::THRESHOLDS,
    lift::LIFT,
    drivers::DRIVERS,
    dependence::DEPENDENCE,
    drift::DRIFT,
    hash::HASH,
    forecast::FORECAST,
    backtest::BACKTEST,
    backtest_rows::BACKTEST_ROWS,
    anomalies::ANOMALIES,
];

/// Returns every function.
pub fn functions() -> &'static [Function] {
    FUNCTIONS
}

/// Returns the function with this name, such as `train`.
pub fn function(name: &str) -> Option<&'static Function> {
    FUNCTIONS.iter().find(|function| function.name == name)
}
