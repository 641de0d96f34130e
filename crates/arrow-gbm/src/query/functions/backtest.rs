//! `backtest`: the errors of forecasts from earlier cutoffs, as a rolling-origin backtest measures them.

use arrow_array::ArrayRef;
use arrow_schema::DataType::{Float64, Int64, Utf8View};
use gbm_base::{Monitor, Result};
use gbm_model::options::CheckedOptions;
use gbm_model::options::declared::{BACKTESTING, COVERAGE, CUTOFFS, FORECASTING, THREADS, TIME_SERIES};

use crate::query::arguments::Arguments;
use crate::query::function::Parameter::{Time, Value};
use crate::query::function::{Body, Function};
use crate::query::inputs::panel_call::{forecast_request, with_panel};
use crate::query::results::{list_type, numbers, struct_type, structs, texts};

pub(super) const DEFAULT_CUTOFFS: usize = 3;

pub(crate) const BACKTEST: Function = Function {
    name: "backtest",
    description: "How well forecasts from earlier cutoffs did, beside those that repeat the last season.",
    parameters: &[Value, Time],
    options: &[FORECASTING, TIME_SERIES, BACKTESTING, &[COVERAGE, THREADS]],
    result_type: || {
        list_type(struct_type(&[("cutoff", Int64), ("method", Utf8View), ("metric", Utf8View), ("value", Float64)]))
    },
    check_text: None,
    body: Body::Aggregate(backtest),
};

fn backtest(arguments: Arguments, options: &CheckedOptions, n_rows: usize, monitor: &dyn Monitor) -> Result<ArrayRef> {
    with_panel(arguments, options, n_rows, forecast_request(options, monitor)?, 1, |call| {
        let n_cutoffs = options.count(CUTOFFS).unwrap_or(DEFAULT_CUTOFFS);
        let rows = gbm_forecast::backtest(&call.panel, &call.request, n_cutoffs)?;
        let fields = vec![
            ("cutoff", call.times(rows.iter().map(|row| row.cutoff))?),
            ("method", texts(rows.iter().map(|row| row.method))),
            ("metric", texts(rows.iter().map(|row| row.metric))),
            ("value", numbers(rows.iter().map(|row| row.value).collect())),
        ];
        structs(fields, None)
    })
}
