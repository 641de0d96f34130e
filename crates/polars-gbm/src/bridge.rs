//! Moves arrays between Polars' Arrow and arrow-rs through the C data interface, which shares their buffers.

use std::mem::transmute;
use std::sync::Arc;

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi, to_ffi};
use arrow_array::{Array, ArrayRef, NullArray, make_array};
use polars_arrow::datatypes::{ArrowDataType, Field};
use polars_arrow::ffi::{self, ArrowArray, ArrowArrayStream, ArrowArrayStreamReader, ArrowSchema};
use polars_core::prelude::{CompatLevel, DataType, PlSmallStr, PolarsResult, Series};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::{compute_error, value_error};

/// One chunk of a Polars column.
pub type Chunk = Box<dyn polars_arrow::array::Array>;

/// Returns the chunks of a Python Polars Series, without copying them.
///
/// Extracting a `PySeries` instead would hash every row of a Categorical or Enum column again.
pub fn read_stream(series: &Bound<'_, PyAny>) -> PyResult<Vec<Chunk>> {
    let capsule = series.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let mut stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?.cast::<ArrowArrayStream>();
    // SAFETY: a capsule of this name holds a stream of the C interface. Nothing else has the capsule, and it outlives
    // the reader.
    let chunks = unsafe {
        ArrowArrayStreamReader::try_new(stream.as_mut())
            .and_then(|mut reader| std::iter::from_fn(|| reader.next()).collect::<PolarsResult<_>>())
    };
    chunks.map_err(value_error)
}

/// Returns a chunk as an arrow-rs array.
///
/// Arrow has no 128-bit integers. They become floats or, with `keeps_wide_integers`, decimals with the same bits.
pub fn to_arrow(chunk: Chunk, keeps_wide_integers: bool) -> PolarsResult<ArrayRef> {
    if chunk.dtype() == &ArrowDataType::Null {
        return Ok(Arc::new(NullArray::new(chunk.len())));
    }
    let chunk = if is_portable(chunk.dtype()) { chunk } else { make_portable(chunk, keeps_wide_integers)? };
    let schema = ffi::export_field_to_c(&Field::new(PlSmallStr::EMPTY, with_standard_types(chunk.dtype()), true));
    let array = ffi::export_array_to_c(chunk);
    // SAFETY: both crates define these structs as the C data interface does, and the schema describes the array.
    let data = unsafe {
        from_ffi(transmute::<ArrowArray, FFI_ArrowArray>(array), &transmute::<ArrowSchema, FFI_ArrowSchema>(schema))
    };
    data.map(make_array).map_err(compute_error)
}

/// Returns an arrow-rs array as a Polars Series.
pub fn to_series(array: &dyn Array) -> PolarsResult<Series> {
    let (array, schema) = to_ffi(&array.to_data()).map_err(compute_error)?;
    // SAFETY: as in `to_arrow`.
    let chunk = unsafe {
        let field = ffi::import_field_from_c(&transmute::<FFI_ArrowSchema, ArrowSchema>(schema))?;
        ffi::import_array_from_c(transmute::<FFI_ArrowArray, ArrowArray>(array), field.dtype)?
    };
    Series::from_arrow(PlSmallStr::EMPTY, chunk)
}

/// Returns an arrow-rs field as the C schema that Polars imports.
pub fn to_schema(field: arrow_schema::Field) -> PolarsResult<ArrowSchema> {
    let schema = FFI_ArrowSchema::try_from(field).map_err(compute_error)?;
    // SAFETY: as in `to_arrow`.
    Ok(unsafe { transmute::<FFI_ArrowSchema, ArrowSchema>(schema) })
}

/// Returns whether arrow-rs can import this type as it is. It cannot import 128-bit integers, which are Polars'
/// extension of Arrow, or Polars' Null arrays, which have an extra buffer.
fn is_portable(dtype: &ArrowDataType) -> bool {
    match dtype {
        ArrowDataType::Null | ArrowDataType::Int128 | ArrowDataType::UInt128 => false,
        ArrowDataType::LargeList(item) | ArrowDataType::FixedSizeList(item, _) => is_portable(&item.dtype),
        ArrowDataType::Struct(fields) => fields.iter().all(|field| is_portable(&field.dtype)),
        _ => true,
    }
}

/// Returns a standard Arrow type with the same memory layout: 128-bit integers become decimals.
fn with_standard_types(dtype: &ArrowDataType) -> ArrowDataType {
    let field = |field: &Field| Field { dtype: with_standard_types(&field.dtype), ..field.clone() };
    match dtype {
        ArrowDataType::Int128 | ArrowDataType::UInt128 => ArrowDataType::Decimal(38, 0),
        ArrowDataType::LargeList(item) => ArrowDataType::LargeList(Box::new(field(item))),
        ArrowDataType::FixedSizeList(item, width) => ArrowDataType::FixedSizeList(Box::new(field(item)), *width),
        ArrowDataType::Struct(fields) => ArrowDataType::Struct(fields.iter().map(field).collect()),
        other => other.clone(),
    }
}

fn make_portable(chunk: Chunk, keeps_wide_integers: bool) -> PolarsResult<Chunk> {
    let series = Series::from_arrow(PlSmallStr::EMPTY, chunk)?;
    let portable = series.cast(&portable_type(series.dtype(), keeps_wide_integers))?;
    Ok(portable.rechunk().to_arrow(0, CompatLevel::newest()))
}

/// Returns the type to cast a column to for arrow-rs. A model compares numbers as Float64, so the cast loses nothing.
fn portable_type(dtype: &DataType, keeps_wide_integers: bool) -> DataType {
    let portable_type = |inner| portable_type(inner, keeps_wide_integers);
    match dtype {
        DataType::Int128 | DataType::UInt128 if keeps_wide_integers => dtype.clone(),
        DataType::Null | DataType::Int128 | DataType::UInt128 => DataType::Float64,
        // A column of only empty lists has no item type, but must still be accepted as a list of tags.
        DataType::List(item) if item.is_null() => DataType::List(Box::new(DataType::Int64)),
        DataType::List(item) => DataType::List(Box::new(portable_type(item))),
        DataType::Array(item, width) => DataType::Array(Box::new(portable_type(item)), *width),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| field.clone().with_dtype(portable_type(&field.dtype))).collect())
        }
        other => other.clone(),
    }
}
