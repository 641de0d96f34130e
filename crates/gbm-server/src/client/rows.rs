//! Encodes record batches as rows of Postgres' protocol.

use std::sync::Arc;

use arrow_pg::encoder::{Encoder, encode_value};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, ListArray, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Float64Type, TimeUnit};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use gbm_postgres_types::{canonical_type, encode_numeric, strict_cast, to_json};
use pgwire::api::Type;
use pgwire::api::results::{FieldFormat, FieldInfo};

/// A batch whose columns have been converted to the types that arrow-pg's encoder takes.
pub struct EncodableBatch<'a> {
    columns: Vec<EncodableColumn<'a>>,
}

struct EncodableColumn<'a> {
    values: ArrayRef,
    field: Field,
    /// The name, type and format that the client was told.
    info: &'a FieldInfo,
}

impl<'a> EncodableBatch<'a> {
    /// Converts each column of a batch. In the text format, timestamps with a time zone are shown in `zone`.
    pub fn convert(batch: &RecordBatch, columns: &'a [FieldInfo], zone: &str) -> Result<Self> {
        let convert = |(values, info): (&ArrayRef, &'a FieldInfo)| {
            let is_text = info.format() == FieldFormat::Text;
            let values = match canonical_type(values.data_type()) {
                _ if info.datatype() == &Type::JSON => to_json(values)?,
                // The encoder can write only 28 digits of a decimal.
                canonical if canonical.is_decimal() && is_text => strict_cast(values, &DataType::Utf8View)?,
                canonical if canonical.is_decimal() => {
                    let texts = strict_cast(values, &DataType::Utf8View)?;
                    Arc::new(BinaryViewArray::from_iter(
                        texts.as_string_view().iter().map(|text| text.map(encode_numeric)),
                    ))
                }
                DataType::Timestamp(_, Some(_)) if is_text => format_timestamps(values, zone)?,
                canonical if is_text => spell_infinity(strict_cast(values, &canonical)?)?,
                canonical => strict_cast(values, &canonical)?,
            };
            let field = Field::new("", values.data_type().clone(), true);
            Ok(EncodableColumn { values, field, info })
        };
        Ok(Self { columns: batch.columns().iter().zip(columns).map(convert).collect::<Result<_>>()? })
    }

    pub fn encode<E: Encoder>(&self, row: usize, encoder: &mut E) -> Result<E::Item> {
        for EncodableColumn { values, field, info } in &self.columns {
            // For some types, the encoder does not check for NULL.
            let encoded = match values.is_null(row) {
                true => encoder.encode_field(&None::<&str>, info),
                false => encode_value(encoder, values, row, field, info),
            };
            encoded.map_err(|error| exec_datafusion_err!("cannot send the column {}: {error}", info.name()))?;
        }
        Ok(encoder.take_row())
    }
}

/// Returns timestamps as text in a time zone. The encoder would drop the minutes of an offset such as `+05:30`.
fn format_timestamps(times: &ArrayRef, zone: &str) -> Result<ArrayRef> {
    let times = strict_cast(times, &DataType::Timestamp(TimeUnit::Microsecond, Some(zone.into())))?;
    let options = FormatOptions::new().with_timestamp_tz_format(Some("%F %T%.f%::z"));
    let formatter = ArrayFormatter::try_new(&times, &options)?;
    let format_row = |row| {
        let text = formatter.value(row).try_to_string()?;
        Ok(times.is_valid(row).then(|| text.trim_end_matches(":00").to_owned()))
    };
    Ok(Arc::new((0..times.len()).map(format_row).collect::<Result<StringArray>>()?))
}

/// Returns floats, or lists of floats, as text if one of them is infinite. The encoder would write `inf`.
fn spell_infinity(values: ArrayRef) -> Result<ArrayRef> {
    if let Some(lists) = values.as_list_opt::<i32>() {
        let items = spell_infinity(lists.values().clone())?;
        let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
        return Ok(Arc::new(ListArray::try_new(field, lists.offsets().clone(), items, lists.nulls().cloned())?));
    }
    let has_infinity =
        |doubles: ArrayRef| doubles.as_primitive::<Float64Type>().values().iter().any(|x| x.is_infinite());
    if !values.data_type().is_floating() || !has_infinity(strict_cast(&values, &DataType::Float64)?) {
        return Ok(values);
    }
    let texts = strict_cast(&values, &DataType::Utf8)?;
    Ok(Arc::new(StringArray::from_iter(
        texts.as_string::<i32>().iter().map(|text| Some(text?.replace("inf", "Infinity"))),
    )))
}
