//! Runs the stages of a forecast. It takes a panel, and returns a row for each step ahead of each series.

use gbm_base::{Result, ensure};

use crate::context::Context;
use crate::reconcile::reconcile;
use crate::request::Request;
use crate::series::entries::Source;
use crate::series::history::History;
use crate::series::observations::DescribeSeries;
use crate::series::panel::Panel;
use crate::unfinished::find_unfinished;
use crate::{lumpy, regular};

/// An expected value, with the interval that should hold the actual one.
#[derive(Clone, Copy, Default)]
pub struct Prediction {
    pub forecast: f64,
    pub lower: f64,
    pub upper: f64,
}

/// The forecast of one step of one series.
#[derive(Clone, Copy)]
pub struct ForecastRow {
    /// The series' number in [`Observations::series`](crate::Observations::series), or that of a subtotal.
    pub series: u32,
    pub time: i64,
    /// The number of steps ahead, from 1.
    pub step: usize,
    pub prediction: Prediction,
}

/// Forecasts the next `horizon` times at which each series occurs. A series with no value gets no rows.
pub fn forecast(panel: &Panel, request: &Request, describe: DescribeSeries) -> Result<Vec<ForecastRow>> {
    let mut histories = panel.full_histories(request.horizon);
    // The future times are checked first, so that an error in them does not wait for training.
    histories.iter().try_for_each(|history| check_future(history, request.horizon, describe))?;
    let context = Context::resolve(panel, request, &histories);
    let unfinished = find_unfinished(&context, &histories);
    histories.iter_mut().filter(|history| Some(history.last_time()) == unfinished).for_each(History::drop_last_value);
    let predictions = forecast_histories(&context, &histories)?;
    Ok(histories.iter().zip(predictions).flat_map(|(history, own)| forecast_rows(history, own)).collect())
}

/// Fails unless every step has a time, and a row if there are features.
fn check_future(history: &History, horizon: usize, describe: DescribeSeries) -> Result<()> {
    let (series, n_steps) = (history.series, history.future().count());
    ensure!(n_steps == horizon, Data, "step {}{} lies past the range of times.", n_steps + 1, describe(series.id));
    for (step, index) in (1..).zip(history.future()) {
        ensure!(
            series.features.is_empty() || history.source(index) == Source::Row,
            Data,
            "no row{} has the time {}, which is step {step} of the forecast. \
             With the option 'features', each step needs a row that has their values and a NULL value. \
             To start the forecast later, give the option 'until'.",
            describe(series.id),
            series.grid.calendar.format(history.time(index))
        );
    }
    Ok(())
}

pub(crate) fn forecast_rows(history: &History, predictions: Vec<Prediction>) -> impl Iterator<Item = ForecastRow> {
    let steps = history.future().zip(predictions).zip(1..);
    steps.map(|((index, prediction), step)| ForecastRow {
        series: history.series.id,
        time: history.time(index),
        step,
        prediction,
    })
}

/// Returns, for each history, a prediction for each entry of its [`History::future`].
pub(crate) fn forecast_histories(context: &Context, histories: &[History]) -> Result<Vec<Vec<Prediction>>> {
    let mut predictions = lumpy::by_kind(context, histories, regular::forecast, lumpy::forecast)?;
    if !context.request.parents.is_empty() {
        reconcile(context, histories, &mut predictions);
    }
    Ok(predictions)
}
