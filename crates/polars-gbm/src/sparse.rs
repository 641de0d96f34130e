//! Presents the rows of a SciPy CSR matrix as a column of maps, without copying its values.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, LargeListArray, StructArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::Field;
use pyo3::prelude::*;
use pyo3_polars::PySeries;

use crate::bridge;
use crate::errors::value_error;

/// Returns a Series of lists of `{key, value}`. The arguments are Series of the matrix's three arrays.
#[pyfunction]
pub fn sparse_rows(
    indptr: &Bound<'_, PyAny>,
    indices: &Bound<'_, PyAny>,
    data: &Bound<'_, PyAny>,
) -> PyResult<PySeries> {
    let read = |series| -> PyResult<ArrayRef> {
        let chunk = bridge::read_stream(series)?.pop().ok_or_else(|| value_error("a Series has no chunk"))?;
        bridge::to_arrow(chunk, false).map_err(value_error)
    };
    let entries = StructArray::try_from(vec![("key", read(indices)?), ("value", read(data)?)]).map_err(value_error)?;
    let indptr = read(indptr)?;
    let offsets = indptr.as_primitive_opt::<Int64Type>().map(|offsets| offsets.values().clone());
    let offsets = offsets.filter(|offsets| offsets.first() == Some(&0) && offsets.is_sorted());
    let offsets = OffsetBuffer::new(offsets.ok_or_else(|| value_error("the sparse matrix has an invalid indptr"))?);
    let item = Field::new_list_field(arrow_array::Array::data_type(&entries).clone(), true);
    let rows = LargeListArray::try_new(item.into(), offsets, Arc::new(entries), None).map_err(value_error)?;
    bridge::to_series(&rows).map(PySeries).map_err(value_error)
}
