//! Counts the results of functions such as `repeat` against the memory limit, before they are made.
//!
//! DataFusion counts the memory of sorts, joins and aggregates, but a short call could make a value of gigabytes.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::length::length;
use datafusion::arrow::datatypes::{DataType, FieldRef, Float64Type};
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

/// Estimates the bytes of a function's results from its arguments, which all have the same length.
type Estimate = fn(&[ArrayRef]) -> Result<f64>;

const ESTIMATES: &[(&str, Estimate)] = &[
    ("repeat", repeated_text),
    ("lpad", |arguments| Ok(numbers(&arguments[1])?.sum())),
    ("rpad", |arguments| Ok(numbers(&arguments[1])?.sum())),
    ("array_repeat", repeated_items),
    ("array_resize", |arguments| Ok(ITEM_BYTES * numbers(&arguments[1])?.sum::<f64>())),
    ("range", series),
    ("generate_series", series),
];
const ITEM_BYTES: f64 = 8.0;

/// Makes the session's functions use its current memory pool. Call it whenever the limit changes.
pub fn limit_functions(state: &mut SessionState) -> Result<()> {
    for &(name, estimate) in ESTIMATES {
        let registered = state.udf(name)?;
        let inner = registered.inner().downcast_ref::<Limited>().map_or(&registered, |limited| &limited.inner).clone();
        let pool = state.runtime_env().memory_pool.clone();
        state.register_udf(Arc::new(Limited { inner, estimate, pool }.into()))?;
    }
    Ok(())
}

/// Returns each value as a number. NULL becomes 0.
fn signed_numbers(values: &dyn Array) -> Result<Vec<f64>> {
    Ok(cast(values, &DataType::Float64)?.as_primitive::<Float64Type>().iter().map(Option::unwrap_or_default).collect())
}

fn numbers(counts: &dyn Array) -> Result<impl Iterator<Item = f64> + use<>> {
    Ok(signed_numbers(counts)?.into_iter().map(|count| count.max(0.0)))
}

fn repeated_text(arguments: &[ArrayRef]) -> Result<f64> {
    let lengths = length(&cast(&arguments[0], &DataType::Utf8View)?)?;
    Ok(numbers(&lengths)?.zip(numbers(&arguments[1])?).map(|(length, count)| length * count).sum())
}

fn repeated_items(arguments: &[ArrayRef]) -> Result<f64> {
    let item_bytes = arguments[0].to_data().get_slice_memory_size()? / arguments[0].len().max(1);
    Ok(item_bytes as f64 * numbers(&arguments[1])?.sum::<f64>())
}

/// Only a series of whole numbers is estimated.
fn series(arguments: &[ArrayRef]) -> Result<f64> {
    if !arguments.iter().all(|argument| argument.data_type().is_integer()) {
        return Ok(0.0);
    }
    let columns = arguments.iter().map(|argument| signed_numbers(argument)).collect::<Result<Vec<_>>>()?;
    let count = |row: usize| match &columns[..] {
        [stop] => stop[row],
        [start, stop] => stop[row] - start[row],
        [start, stop, step] if step[row] != 0.0 => (stop[row] - start[row]) / step[row],
        _ => 0.0,
    };
    Ok(ITEM_BYTES * (0..columns.first().map_or(0, Vec::len)).map(|row| count(row).max(0.0)).sum::<f64>())
}

/// One of DataFusion's functions, which reserves the memory for its results while it computes them.
#[derive(Debug)]
struct Limited {
    inner: Arc<ScalarUDF>,
    estimate: Estimate,
    pool: Arc<dyn MemoryPool>,
}

impl PartialEq for Limited {
    fn eq(&self, other: &Self) -> bool {
        self.inner == other.inner
    }
}

impl Eq for Limited {}

impl Hash for Limited {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.inner.hash(state);
    }
}

impl ScalarUDFImpl for Limited {
    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let bytes = (self.estimate)(&ColumnarValue::values_to_arrays(&call.args)?)?;
        let reservation = MemoryConsumer::new(format!("the result of {}", self.name())).register(&self.pool);
        // The result is copied at least once on its way out.
        reservation.try_grow(((2.0 * bytes) as usize).min(usize::MAX / 2))?;
        self.inner.invoke_with_args(call)
    }

    fn name(&self) -> &str {
        self.inner.name()
    }

    fn aliases(&self) -> &[String] {
        self.inner.aliases()
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.inner.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.inner.return_type(types)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        self.inner.return_field_from_args(call)
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.inner.documentation()
    }
}
