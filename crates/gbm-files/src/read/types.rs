//! Compares the types that one column has in different files, or at different times.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::plan_datafusion_err;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::type_coercion::binary::{binary_numeric_coercion, string_coercion};

pub(super) fn changed_type_error(field: &Field, actual: &DataType) -> DataFusionError {
    let (name, data_type) = (field.name(), field.data_type());
    plan_datafusion_err!(
        "the files have changed: the column {name} was {data_type}, and now holds {actual}. Create the table again"
    )
}

/// Returns whether a column of the `expected` type can hold values of the `actual` type.
pub(super) fn can_hold(expected: &DataType, actual: &DataType) -> bool {
    match (expected, actual) {
        (DataType::List(expected), DataType::List(actual)) => can_hold(expected.data_type(), actual.data_type()),
        // A new field of a struct is ignored, just as a new column is.
        (DataType::Struct(expected), DataType::Struct(actual)) => expected.iter().all(|field| {
            actual.find(field.name()).is_none_or(|(_, actual)| can_hold(field.data_type(), actual.data_type()))
        }),
        _ => (expected.is_string() && !actual.is_nested()) || common_type(expected, actual).as_ref() == Some(expected),
    }
}

/// Returns the narrowest type that holds the values of both types. Unlike SQL's coercion, it never turns a number into
/// text.
pub(super) fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::{Date32, Dictionary, Float64, LargeList, List, Null, Struct, Timestamp};
    let item = |a: &FieldRef, b: &FieldRef| {
        Some(Arc::new(Field::new(a.name(), common_type(a.data_type(), b.data_type())?, true)))
    };
    match (a, b) {
        _ if a == b => Some(a.clone()),
        (Null, other) | (other, Null) => Some(other.clone()),
        (Dictionary(_, values), other) | (other, Dictionary(_, values)) => common_type(values, other),
        (List(a), List(b)) => item(a, b).map(List),
        (List(a) | LargeList(a), List(b) | LargeList(b)) => item(a, b).map(LargeList),
        (Struct(a), Struct(b)) => {
            let merged = |field: &FieldRef| item(field, b.find(field.name()).map_or(field, |(_, other)| other));
            let only_in_b = b.iter().filter(|field| a.find(field.name()).is_none());
            a.iter().chain(only_in_b).map(merged).collect::<Option<Fields>>().map(Struct)
        }
        (Date32, timestamp @ Timestamp(_, None)) | (timestamp @ Timestamp(_, None), Date32) => Some(timestamp.clone()),
        (Timestamp(a_unit, zone), Timestamp(b_unit, other_zone)) if zone.is_some() == other_zone.is_some() => {
            Some(Timestamp(*a_unit.max(b_unit), zone.clone()))
        }
        _ if (a.is_decimal() && b.is_floating()) || (a.is_floating() && b.is_decimal()) => None,
        // SQL's coercion would choose Float32 for Float32 and Int64, which would round the integers.
        _ if a.is_numeric() && b.is_numeric() && (a.is_floating() || b.is_floating()) => Some(Float64),
        _ if a.is_numeric() && b.is_numeric() => binary_numeric_coercion(a, b),
        _ if a.is_string() && b.is_string() => string_coercion(a, b),
        _ if a.is_binary() && b.is_binary() => Some(DataType::BinaryView),
        _ => None,
    }
}
