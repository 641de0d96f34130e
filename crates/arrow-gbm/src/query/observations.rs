//! Reads the columns of a forecast as plain numbers, and gives times and keys their columns' types again.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::ArrowPrimitiveType;
use arrow_array::{Array, ArrayRef, PrimitiveArray, UInt32Array, downcast_integer, downcast_temporal, new_null_array};
use arrow_buffer::ArrowNativeType;
use arrow_row::{RowConverter, SortField};
use arrow_schema::{DataType, TimeUnit};
use arrow_select::take::take;
use gbm_base::data::{FeatureType, Rows, Source, text_at};
use gbm_base::error::shortened;
use gbm_base::{Column, Error, Result, ensure, error};
use gbm_forecast::{Clock, KnownFeature, Observations};
use gbm_model::options::value_at;
use xxhash_rust::xxh3::xxh3_64;

/// The most rows whose keys are encoded at once.
const KEYS_AT_ONCE: usize = 1 << 14;

/// The distinct values of the option `series`, in order. `None` without it.
pub(super) struct Keys(Option<ArrayRef>);

impl Keys {
    /// Also gives each row's place among them.
    pub fn new(column: Option<&Column>, rows: usize) -> Result<(Self, Vec<u32>)> {
        let Some((column, first)) = column.and_then(|column| Some((column, column.chunks().first()?))) else {
            return Ok((Self(None), vec![0; rows]));
        };
        let converter = RowConverter::new(vec![SortField::new(first.data_type().clone())]).map_err(|_| {
            error!(
                Data,
                "series '{}' has the type {}, which has no order. Cast it to text.",
                column.name(),
                column.value_type()
            )
        })?;
        let (mut seen, mut ids) = (foldhash::HashMap::<Box<[u8]>, u32>::default(), Vec::with_capacity(rows));
        for chunk in column.chunks() {
            for start in (0..chunk.len()).step_by(KEYS_AT_ONCE) {
                let some = chunk.slice(start, KEYS_AT_ONCE.min(chunk.len() - start));
                for key in &converter.convert_columns(&[some]).map_err(Error::arrow)? {
                    let (known, next) = (seen.get(key.data()).copied(), seen.len() as u32);
                    ids.push(known.unwrap_or_else(|| *seen.entry(key.data().into()).or_insert(next)));
                }
            }
        }
        let mut distinct = Vec::from_iter(seen);
        distinct.sort_unstable();
        let (mut places, parser) = (vec![0; distinct.len()], converter.parser());
        distinct.iter().enumerate().for_each(|(place, own)| places[own.1 as usize] = place as u32);
        ids.iter_mut().for_each(|id| *id = places[*id as usize]);
        // A column of one value stands for every row.
        ids.resize(rows, 0);
        let keys = converter.convert_rows(distinct.iter().map(|own| parser.parse(&own.0))).map_err(Error::arrow)?;
        Ok((Self(keys.into_iter().next()), ids))
    }

    pub fn len(&self) -> usize {
        self.0.as_ref().map_or(1, Array::len)
    }

    pub fn take(&self, places: &UInt32Array) -> Result<ArrayRef> {
        let Some(keys) = &self.0 else { return Ok(new_null_array(&DataType::Utf8View, places.len())) };
        take(keys, places, None).map_err(Error::arrow)
    }

    /// For a message: ` of series "Austin"`.
    pub fn words(&self, place: u32) -> String {
        let key = self.0.clone().and_then(|keys| value_at(&Column::new("series", keys), place as usize).ok());
        key.map_or(String::new(), |key| format!(" of series {}", shortened(&key.to_string())))
    }
}

/// The rows that have a time. `series` has an entry for each row.
pub(super) fn observations(
    value: &Column,
    time: &Column,
    series: Vec<u32>,
    known: Option<&Column>,
) -> Result<Observations> {
    let (clock, mut times) = (clock(time)?, Vec::with_capacity(series.len()));
    for chunk in time.chunks() {
        let plain = chunk.as_any_dictionary_opt().map_or(Ok(chunk.clone()), |own| take(own.values(), own.keys(), None));
        let plain = plain.map_err(Error::arrow)?;
        macro_rules! read {
            ($kind:ty) => {
                times.extend(
                    plain.as_primitive::<$kind>().iter().map(|time| time.map(|time| time.to_i64().unwrap_or(i64::MAX))),
                )
            };
        }
        downcast_integer!(plain.data_type() => (read), other => downcast_temporal!(other => (read), _ => times.resize(times.len() + plain.len(), None)));
    }
    times.resize(series.len(), times.first().copied().flatten());
    let is_known = |&own: &i64| clock.map_or(own < i64::MAX, |clock| clock.is_in_range(own));
    ensure!(
        times.iter().flatten().all(is_known),
        Data,
        "time '{}' holds a value past the range of times. Filter it out.",
        time.name()
    );

    let picked: Vec<u32> = (0..times.len() as u32).filter(|&row| times[row as usize].is_some()).collect();
    let rows = Rows::Picked(&picked);
    let values = Source::numeric(value, "value")?.numbers(&rows);
    ensure!(
        !values.iter().any(|own| own.abs() > 1e100),
        Data,
        "value '{}' holds a number that is infinite or past 1e100. Make it NULL, which is a gap.",
        value.name()
    );
    let known = Source::features(Column::leaves(known.map_or(&[], std::slice::from_ref)))?;
    let features = known.iter().map(|source| feature(source, &rows)).collect::<Result<_>>()?;
    let series = picked.iter().map(|&row| series[row as usize]).collect();
    Ok(Observations { series, times: times.into_iter().flatten().collect(), values, features, clock })
}

/// `None` for integers.
fn clock(time: &Column) -> Result<Option<Clock>> {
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

/// Its numbers, and whether they are categories. That of a text is its hash, which no other row has a part in.
fn feature(source: &Source, rows: &Rows) -> Result<KnownFeature> {
    ensure!(
        source.feature_type != FeatureType::Tags,
        Data,
        "feature '{}' holds lists, which a forecast cannot use.",
        source.name
    );
    if source.feature_type != FeatureType::Text {
        return Ok(KnownFeature { values: source.numbers(rows), is_categorical: false });
    }
    let mut codes = Vec::with_capacity(rows.len());
    let code = |text: &str| (xxh3_64(text.as_bytes()) >> 12) as f64;
    source.column.each(rows, |array, place| codes.push(text_at(array, place).map_or(f64::NAN, code)));
    Ok(KnownFeature { values: codes, is_categorical: true })
}

pub(super) fn time_array(times: impl Iterator<Item = i64>, data_type: &DataType) -> Result<ArrayRef> {
    fn of<T: ArrowPrimitiveType<Native: TryFrom<i64>>>(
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
            of::<$kind>(times, data_type)
        };
    }
    // A column with no type has no times.
    downcast_integer!(data_type => (write), _ => downcast_temporal!(data_type => (write), _ => Ok(new_null_array(&DataType::Int64, 0))))
}
