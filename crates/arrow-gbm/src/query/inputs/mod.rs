//! Reads the columns that several aggregate functions take: weights, labels, probabilities and time series.

pub(super) mod labels;
pub(super) mod probabilities;
pub(super) mod ranked_rows;
pub(super) mod time_series;
pub(super) mod usable_rows;
