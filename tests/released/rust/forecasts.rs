//! The parameters of a forecast.

use arrow_gbm::query::{Parameter, function};

#[test]
fn a_forecast_takes_a_value_and_a_time() {
    assert_eq!(function("forecast").unwrap().parameters(), [Parameter::Value, Parameter::Time]);
}
