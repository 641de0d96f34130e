//! Reports the core's notes and warnings as Python warnings.
//!
//! Polars and DataFusion call a function on their own threads, one batch at a time, and never say when the query has
//! ended. So [`QueryWarnings`] collects the messages, and asks Python to deliver them when the main thread next runs
//! Python code. If the main thread is waiting for the query, that happens when the query ends.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, OnceLock};

use arrow_gbm::{Message, Messages, Monitor, ScoredRows};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;

/// A warning points at the innermost line of Python outside these packages. `contextlib` is listed because it runs
/// their decorators.
const LIBRARIES: [&str; 5] = ["polars_gbm", "polars", "datafusion_gbm", "datafusion", "contextlib"];

static CATEGORY: OnceLock<Py<PyType>> = OnceLock::new();
static MESSAGES: LazyLock<Messages> = LazyLock::new(Messages::default);
static IS_DELIVERY_SCHEDULED: AtomicBool = AtomicBool::new(false);

/// Sets the class of the warnings. Each package calls this on import. Until then, no warning is issued.
#[pyfunction]
pub fn set_warning_category(category: Py<PyType>) {
    CATEGORY.get_or_init(|| category);
}

/// Issues each text as a warning at once, attributed to the line that called the package.
#[pyfunction]
pub fn warn(py: Python<'_>, texts: Vec<String>) -> PyResult<()> {
    let Some(category) = CATEGORY.get().filter(|_| !texts.is_empty()) else { return Ok(()) };
    let (mut frame, mut stack_level) = (current_frame(py), 1);
    let is_in_library = |frame: &Bound<'_, PyAny>| package_of(frame).is_some_and(|name| LIBRARIES.contains(&&*name));
    while let Some(library_frame) = frame.filter(is_in_library) {
        (frame, stack_level) = (caller_of(&library_frame), stack_level + 1);
    }
    let warnings = py.import("warnings")?;
    texts.into_iter().try_for_each(|text| warnings.call_method1("warn", (text, category, stack_level)).map(drop))
}

/// Removes the collected messages from `messages`, and issues each as a warning.
pub fn flush_warnings(py: Python<'_>, messages: &Messages) -> PyResult<()> {
    let text = |message| match message {
        Message::Warning(text) | Message::Note { text, models: 1 } => text,
        Message::Note { text, models } => format!("On {models} models: {text}"),
    };
    warn(py, messages.take().into_iter().map(text).collect())
}

/// The monitor for a function that an engine calls during a query. It issues the warnings after the query.
#[derive(Debug)]
pub struct QueryWarnings;

impl Monitor for QueryWarnings {
    fn note(&self, note: &str) {
        collect_message(|messages| messages.note(note));
    }

    fn warning(&self, warning: &str) {
        collect_message(|messages| messages.warning(warning));
    }

    fn scored(&self, rows: &ScoredRows) {
        collect_message(|messages| messages.scored(rows));
    }
}

fn collect_message(add: impl FnOnce(&Messages)) {
    if CATEGORY.get().is_some() {
        add(&MESSAGES);
        schedule_delivery();
    }
}

fn schedule_delivery() {
    if IS_DELIVERY_SCHEDULED.swap(true, Ordering::SeqCst) {
        return;
    }
    // SAFETY: Python allows both calls from any thread without the GIL. The second call needs a live interpreter,
    // which the first call checks.
    let is_scheduled = unsafe {
        pyo3::ffi::Py_IsInitialized() != 0 && pyo3::ffi::Py_AddPendingCall(Some(deliver), std::ptr::null_mut()) == 0
    };
    if !is_scheduled {
        IS_DELIVERY_SCHEDULED.store(false, Ordering::SeqCst);
    }
}

/// Issues the collected warnings. Python calls this on its main thread.
///
/// Returns -1 if a warnings filter has turned a warning into an exception, which Python then raises.
extern "C" fn deliver(_: *mut c_void) -> c_int {
    IS_DELIVERY_SCHEDULED.store(false, Ordering::SeqCst);
    let status = Python::try_attach(|py| {
        if is_datafusion_waiting(py) {
            schedule_delivery();
        } else if let Err(error) = flush_warnings(py, &MESSAGES) {
            error.restore(py);
            return -1;
        }
        0
    });
    status.unwrap_or(0)
}

/// Returns whether DataFusion is still waiting for a query.
///
/// While it waits, DataFusion runs an empty script every second so that Python notices Ctrl-C. That script also runs
/// the pending calls, before the query has ended.
fn is_datafusion_waiting(py: Python<'_>) -> bool {
    let is_script = |frame: &Bound<'_, PyAny>| {
        frame.getattr(intern!(py, "f_code"))?.getattr(intern!(py, "co_filename"))?.eq(intern!(py, "<string>"))
    };
    let script = current_frame(py).filter(|frame| is_script(frame).unwrap_or(false));
    script.and_then(|script| package_of(&caller_of(&script)?)).is_some_and(|name| name == "datafusion")
}

fn current_frame(py: Python<'_>) -> Option<Bound<'_, PyAny>> {
    static GET_FRAME: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    GET_FRAME.import(py, "sys", "_getframe").and_then(|get_frame| get_frame.call0()).ok()
}

fn caller_of<'py>(frame: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
    frame.getattr("f_back").ok().filter(|caller| !caller.is_none())
}

/// Returns the name of the top-level package whose code a frame is running.
fn package_of(frame: &Bound<'_, PyAny>) -> Option<String> {
    let module: String = frame.getattr("f_globals").ok()?.get_item("__name__").ok()?.extract().ok()?;
    module.split('.').next().map(String::from)
}
