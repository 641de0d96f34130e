//! `backtest_rows`: each forecast from an earlier cutoff, beside the value that came.

use arrow_array::ArrayRef;
use arrow_schema::DataType::{Float64, Int64, Utf8View};
use gbm_base::{Monitor, Result};
use gbm_model::options::CheckedOptions;
use gbm_model::options::declared::CUTOFFS;

use super::backtest::{BACKTEST, DEFAULT_CUTOFFS};
use crate::query::arguments::Arguments;
use crate::query::function::Parameter::{Time, Value};
use crate::query::function::{Body, Function};
use crate::query::inputs::panel_call::{band_fields, forecast_request, with_panel};
use crate::query::results::{counts, list_type, numbers, struct_type, structs};

pub(crate) const BACKTEST_ROWS: Function = Function {
    name: "backtest_rows",
    description: "Each forecast from an earlier cutoff, beside the value that came.",
    parameters: &[Value, Time],
    options: BACKTEST.options,
    result_type: || {
        let keys = [("series", Utf8View), ("cutoff", Int64), ("time", Int64), ("step", Int64)];
        list_type(struct_type(&[keys, ["value", "forecast", "lower", "upper"].map(|name| (name, Float64))].concat()))
    },
    check_text: None,
    body: Body::Aggregate(backtest_rows),
};

fn backtest_rows(
    arguments: Arguments,
    options: &CheckedOptions,
    n_rows: usize,
    monitor: &dyn Monitor,
) -> Result<ArrayRef> {
    let n_cutoffs = options.count(CUTOFFS).unwrap_or(DEFAULT_CUTOFFS);
    with_panel(arguments, options, n_rows, forecast_request(options, monitor)?, n_cutoffs, |call| {
        let rows = gbm_forecast::backtest_rows(&call.panel, &call.request, n_cutoffs)?;
        let mut fields = vec![
            ("series", call.keys.take(rows.iter().map(|row| row.forecast.series))?),
            ("cutoff", call.times(rows.iter().map(|row| row.cutoff))?),
            ("time", call.times(rows.iter().map(|row| row.forecast.time))?),
            ("step", counts(rows.iter().map(|row| row.forecast.step))),
            ("value", numbers(rows.iter().map(|row| row.value).collect())),
        ];
        fields.extend(band_fields("forecast", rows.iter().map(|row| row.forecast.prediction)));
        structs(fields, None)
    })
}
