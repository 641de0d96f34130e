//! Refuses targets and predictions on which a metric cannot be computed.

use gbm_base::{Result, error};

use super::Metric;

/// Returns an error if any value is not allowed. `requirement` describes the allowed values, as in "targets above 0".
///
/// The error shows the smallest such value, so that the order of the rows does not change it.
pub(super) fn check_domain(
    metric: Metric,
    requirement: &str,
    values: impl Iterator<Item = f64>,
    is_allowed: impl Fn(f64) -> bool,
) -> Result<()> {
    match values.filter(|&value| !is_allowed(value)).min_by(f64::total_cmp) {
        Some(value) => Err(error!(Data, "the metric '{}' needs {requirement}, but one is {value}", metric.name())),
        None => Ok(()),
    }
}
