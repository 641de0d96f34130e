//! The symbols through which Polars plans and runs every function of the core.
//!
//! They replace pyo3-polars' `#[polars_expr]`. That macro turns each input into a `Series`, which hashes every row of a
//! Categorical or Enum column again, and it makes the build compile Polars' query planner twice. Here the chunks stay
//! the Arrow arrays that Polars sent.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{ptr, slice};

use arrow_schema::Field;
use gbm_python_warnings::QueryWarnings;
use polars_arrow::ffi::{ArrowArray, ArrowSchema, export_field_to_c, import_array_from_c, import_field_from_c};
use polars_core::prelude::{CompatLevel, PolarsResult};
use polars_ffi::version_0::{CallerContext, SeriesExport, export_series};
use serde::Deserialize;

use crate::bridge::{self, Chunk};
use crate::call::Call;
use crate::errors::compute_error;

/// The leading fields of [`SeriesExport`], which are private there but fixed by version 0 of the plugin interface.
#[repr(C)]
struct ExportedChunks {
    field: *const ArrowSchema,
    arrays: *const *mut ArrowArray,
    len: usize,
}

/// Takes the chunks out of a column that Polars sent.
fn take_chunks(series: SeriesExport) -> PolarsResult<Vec<Chunk>> {
    // SAFETY: `SeriesExport` is `repr(C)` and starts with these fields, which live until it is dropped. Dropping it
    // does not release the arrays: the receiver owns them, so each is read exactly once.
    unsafe {
        let exported = &*ptr::from_ref(&series).cast::<ExportedChunks>();
        let arrays = slice::from_raw_parts(exported.arrays, exported.len);
        let arrays: Vec<ArrowArray> = arrays.iter().map(|array| array.read()).collect();
        let field = import_field_from_c(&*exported.field)?;
        arrays.into_iter().map(|array| import_array_from_c(array, field.dtype.clone())).collect()
    }
}

/// Parses the call from the plugin's pickled keyword arguments, which are `{"call": JSON}`.
fn read_call(pickled: &[u8]) -> PolarsResult<Call> {
    #[derive(Deserialize)]
    struct Kwargs {
        call: String,
    }
    Call::parse(&serde_pickle::from_slice::<Kwargs>(pickled, Default::default()).map_err(compute_error)?.call)
}

thread_local! {
    /// The error message of this thread's last failed call.
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Runs `work`, and stores the message of an error or a panic. Polars fetches it when a call writes no result.
fn report_failure(work: impl FnOnce() -> PolarsResult<()>) {
    let message = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(())) => return,
        Ok(Err(error)) => error.to_string(),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            format!("a gbm function panicked: {}", text.unwrap_or("no message"))
        }
    };
    // A message may quote a value with a NUL in it.
    LAST_ERROR.set(CString::new(message.replace('\0', "\\0")).unwrap_or_default());
}

/// Returns the last error message, which stays valid until this thread's next call.
#[unsafe(no_mangle)]
extern "C" fn _polars_plugin_get_last_error_message() -> *const c_char {
    LAST_ERROR.with_borrow(|message| message.as_ptr())
}

/// Returns the version of the interface that these symbols follow, 0.1. The major number is in the high 16 bits.
#[unsafe(no_mangle)]
extern "C" fn _polars_plugin_get_version() -> u32 {
    1
}

/// Runs a function on a batch of rows, or on one group.
///
/// # Safety
/// The arguments must follow version 0.1 of Polars' plugin interface.
#[unsafe(no_mangle)]
unsafe extern "C" fn _polars_plugin_gbm(
    inputs: *mut SeriesExport,
    n_inputs: usize,
    kwargs: *const u8,
    kwargs_len: usize,
    result: *mut SeriesExport,
    _context: *mut CallerContext,
) {
    report_failure(|| {
        // SAFETY: Polars hands over `n_inputs` columns and forgets them.
        let inputs: Vec<_> = (0..n_inputs).map(|i| take_chunks(unsafe { inputs.add(i).read() })).collect();
        // SAFETY: the bytes outlive this call.
        let call = read_call(unsafe { slice::from_raw_parts(kwargs, kwargs_len) })?;
        let inputs: Vec<_> = inputs.into_iter().collect::<PolarsResult<_>>()?;
        let result_type = match inputs.iter().flatten().next() {
            Some(chunk) => call.input_dependent_type(chunk.dtype())?,
            None => None,
        };
        let mut values = bridge::to_series(&call.run(inputs, &QueryWarnings)?)?;
        if let Some(result_type) = result_type {
            values = values.strict_cast(&result_type)?;
        }
        let series = export_series(&values);
        // SAFETY: `result` points to an empty export, which needs no drop.
        unsafe { result.write(series) };
        Ok(())
    });
}

/// Writes the type of a function's result, which Polars needs to plan a query.
///
/// # Safety
/// The arguments must follow version 0.1 of Polars' plugin interface.
#[unsafe(no_mangle)]
unsafe extern "C" fn _polars_plugin_field_gbm(
    inputs: *const ArrowSchema,
    _n_inputs: usize,
    result: *mut ArrowSchema,
    kwargs: *const u8,
    kwargs_len: usize,
) {
    report_failure(|| {
        crate::fork::check()?;
        // SAFETY: the bytes outlive this call.
        let call = read_call(unsafe { slice::from_raw_parts(kwargs, kwargs_len) })?;
        let function = call.function()?;
        let result_type = if function.input_typed_fields().is_empty() {
            None
        } else {
            // SAFETY: every call has an input, whose schema outlives the call.
            let first_input = unsafe { import_field_from_c(&*inputs) }?;
            call.input_dependent_type(&first_input.dtype)?
        };
        let schema = match result_type {
            Some(dtype) => export_field_to_c(&dtype.to_arrow_field(function.name().into(), CompatLevel::newest())),
            None => bridge::to_schema(Field::new(function.name(), function.result_type(), true))?,
        };
        // SAFETY: `result` points to an empty schema, which needs no drop.
        unsafe { result.write(schema) };
        Ok(())
    });
}
