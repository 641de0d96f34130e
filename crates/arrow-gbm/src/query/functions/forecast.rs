//! `forecast`: the next values of each time series, with prediction intervals.

use arrow_array::{ArrayRef, UInt32Array};
use arrow_schema::DataType::{self, Float64, Int64, Utf8View};
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::{Monitor, Result, ensure, error, limits, threads};
use gbm_forecast::{Effort, Panel, Request};
use gbm_model::options::CheckedOptions;
use gbm_model::options::declared::{
    COVERAGE, EVERY, FORECAST_EFFORT, FORECAST_SEED, FORECASTING, HORIZON, KNOWN, SEASON, SERIES, THREADS,
};

use super::predict_interval::DEFAULT_COVERAGE;
use crate::query::arguments::Arguments;
use crate::query::function::Parameter::{Time, Value};
use crate::query::function::{Body, Function};
use crate::query::inputs::time_series::{SeriesKeys, read_observations, time_array};
use crate::query::results::{counts, list_type, null, numbers, one_list, struct_type, structs};

/// Roughly the most memory that one step of one series takes, while it is computed and in the result.
const BYTES_PER_FORECAST: usize = 200;

pub(crate) const FORECAST: Function = Function {
    name: "forecast",
    description: "The next values of one series or of many, each with a band that should hold the true one.",
    parameters: &[Value, Time],
    options: &[FORECASTING, &[COVERAGE, THREADS]],
    result_type: || {
        let keys = [("series", Utf8View), ("time", Int64), ("step", Int64)];
        list_type(struct_type(&[keys, ["forecast", "lower", "upper"].map(|name| (name, Float64))].concat()))
    },
    check_text: None,
    body: Body::Aggregate(forecast),
};

fn forecast(arguments: Arguments, options: &CheckedOptions, n_rows: usize, monitor: &dyn Monitor) -> Result<ArrayRef> {
    with_panel(arguments, options, n_rows, monitor, |call| {
        let rows = gbm_forecast::forecast(&call.panel, &call.request, &|id| call.keys.describe(id))?;
        let fields = vec![
            ("series", call.keys.take(&UInt32Array::from_iter_values(rows.iter().map(|row| row.series)))?),
            ("time", time_array(rows.iter().map(|row| row.time), &call.time_type)?),
            ("step", counts(rows.iter().map(|row| row.step))),
            ("forecast", numbers(rows.iter().map(|row| row.prediction.forecast).collect())),
            ("lower", numbers(rows.iter().map(|row| row.prediction.lower).collect())),
            ("upper", numbers(rows.iter().map(|row| row.prediction.upper).collect())),
        ];
        structs(fields, None)
    })
}

/// A call of `forecast` or `backtest`, with its rows arranged as series.
pub(super) struct PanelCall<'a> {
    pub panel: Panel,
    pub request: Request<'a>,
    keys: SeriesKeys,
    /// The type of the time column, which the result's times have too.
    pub time_type: DataType,
}

/// Reads a call's options and rows, and runs `build_items` on the threads that the options allow. Returns the items as
/// one list, or NULL if there are none.
pub(super) fn with_panel(
    arguments: Arguments,
    options: &CheckedOptions,
    n_rows: usize,
    monitor: &dyn Monitor,
    build_items: impl Fn(&PanelCall) -> Result<ArrayRef> + Sync,
) -> Result<ArrayRef> {
    let request = read_request(options, monitor)?;
    threads::with_max_threads(options.count(THREADS), || {
        let (value, time) = (&arguments.values[0], &arguments.values[1]);
        let (keys, series_ids) = SeriesKeys::factorize(options.column(SERIES), n_rows)?;
        let (n_series, horizon, limit) = (keys.len(), request.horizon, limits::FORECASTS);
        ensure!(
            n_series * horizon <= limit,
            Limit,
            "{horizon} steps of {n_series} series are past the limit of {limit} forecasts"
        );
        let _memory = Reservation::reserve(monitor, n_series * horizon * BYTES_PER_FORECAST, Purpose::Forecasts)?;
        let observations = read_observations(value, time, series_ids, options.column(KNOWN))?;
        let time_type = time.value_type().clone();
        drop(arguments);
        let panel = Panel::arrange(observations, options.text(EVERY), &|id| keys.describe(id))?;
        let items = build_items(&PanelCall { panel, request, keys, time_type })?;
        if items.is_empty() { Ok(null(&list_type(items.data_type().clone()))) } else { one_list(items) }
    })
}

fn read_request<'a>(options: &CheckedOptions, monitor: &'a dyn Monitor) -> Result<Request<'a>> {
    let horizon = options.count(HORIZON);
    let to_lengths = |lengths: Vec<f64>| lengths.into_iter().map(|length| length as usize).collect();
    Ok(Request {
        horizon: horizon.ok_or_else(|| error!(Option, "the option 'horizon' must give the steps to forecast."))?,
        season_lengths: options.numbers(SEASON).map(to_lengths),
        coverage: options.number(COVERAGE).unwrap_or(DEFAULT_COVERAGE),
        effort: match options.text(FORECAST_EFFORT) {
            Some("fast") => Effort::Fast,
            Some("best") => Effort::Best,
            _ => Effort::Normal,
        },
        seed: options.count(FORECAST_SEED).unwrap_or(0) as u64,
        monitor,
    })
}
