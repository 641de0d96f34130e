//! Maps Arrow's types to Postgres' types.

use datafusion::arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use tokio_postgres::types::Type;

/// Returns the closest Arrow type that has a match in Postgres, such as `Int16` for `UInt8`.
///
/// Structs, maps and lists of nested values are returned unchanged.
pub fn canonical_type(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        Dictionary(_, values) => canonical_type(values),
        RunEndEncoded(_, values) => canonical_type(values.data_type()),
        Int8 | UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        Float16 => Float32,
        &Decimal32(precision, scale) | &Decimal64(precision, scale) => Decimal128(precision, scale),
        Null | Utf8 | LargeUtf8 => Utf8View,
        Binary | LargeBinary | FixedSizeBinary(_) => BinaryView,
        Date64 => Date32,
        Time32(_) | Time64(_) => Time64(TimeUnit::Microsecond),
        Timestamp(_, zone) => Timestamp(TimeUnit::Microsecond, zone.as_ref().map(|_| "UTC".into())),
        Duration(_) => Duration(TimeUnit::Microsecond),
        Interval(_) => Interval(IntervalUnit::MonthDayNano),
        List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item)
            if !item.data_type().is_nested() =>
        {
            DataType::new_list(canonical_type(item.data_type()), true)
        }
        other => other.clone(),
    }
}

/// Returns the Postgres type for an Arrow type. A type with no match is `json`, which keeps a struct's field names.
pub fn postgres_type(data_type: &DataType) -> Type {
    match canonical_type(data_type) {
        DataType::List(item) if item.data_type().is_nested() => Type::JSON,
        DataType::List(item) => arrow_pg::datatypes::into_pg_type(&DataType::List(item)).unwrap_or(Type::JSON),
        DataType::Decimal256(..) => Type::NUMERIC,
        canonical if canonical.is_nested() => Type::JSON,
        canonical => arrow_pg::datatypes::into_pg_type(&canonical).unwrap_or(Type::JSON),
    }
}
