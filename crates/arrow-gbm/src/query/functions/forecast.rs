//! `forecast`: the next values of each time series, with prediction intervals.

use arrow_array::ArrayRef;
use arrow_schema::DataType::{Float64, Int64, Utf8View};
use gbm_base::{Monitor, Result};
use gbm_model::options::CheckedOptions;
use gbm_model::options::declared::{COVERAGE, FORECASTING, THREADS, TIME_SERIES};

use crate::query::arguments::Arguments;
use crate::query::function::Parameter::{Time, Value};
use crate::query::function::{Body, Function};
use crate::query::inputs::panel_call::{band_fields, forecast_request, with_panel};
use crate::query::results::{counts, list_type, struct_type, structs};

pub(crate) const FORECAST: Function = Function {
    name: "forecast",
    description: "The next values of one series or of many, each with a band that should hold the true one.",
    parameters: &[Value, Time],
    options: &[FORECASTING, TIME_SERIES, &[COVERAGE, THREADS]],
    result_type: || {
        let keys = [("series", Utf8View), ("time", Int64), ("step", Int64)];
        list_type(struct_type(&[keys, ["forecast", "lower", "upper"].map(|name| (name, Float64))].concat()))
    },
    check_text: None,
    body: Body::Aggregate(forecast),
};

fn forecast(arguments: Arguments, options: &CheckedOptions, n_rows: usize, monitor: &dyn Monitor) -> Result<ArrayRef> {
    with_panel(arguments, options, n_rows, forecast_request(options, monitor)?, 1, |call| {
        let rows = gbm_forecast::forecast(&call.panel, &call.request, &|id| call.keys.describe(id))?;
        let mut fields = vec![
            ("series", call.keys.take(rows.iter().map(|row| row.series))?),
            ("time", call.times(rows.iter().map(|row| row.time))?),
            ("step", counts(rows.iter().map(|row| row.step))),
        ];
        fields.extend(band_fields("forecast", rows.iter().map(|row| row.prediction)));
        structs(fields, None)
    })
}
