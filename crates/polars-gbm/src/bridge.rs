//! Moves arrays between Polars' Arrow and arrow-rs through the C data interface, which shares their buffers.

use std::mem::transmute;
use std::sync::Arc;

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi, to_ffi};
use arrow_array::{Array, ArrayRef, NullArray, make_array};
use polars_arrow::datatypes::{ArrowDataType, Field};
use polars_arrow::ffi::{self, ArrowArray, ArrowSchema};
use polars_core::prelude::{CompatLevel, DataType, PlSmallStr, PolarsError, PolarsResult, Series};

/// One chunk of a Polars column.
pub type Chunk = Box<dyn polars_arrow::array::Array>;

/// Wraps a message as a Polars error.
pub fn failure(error: impl ToString) -> PolarsError {
    PolarsError::ComputeError(error.to_string().into())
}

/// Gives arrow-rs a view of a chunk. Integers of 128 bits become floats or, if they are kept, decimals with their bits.
pub fn to_arrow(chunk: Chunk, keeps_wide_integers: bool) -> PolarsResult<ArrayRef> {
    if chunk.dtype() == &ArrowDataType::Null {
        return Ok(Arc::new(NullArray::new(chunk.len())));
    }
    let chunk = if is_portable(chunk.dtype()) { chunk } else { make_portable(chunk, keeps_wide_integers)? };
    let schema = ffi::export_field_to_c(&Field::new(PlSmallStr::EMPTY, relabelled(chunk.dtype()), true));
    let array = ffi::export_array_to_c(chunk);
    // SAFETY: both crates define these structs as the C data interface does, and the schema describes the array.
    let data = unsafe {
        from_ffi(transmute::<ArrowArray, FFI_ArrowArray>(array), &transmute::<ArrowSchema, FFI_ArrowSchema>(schema))
    };
    data.map(make_array).map_err(failure)
}

/// Gives Polars a view of a result.
pub fn to_series(array: &dyn Array) -> PolarsResult<Series> {
    let (array, schema) = to_ffi(&array.to_data()).map_err(failure)?;
    // SAFETY: as in `to_arrow`.
    let chunk = unsafe {
        let field = ffi::import_field_from_c(&transmute::<FFI_ArrowSchema, ArrowSchema>(schema))?;
        ffi::import_array_from_c(transmute::<FFI_ArrowArray, ArrowArray>(array), field.dtype)?
    };
    Series::from_arrow(PlSmallStr::EMPTY, chunk)
}

pub fn to_schema(field: arrow_schema::Field) -> PolarsResult<ArrowSchema> {
    let schema = FFI_ArrowSchema::try_from(field).map_err(failure)?;
    // SAFETY: as in `to_arrow`.
    Ok(unsafe { transmute::<FFI_ArrowSchema, ArrowSchema>(schema) })
}

/// 128-bit integers are Polars' own extension of Arrow, and its Null arrays have a buffer that arrow-rs refuses.
fn is_portable(dtype: &ArrowDataType) -> bool {
    match dtype {
        ArrowDataType::Null | ArrowDataType::Int128 | ArrowDataType::UInt128 => false,
        ArrowDataType::LargeList(item) | ArrowDataType::FixedSizeList(item, _) => is_portable(&item.dtype),
        ArrowDataType::Struct(fields) => fields.iter().all(|field| is_portable(&field.dtype)),
        _ => true,
    }
}

/// The same layout, with no type of Polars' own.
fn relabelled(dtype: &ArrowDataType) -> ArrowDataType {
    let field = |field: &Field| Field { dtype: relabelled(&field.dtype), ..field.clone() };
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

/// A model compares numbers as Float64, so it loses nothing by this cast.
fn portable_type(dtype: &DataType, keeps_wide_integers: bool) -> DataType {
    let portable_type = |inner| portable_type(inner, keeps_wide_integers);
    match dtype {
        DataType::Int128 | DataType::UInt128 if keeps_wide_integers => dtype.clone(),
        DataType::Null | DataType::Int128 | DataType::UInt128 => DataType::Float64,
        // Lists that are all empty have no type of their own, and must still pass for tags.
        DataType::List(item) if item.is_null() => DataType::List(Box::new(DataType::Int64)),
        DataType::List(item) => DataType::List(Box::new(portable_type(item))),
        DataType::Array(item, width) => DataType::Array(Box::new(portable_type(item)), *width),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| field.clone().with_dtype(portable_type(&field.dtype))).collect())
        }
        other => other.clone(),
    }
}
