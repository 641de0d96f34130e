//! `anomalies`: the past values of time series that the values around them do not explain.

use arrow_array::ArrayRef;
use arrow_schema::DataType::{Float64, Int64, Utf8View};
use gbm_base::{Monitor, Result};
use gbm_model::options::CheckedOptions;
use gbm_model::options::declared::{FINDING_ANOMALIES, NORMAL_COVERAGE, THREADS, TIME_SERIES};

use crate::query::arguments::Arguments;
use crate::query::function::Parameter::{Time, Value};
use crate::query::function::{Body, Function};
use crate::query::inputs::panel_call::{band_fields, read_request, with_panel};
use crate::query::results::{list_type, numbers, struct_type, structs};

const DEFAULT_COVERAGE: f64 = 0.99;

pub(crate) const ANOMALIES: Function = Function {
    name: "anomalies",
    description: "The past values that lie outside the band which the other values give them, strongest first.",
    parameters: &[Value, Time],
    options: &[TIME_SERIES, FINDING_ANOMALIES, &[THREADS]],
    result_type: || {
        let numbers = ["value", "expected", "lower", "upper", "score"].map(|name| (name, Float64));
        list_type(struct_type(&[&[("series", Utf8View), ("time", Int64)], &numbers[..]].concat()))
    },
    check_text: None,
    body: Body::Aggregate(anomalies),
};

fn anomalies(arguments: Arguments, options: &CheckedOptions, n_rows: usize, monitor: &dyn Monitor) -> Result<ArrayRef> {
    let request = read_request(options, 0, options.number(NORMAL_COVERAGE).unwrap_or(DEFAULT_COVERAGE), monitor)?;
    with_panel(arguments, options, n_rows, request, 0, |call| {
        let rows = gbm_forecast::anomalies(&call.panel, &call.request)?;
        let mut fields = vec![
            ("series", call.keys.take(rows.iter().map(|row| row.series))?),
            ("time", call.times(rows.iter().map(|row| row.time))?),
            ("value", numbers(rows.iter().map(|row| row.value).collect())),
        ];
        fields.extend(band_fields("expected", rows.iter().map(|row| row.expected)));
        fields.push(("score", numbers(rows.iter().map(|row| row.score).collect())));
        structs(fields, None)
    })
}
