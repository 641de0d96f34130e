//! Forecasts many time series at once, and finds their anomalies.
//!
//! 1. `series` arranges the rows as a panel, at the `times` when each series occurs.
//! 2. A *lumpy* series has many zeros or recurring spikes. `lumpy` forecasts its mean rate.
//! 3. `regular` forecasts every other series, by exponential smoothing with a correction from boosted trees.
//! 4. Both first learn the `effects` of holidays, of the calendar and of the features that are known in advance.
//! 5. With the option `totals`, `reconcile` makes the forecasts add up.
//!
//! [`forecast()`] runs these steps, and [`backtest()`] repeats them from earlier cutoffs. [`anomalies()`] predicts each
//! past value from the values on both sides of it.

mod anomalies;
mod backtest;
mod context;
mod effects;
mod forecast;
mod lumpy;
mod reconcile;
mod regular;
mod request;
mod series;
mod statistics;
mod table;
mod times;
mod unfinished;

pub use anomalies::{Anomaly, anomalies};
pub use backtest::{BacktestMetric, BacktestRow, backtest, backtest_rows};
pub use forecast::{ForecastRow, Prediction, forecast};
pub use request::{Effort, Missing, Request, working_bytes};
pub use series::observations::{KnownFeature, Observations};
pub use series::panel::Panel;
pub use times::clock::Clock;
pub use times::holidays::Holidays;
