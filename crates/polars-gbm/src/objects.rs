//! Reads a Python mapping as one row for the core, and converts one value of a result to a Python object.

use std::ptr::null_mut;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_gbm::Value;
use arrow_gbm::query::direct::Records;
use arrow_schema::DataType;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyMapping, PyString, PyTuple};

use crate::errors::value_error;

/// The maximum nesting of mappings, which bounds the recursion if a mapping contains itself.
const MAX_DEPTH: usize = 64;

/// Reads Python values. It reads the most common types directly, and calls back into Python for the others.
pub struct Reader<'a, 'py> {
    /// `polars_gbm._row_values.simplify_value`, which returns a common type, or `(tag, nanoseconds)` for a time.
    simplify: &'a Bound<'py, PyAny>,
}

impl<'a, 'py> Reader<'a, 'py> {
    pub fn new(simplify: &'a Bound<'py, PyAny>) -> Self {
        Self { simplify }
    }

    /// Appends a mapping to `records` as one row.
    pub fn read_row(&self, row: &Bound<'py, PyAny>, records: &mut Records) -> PyResult<()> {
        if !self.read_fields(row, "", 0, records)? {
            return Err(PyTypeError::new_err(format!("a row must be a mapping, not {}", row.get_type().name()?)));
        }
        // If a feature is still missing, read the row again and match its keys ignoring case and outer spaces.
        if records.begin_respelling() {
            self.read_fields(row, "", 0, records)?;
        }
        records.end_row().map_err(value_error)
    }

    /// Reads each entry of a mapping, under the dotted name `parent.key` if the mapping is nested.
    /// Returns false if `fields` is not a mapping.
    fn read_fields(
        &self,
        fields: &Bound<'py, PyAny>,
        parent: &str,
        depth: usize,
        records: &mut Records,
    ) -> PyResult<bool> {
        let mut read = |key: &Bound<'py, PyAny>, value: &Bound<'py, PyAny>| match key.cast::<PyString>() {
            Ok(key) if depth == 0 => self.read_field(key.to_str()?, value, depth, records),
            Ok(key) => self.read_field(&format!("{parent}.{}", key.to_str()?), value, depth, records),
            Err(_) => Ok(()),
        };
        if let Ok(fields) = fields.cast_exact::<PyDict>() {
            entries(fields).try_for_each(|(key, value)| read(&key, &value))?;
        } else if let Ok(fields) = fields.cast::<PyMapping>() {
            fields.items()?.iter().try_for_each(|item| read(&item.get_item(0)?, &item.get_item(1)?))?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Stores one entry if the model has a feature of that name, or descends into it if the model has fields under it.
    #[inline]
    fn read_field(&self, name: &str, value: &Bound<'py, PyAny>, depth: usize, records: &mut Records) -> PyResult<()> {
        let name = records.model_spelling(name);
        if let Some(slot) = records.slot(name) {
            if depth == 0 && value.cast_exact::<PyFloat>().is_ok_and(|number| records.put_number(slot, number.value()))
            {
                return Ok(());
            }
            let is_map =
                records.is_map(slot) && (value.is_instance_of::<PyList>() || value.cast::<PyMapping>().is_ok());
            let value = if is_map { read_map(name, value)? } else { self.value(name, value, false)? };
            return records.put(name, slot, value, depth > 0).map_err(value_error);
        }
        if depth < MAX_DEPTH
            && records.has_fields(name)
            && !self.read_fields(value, name, depth + 1, records)?
            && self.value(name, value, false).is_ok_and(|value| value == Value::NULL)
        {
            records.put_null_struct(name);
        }
        Ok(())
    }

    /// Converts any supported object. `is_item` says that the object is in a list, where it cannot be another list.
    #[inline]
    fn value(&self, name: &str, object: &Bound<'py, PyAny>, is_item: bool) -> PyResult<Value> {
        if let Some(value) = self.read_common_type(name, object, is_item)? {
            return Ok(value);
        }
        let simplified = self.simplify.call1((object,))?;
        if let Ok(time) = simplified.cast::<PyTuple>() {
            // The tags are in the order that `_row_values.py` defines.
            let (tag, nanoseconds): (u8, i128) = time.extract()?;
            return Ok([Value::timestamp, Value::time, Value::duration][usize::from(tag)](nanoseconds));
        }
        self.read_common_type(name, &simplified, is_item)?.ok_or_else(|| match object.get_type().name() {
            Ok(kind) => PyTypeError::new_err(format!(
                "feature '{name}' holds a value of type {kind}, which cannot be used. \
                 Give a number, a boolean, text, a date or time, None, or a list of tags or numbers."
            )),
            Err(error) => error,
        })
    }

    /// Converts a number, text, `None`, a boolean or a list. Returns `None` for any other type.
    #[inline]
    fn read_common_type(&self, name: &str, object: &Bound<'py, PyAny>, is_item: bool) -> PyResult<Option<Value>> {
        Ok(Some(if let Ok(number) = object.cast_exact::<PyFloat>() {
            number.value().into()
        } else if let Ok(text) = object.cast::<PyString>() {
            text.to_str()?.into()
        } else if object.is_none() {
            Value::NULL
        } else if let Ok(flag) = object.cast_exact::<PyBool>() {
            flag.is_true().into()
        } else if object.is_instance_of::<PyInt>() {
            let integer =
                object.extract::<i64>().map(Value::from).or_else(|_| object.extract::<u64>().map(Value::from));
            let integer = integer.or_else(|_| object.extract::<f64>().map(Value::from));
            integer
                .map_err(|_| value_error(format!("feature '{name}' holds an integer that is too large for a float")))?
        } else if let Ok(number) = object.cast::<PyFloat>() {
            number.value().into()
        } else if let (Ok(items), false) = (object.cast::<PyList>(), is_item) {
            items.iter().map(|item| self.value(name, &item, true)).collect::<PyResult<Vec<_>>>()?.into()
        } else {
            return Ok(None);
        }))
    }
}

/// Reads the value of a feature that holds maps: a mapping, or a list of pairs or of `{key, value}` mappings.
fn read_map<'py>(name: &str, map: &Bound<'py, PyAny>) -> PyResult<Value> {
    let read = |entry: PyResult<Bound<'py, PyAny>>| {
        let entry = entry?;
        let (key, value): (Bound<'py, PyAny>, Option<f64>) = match entry.cast::<PyDict>() {
            Ok(fields) => (fields.as_any().get_item("key")?, fields.as_any().get_item("value")?.extract()?),
            Err(_) => entry.extract()?,
        };
        Ok((key.str()?.to_string(), value.unwrap_or(f64::NAN)))
    };
    let entries = map.cast::<PyMapping>().map_or_else(|_| Ok(map.clone()), |map| map.items().map(Bound::into_any))?;
    let entries = entries.try_iter()?.map(read).collect::<PyResult<Vec<_>>>();
    let unusable = |_| PyTypeError::new_err(format!("feature '{name}' holds maps, which need a number for each key."));
    entries.map(Value::map).map_err(unusable)
}

/// Iterates over a dict. PyO3's iterator would panic if another thread resized the dict while `simplify` runs.
fn entries<'py>(dict: &Bound<'py, PyDict>) -> impl Iterator<Item = (Bound<'py, PyAny>, Bound<'py, PyAny>)> {
    let (mut position, mut key, mut value) = (0, null_mut(), null_mut());
    // SAFETY: the GIL is held. `PyDict_Next` checks the position against the dict's current state, and the references
    // that it lends become owned before any other code runs.
    std::iter::from_fn(move || unsafe {
        let has_more = pyo3::ffi::PyDict_Next(dict.as_ptr(), &mut position, &mut key, &mut value) != 0;
        has_more.then(|| (Bound::from_borrowed_ptr(dict.py(), key), Bound::from_borrowed_ptr(dict.py(), value)))
    })
}

/// Returns one value of a scoring function's result, as `Series.to_list` would return it.
pub fn to_object<'py>(py: Python<'py>, array: &dyn Array, index: usize) -> PyResult<Bound<'py, PyAny>> {
    match array.data_type() {
        _ if array.is_null(index) => Ok(py.None().into_bound(py)),
        DataType::Float64 => array.as_primitive::<Float64Type>().value(index).into_bound_py_any(py),
        DataType::Int64 => array.as_primitive::<Int64Type>().value(index).into_bound_py_any(py),
        DataType::Boolean => array.as_boolean().value(index).into_bound_py_any(py),
        DataType::Utf8View => array.as_string_view().value(index).into_bound_py_any(py),
        DataType::Struct(fields) => {
            let record = PyDict::new(py);
            for (field, values) in fields.iter().zip(array.as_struct().columns()) {
                record.set_item(field.name(), to_object(py, values, index)?)?;
            }
            Ok(record.into_any())
        }
        _ => {
            let items = array.as_list::<i64>().value(index);
            let items = (0..items.len()).map(|index| to_object(py, &items, index));
            items.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
    }
}
