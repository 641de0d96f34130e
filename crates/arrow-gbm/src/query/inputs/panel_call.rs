//! Reads the options and the rows of a function of time series.

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::{Monitor, Result, ensure, error, limits, threads};
use gbm_forecast::{Effort, Holidays, Missing, Panel, Prediction, Request};
use gbm_model::options::CheckedOptions;
use gbm_model::options::declared::{
    COVERAGE, EVERY, FORECAST_EFFORT, FORECAST_SEED, HOLIDAYS, HORIZON, KNOWN, MISSING, SEASON, SERIES, THREADS,
    TOTALS, UNTIL,
};

use super::series_keys::SeriesKeys;
use super::time_series::{read_observations, time_array};
use crate::query::arguments::Arguments;
use crate::query::functions::predict_interval::DEFAULT_COVERAGE;
use crate::query::results::{list_type, null, numbers, one_list};

/// Roughly the most memory that one step of one series takes, while it is computed and in the result.
const BYTES_PER_FORECAST: usize = 200;

/// A call with its rows arranged as series.
pub(crate) struct PanelCall<'a> {
    pub panel: Panel,
    pub request: Request<'a>,
    pub keys: SeriesKeys,
    /// The type of the time column, which the result's times have too.
    time_type: DataType,
}

impl PanelCall<'_> {
    pub fn times(&self, times: impl Iterator<Item = i64>) -> Result<ArrayRef> {
        time_array(times, &self.time_type)
    }
}

/// Returns the fields of some predictions: the centre under a name, `lower` and `upper`.
pub(crate) fn band_fields(centre: &str, bands: impl Iterator<Item = Prediction> + Clone) -> [(&str, ArrayRef); 3] {
    let field = |read: fn(Prediction) -> f64| numbers(bands.clone().map(read).collect());
    [(centre, field(|band| band.forecast)), ("lower", field(|band| band.lower)), ("upper", field(|band| band.upper))]
}

/// Reads a call's rows, and runs `build_items` on the threads that the options allow. Returns the items as one list, or
/// NULL if there are none. The result holds `n_cutoffs` forecasts of each step.
pub(crate) fn with_panel(
    arguments: Arguments,
    options: &CheckedOptions,
    n_rows: usize,
    mut request: Request,
    n_cutoffs: usize,
    build_items: impl Fn(&PanelCall) -> Result<ArrayRef> + Sync,
) -> Result<ArrayRef> {
    threads::with_max_threads(options.count(THREADS), || {
        let (value, time) = (&arguments.values[0], &arguments.values[1]);
        let (mut keys, series_ids) = SeriesKeys::factorize(options.column(SERIES), n_rows)?;
        if options.flag(TOTALS) == Some(true) && n_rows > 0 {
            request.parents = keys.add_subtotals()?;
        }
        let (n_series, n_steps, limit) = (keys.len(), request.horizon * n_cutoffs, limits::FORECASTS);
        ensure!(
            n_series * n_steps <= limit,
            Limit,
            "{n_steps} steps of {n_series} series are past the limit of {limit} forecasts"
        );
        let bytes = n_series * n_steps * BYTES_PER_FORECAST;
        let mut memory = Reservation::reserve(request.monitor, bytes, Purpose::Forecasts)?;
        let observations = read_observations(value, time, series_ids, options.column(KNOWN))?;
        let time_type = time.value_type().clone();
        drop(arguments);
        let panel = Panel::arrange(observations, &request, &|id| keys.describe(id), &mut memory)?;
        let items = build_items(&PanelCall { panel, request, keys, time_type })?;
        if items.is_empty() { Ok(null(&list_type(items.data_type().clone()))) } else { one_list(items) }
    })
}

/// Reads the options of a function that forecasts.
pub(crate) fn forecast_request<'a>(options: &'a CheckedOptions, monitor: &'a dyn Monitor) -> Result<Request<'a>> {
    let horizon = options.count(HORIZON);
    let horizon = horizon.ok_or_else(|| error!(Option, "the option 'horizon' must give the steps to forecast."))?;
    read_request(options, horizon, options.number(COVERAGE).unwrap_or(DEFAULT_COVERAGE), monitor)
}

pub(crate) fn read_request<'a>(
    options: &'a CheckedOptions,
    horizon: usize,
    coverage: f64,
    monitor: &'a dyn Monitor,
) -> Result<Request<'a>> {
    let to_lengths = |lengths: Vec<f64>| lengths.into_iter().map(|length| length as usize).collect();
    Ok(Request {
        horizon,
        every: options.text(EVERY),
        until: options.text(UNTIL),
        missing: options.text(MISSING).map(|missing| if missing == "zero" { Missing::Zero } else { Missing::Gap }),
        holidays: match options.text(HOLIDAYS) {
            Some(country) => Holidays::of_country(country)?,
            None => Holidays::on_dates(&options.texts(HOLIDAYS).unwrap_or_default())?,
        },
        parents: Vec::new(),
        season_lengths: options.numbers(SEASON).map(to_lengths),
        coverage,
        effort: match options.text(FORECAST_EFFORT) {
            Some("fast") => Effort::Fast,
            Some("best") => Effort::Best,
            _ => Effort::Normal,
        },
        seed: options.count(FORECAST_SEED).unwrap_or(0) as u64,
        monitor,
    })
}
