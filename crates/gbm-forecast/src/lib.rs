//! Forecasts many time series at once, by exponential smoothing with a correction from boosted trees.
//!
//! 1. `panel` arranges the rows as series, on a `calendar` with a regular `time_step`.
//! 2. `effects` trains trees on the calendar and on the features that are known in advance, and removes their effects.
//! 3. `smoothing` forecasts each adjusted series, after `outliers` has clipped it and `season` has decomposed it.
//! 4. More trees learn the errors of those forecasts across all the series, from the lag features in `examples`.
//! 5. `validation` runs steps 2 to 4 without the latest values. Its errors decide the number of rounds, the weight of
//!    the trees' correction, and the width of the prediction `interval`.
//!
//! [`forecast()`] runs these steps, and [`backtest()`] repeats them from earlier cutoffs.

mod backtest;
mod calendar;
mod context;
mod effects;
mod examples;
mod forecast;
mod interval;
mod outliers;
mod panel;
mod request;
mod season;
mod smoothing;
mod statistics;
mod table;
mod time_step;
mod validation;

pub use backtest::{BacktestRow, backtest};
pub use calendar::Clock;
pub use forecast::{ForecastRow, Prediction, forecast};
pub use panel::{KnownFeature, Observations, Panel};
pub use request::{Effort, Request, working_bytes};
