//! Reads the columns of time series as plain numbers, and converts times back to their type.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::ArrowPrimitiveType;
use arrow_array::{Array, ArrayRef, PrimitiveArray, downcast_integer, downcast_temporal, new_null_array};
use arrow_buffer::ArrowNativeType;
use arrow_schema::{DataType, TimeUnit};
use arrow_select::take::take;
use gbm_base::data::{ColumnReader, FeatureType, Rows, text_at};
use gbm_base::{Column, Error, Result, ensure, error};
use gbm_forecast::{Clock, KnownFeature, Observations};
use xxhash_rust::xxh3::xxh3_64;

/// The largest size of a value. The limit keeps sums of squares finite.
const MAX_VALUE: f64 = 1e100;

/// Reads the rows that have a time. `series_ids` has an entry for every row of the call.
pub(crate) fn read_observations(
    value: &Column,
    time: &Column,
    series_ids: Vec<u32>,
    known_features: Option<&Column>,
) -> Result<Observations> {
    let clock = read_clock(time)?;
    let times = read_times(time, series_ids.len())?;
    let is_in_range = |&time: &i64| clock.map_or(time < i64::MAX, |clock| clock.is_in_range(time));
    ensure!(
        times.iter().flatten().all(is_in_range),
        Data,
        "time '{}' holds a value past the range of times. Filter it out.",
        time.name()
    );

    let rows_with_time: Vec<u32> = (0..times.len() as u32).filter(|&row| times[row as usize].is_some()).collect();
    let rows = Rows::Indices(&rows_with_time);
    let values = ColumnReader::numeric(value, "value")?.numbers(&rows);
    ensure!(
        !values.iter().any(|value| value.abs() > MAX_VALUE),
        Data,
        "value '{}' holds a number that is infinite or past 1e100. Make it NULL, which is a gap.",
        value.name()
    );
    let readers =
        ColumnReader::for_feature_columns(Column::flatten_structs(known_features.map_or(&[], std::slice::from_ref)))?;
    let features = readers.iter().map(|reader| read_feature(reader, &rows)).collect::<Result<_>>()?;
    let series = rows_with_time.iter().map(|&row| series_ids[row as usize]).collect();
    Ok(Observations { series, times: times.into_iter().flatten().collect(), values, features, clock })
}

/// Reads each row's time as an integer in the column's unit. A time that does not fit becomes `i64::MAX`.
fn read_times(time: &Column, n_rows: usize) -> Result<Vec<Option<i64>>> {
    let mut times = Vec::with_capacity(n_rows);
    for chunk in time.chunks() {
        let array = match chunk.as_any_dictionary_opt() {
            Some(dictionary) => take(dictionary.values(), dictionary.keys(), None).map_err(Error::arrow)?,
            None => chunk.clone(),
        };
        macro_rules! read {
            ($kind:ty) => {
                times.extend(
                    array.as_primitive::<$kind>().iter().map(|time| time.map(|time| time.to_i64().unwrap_or(i64::MAX))),
                )
            };
        }
        downcast_integer! {
            array.data_type() => (read),
            other => downcast_temporal!(other => (read), _ => times.resize(times.len() + array.len(), None))
        }
    }
    // A column of one value stands for every row.
    times.resize(n_rows, times.first().copied().flatten());
    Ok(times)
}

/// Returns the unit and zone of a time column, or `None` if it holds integers.
fn read_clock(time: &Column) -> Result<Option<Clock>> {
    let (per_second, zone) = match time.value_type() {
        DataType::Date32 => return Ok(Some(Clock { ticks_per_day: 1, zone: None })),
        DataType::Date64 => (1_000, &None),
        DataType::Timestamp(TimeUnit::Second, zone) => (1, zone),
        DataType::Timestamp(TimeUnit::Millisecond, zone) => (1_000, zone),
        DataType::Timestamp(TimeUnit::Microsecond, zone) => (1_000_000, zone),
        DataType::Timestamp(TimeUnit::Nanosecond, zone) => (1_000_000_000, zone),
        other if other.is_integer() || other.is_null() => return Ok(None),
        other => {
            let name = time.name();
            return Err(error!(
                Data,
                "time '{name}' has the type {other}. Cast it to a date, a timestamp or an integer."
            ));
        }
    };
    let zone = zone
        .as_deref()
        .map(str::parse)
        .transpose()
        .map_err(|e| error!(Data, "time '{}' has an unknown zone: {e}", time.name()))?;
    Ok(Some(Clock { ticks_per_day: 86_400 * per_second, zone }))
}

/// Reads a known feature as numbers. The code of a text is its hash, so that it does not depend on the other rows.
fn read_feature(reader: &ColumnReader, rows: &Rows) -> Result<KnownFeature> {
    ensure!(
        !reader.feature_type.is_collection(),
        Data,
        "feature '{}' holds {}, which a forecast cannot use.",
        reader.name,
        reader.feature_type.plural()
    );
    if reader.feature_type != FeatureType::Text {
        return Ok(KnownFeature { values: reader.numbers(rows), is_categorical: false });
    }
    let mut codes = Vec::with_capacity(rows.len());
    // The shift leaves 52 bits, which a float holds exactly.
    let code = |text: &str| (xxh3_64(text.as_bytes()) >> 12) as f64;
    reader.column.for_each_row(rows, |array, index| codes.push(text_at(array, index).map_or(f64::NAN, code)));
    Ok(KnownFeature { values: codes, is_categorical: true })
}

/// Converts times to an array of the time column's type.
pub(crate) fn time_array(times: impl Iterator<Item = i64>, data_type: &DataType) -> Result<ArrayRef> {
    fn build<T: ArrowPrimitiveType<Native: TryFrom<i64>>>(
        times: impl Iterator<Item = i64>,
        data_type: &DataType,
    ) -> Result<ArrayRef> {
        let narrow = |time: i64| {
            time.try_into().map_err(|_| {
                error!(Data, "the time {time} is past the range of {data_type}. Cast the times to a wider integer.")
            })
        };
        let times = times.map(narrow).collect::<Result<Vec<_>>>()?;
        Ok(Arc::new(PrimitiveArray::<T>::from_iter_values(times).with_data_type(data_type.clone())))
    }
    macro_rules! write {
        ($kind:ty) => {
            build::<$kind>(times, data_type)
        };
    }
    // The only other type is that of a column of NULLs, which has no times.
    downcast_integer!(data_type => (write), _ => downcast_temporal!(data_type => (write), _ => Ok(new_null_array(&DataType::Int64, 0))))
}
