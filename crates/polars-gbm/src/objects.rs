//! Between Python's objects and the core's values: a mapping as a row, and one cell of a result.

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

use crate::module::refusal;

/// Mappings are followed this deep, which bounds the stack if one holds itself.
const MOST_DEPTH: usize = 64;

/// Reads the commonest types itself. `plain` turns any other into one of those, or into a kind of time with its nanoseconds.
pub struct Reader<'a, 'py> {
    plain: &'a Bound<'py, PyAny>,
}

impl<'a, 'py> Reader<'a, 'py> {
    pub fn new(plain: &'a Bound<'py, PyAny>) -> Self {
        Self { plain }
    }

    pub fn read_row(&self, row: &Bound<'py, PyAny>, records: &mut Records) -> PyResult<()> {
        if !self.read_fields(row, "", 0, records)? {
            return Err(PyTypeError::new_err(format!("a row must be a mapping, not {}", row.get_type().name()?)));
        }
        if records.begin_respelling() {
            self.read_fields(row, "", 0, records)?;
        }
        records.end_row().map_err(refusal)
    }

    /// False if it is not a mapping.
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

    #[inline]
    fn read_field(&self, name: &str, value: &Bound<'py, PyAny>, depth: usize, records: &mut Records) -> PyResult<()> {
        let name = records.model_spelling(name);
        if let Some(slot) = records.slot(name) {
            if depth == 0 && value.cast_exact::<PyFloat>().is_ok_and(|number| records.put_number(slot, number.value()))
            {
                return Ok(());
            }
            return records.put(name, slot, self.value(name, value, false)?, depth > 0).map_err(refusal);
        }
        if depth < MOST_DEPTH
            && records.has_fields(name)
            && !self.read_fields(value, name, depth + 1, records)?
            && self.value(name, value, false).is_ok_and(|value| value == Value::NULL)
        {
            records.put_null_struct(name);
        }
        Ok(())
    }

    #[inline]
    fn value(&self, name: &str, object: &Bound<'py, PyAny>, is_item: bool) -> PyResult<Value> {
        if let Some(value) = self.common(name, object, is_item)? {
            return Ok(value);
        }
        let plain = self.plain.call1((object,))?;
        if let Ok(time) = plain.cast::<PyTuple>() {
            let (kind, nanoseconds): (u8, i128) = time.extract()?;
            return Ok([Value::timestamp, Value::time, Value::duration][usize::from(kind)](nanoseconds));
        }
        self.common(name, &plain, is_item)?.ok_or_else(|| match object.get_type().name() {
            Ok(kind) => PyTypeError::new_err(format!(
                "feature '{name}' holds a value of type {kind}, which cannot be used. \
                 Give a number, a boolean, text, a date or time, None, or a list of tags or numbers."
            )),
            Err(error) => error,
        })
    }

    #[inline]
    fn common(&self, name: &str, object: &Bound<'py, PyAny>, is_item: bool) -> PyResult<Option<Value>> {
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
            integer.map_err(|_| refusal(format!("feature '{name}' holds an integer that is too large for a float")))?
        } else if let Ok(number) = object.cast::<PyFloat>() {
            number.value().into()
        } else if let (Ok(items), false) = (object.cast::<PyList>(), is_item) {
            items.iter().map(|item| self.value(name, &item, true)).collect::<PyResult<Vec<_>>>()?.into()
        } else {
            return Ok(None);
        }))
    }
}

/// PyO3's own iterator panics if a dict changes size meanwhile, as another thread may make it do while `plain` runs.
fn entries<'py>(dict: &Bound<'py, PyDict>) -> impl Iterator<Item = (Bound<'py, PyAny>, Bound<'py, PyAny>)> {
    let (mut place, mut key, mut value) = (0, null_mut(), null_mut());
    // SAFETY: the GIL is held. `PyDict_Next` checks the place against the dict as it is now, and what it lends is owned
    // before any other code runs.
    std::iter::from_fn(move || unsafe {
        let has_more = pyo3::ffi::PyDict_Next(dict.as_ptr(), &mut place, &mut key, &mut value) != 0;
        has_more.then(|| (Bound::from_borrowed_ptr(dict.py(), key), Bound::from_borrowed_ptr(dict.py(), value)))
    })
}

/// One cell of a scoring function's result, as `Series.to_list` would give it.
pub fn to_object<'py>(py: Python<'py>, array: &dyn Array, place: usize) -> PyResult<Bound<'py, PyAny>> {
    match array.data_type() {
        _ if array.is_null(place) => Ok(py.None().into_bound(py)),
        DataType::Float64 => array.as_primitive::<Float64Type>().value(place).into_bound_py_any(py),
        DataType::Int64 => array.as_primitive::<Int64Type>().value(place).into_bound_py_any(py),
        DataType::Boolean => array.as_boolean().value(place).into_bound_py_any(py),
        DataType::Utf8View => array.as_string_view().value(place).into_bound_py_any(py),
        DataType::Struct(fields) => {
            let record = PyDict::new(py);
            for (field, values) in fields.iter().zip(array.as_struct().columns()) {
                record.set_item(field.name(), to_object(py, values, place)?)?;
            }
            Ok(record.into_any())
        }
        _ => {
            let items = array.as_list::<i64>().value(place);
            let items = (0..items.len()).map(|place| to_object(py, &items, place));
            items.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
    }
}
