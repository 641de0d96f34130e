//! `forecast` and `backtest`.

use arrow_array::{ArrayRef, UInt32Array, new_null_array};
use arrow_schema::DataType::{self, Float64, Int64, Utf8View};
use gbm_base::{Monitor, Result, ensure, error, limits, threads};
use gbm_forecast::{Effort, Panel, Request};
use gbm_model::options::Settings;
use gbm_model::options::declared::{
    BACKTESTING, COVERAGE, CUTOFFS, EVERY, FORECAST_EFFORT, FORECAST_SEED, FORECASTING, HORIZON, KNOWN, SEASON, SERIES,
    THREADS,
};

use super::Parameter::{Time, Value};
use super::observations::{Keys, observations, time_array};
use super::results::{counts, list_type, numbers, one_list, struct_type, structs, texts};
use super::{Arguments, Body, Function};

pub(super) const FORECAST: Function = Function {
    name: "forecast",
    description: "The next values of one series or of many, each with a band that should hold the true one.",
    parameters: &[Value, Time],
    options: &[FORECASTING, &[COVERAGE, THREADS]],
    result_type: || {
        let place = [("series", Utf8View), ("time", Int64), ("step", Int64)];
        list_type(struct_type(&[place, ["forecast", "lower", "upper"].map(|name| (name, Float64))].concat()))
    },
    check_text: None,
    body: Body::Aggregate(|arguments, settings, rows, monitor| run(arguments, settings, rows, monitor, points)),
};

pub(super) const BACKTEST: Function = Function {
    name: "backtest",
    description: "How well forecasts from earlier cutoffs did, beside those that repeat the last season.",
    parameters: &[Value, Time],
    options: &[FORECASTING, BACKTESTING, &[COVERAGE, THREADS]],
    result_type: || {
        list_type(struct_type(&[("cutoff", Int64), ("method", Utf8View), ("metric", Utf8View), ("value", Float64)]))
    },
    check_text: None,
    body: Body::Aggregate(|arguments, settings, rows, monitor| run(arguments, settings, rows, monitor, entries)),
};

/// One call, with its rows laid out.
struct Call<'a> {
    panel: Panel,
    request: Request<'a>,
    keys: Keys,
    settings: &'a Settings,
    time_type: DataType,
}

/// Gives NULL if `items` gives none.
fn run(
    arguments: Arguments,
    settings: &Settings,
    rows: usize,
    monitor: &dyn Monitor,
    items: fn(&Call) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let horizon = settings
        .count(HORIZON)
        .ok_or_else(|| error!(Option, "the option 'horizon' must give the steps to forecast."))?;
    let effort = match settings.text(FORECAST_EFFORT) {
        Some("fast") => Effort::Fast,
        Some("best") => Effort::Best,
        _ => Effort::Normal,
    };
    let seasons = settings.numbers(SEASON).map(|seasons| seasons.into_iter().map(|season| season as usize).collect());
    let (coverage, seed) =
        (settings.number(COVERAGE).unwrap_or(0.9), settings.count(FORECAST_SEED).unwrap_or(0) as u64);
    let request = Request { horizon, season_lengths: seasons, coverage, effort, seed, monitor };
    threads::within(settings.count(THREADS), || {
        let (value, time) = (&arguments.values[0], &arguments.values[1]);
        let (keys, series) = Keys::new(settings.column(SERIES), rows)?;
        let (count, limit) = (keys.len(), limits::FORECASTS);
        ensure!(
            count * horizon <= limit,
            Limit,
            "{horizon} steps of {count} series are past the limit of {limit} forecasts"
        );
        let (rows, time_type) = (observations(value, time, series, settings.column(KNOWN))?, time.value_type().clone());
        drop(arguments);
        let panel = Panel::arrange(rows, settings.text(EVERY), &|id| keys.words(id))?;
        let items = items(&Call { panel, request, keys, settings, time_type })?;
        if items.is_empty() { Ok(new_null_array(&list_type(items.data_type().clone()), 1)) } else { one_list(items) }
    })
}

fn points(call: &Call) -> Result<ArrayRef> {
    let points = gbm_forecast::forecast(&call.panel, &call.request, &|id| call.keys.words(id))?;
    let fields = vec![
        ("series", call.keys.take(&UInt32Array::from_iter_values(points.iter().map(|point| point.series)))?),
        ("time", time_array(points.iter().map(|point| point.time), &call.time_type)?),
        ("step", counts(points.iter().map(|point| point.step))),
        ("forecast", numbers(points.iter().map(|point| point.prediction.forecast).collect())),
        ("lower", numbers(points.iter().map(|point| point.prediction.lower).collect())),
        ("upper", numbers(points.iter().map(|point| point.prediction.upper).collect())),
    ];
    structs(fields, None)
}

fn entries(call: &Call) -> Result<ArrayRef> {
    let entries = gbm_forecast::backtest(&call.panel, &call.request, call.settings.count(CUTOFFS).unwrap_or(3))?;
    let fields = vec![
        ("cutoff", time_array(entries.iter().map(|entry| entry.cutoff), &call.time_type)?),
        ("method", texts(entries.iter().map(|entry| entry.method))),
        ("metric", texts(entries.iter().map(|entry| entry.metric))),
        ("value", numbers(entries.iter().map(|entry| entry.value).collect())),
    ];
    structs(fields, None)
}
