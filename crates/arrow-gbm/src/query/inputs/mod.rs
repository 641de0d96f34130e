//! Reads the columns that several aggregate functions take: weights, labels, probabilities and time series.

pub(super) mod labels;
pub(crate) mod panel_call;
pub(super) mod probabilities;
pub(super) mod ranked_rows;
pub(crate) mod series_keys;
pub(crate) mod time_series;
pub(super) mod usable_rows;
