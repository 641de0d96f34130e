//! Gives the core's notes and warnings to the user of a Python package, as Python warnings.
//!
//! Polars and DataFusion call a function on their own threads, a batch at a time, and do not tell it when the query has
//! ended. So [`QueryWarnings`] gathers the messages, and asks Python to deliver them when its main thread next runs
//! Python code. For a query that the main thread waits for, that is the moment at which it ends.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, OnceLock};

use arrow_gbm::{Message, Messages, Monitor, ScoredRows};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;

/// A warning points at the first line of Python that is outside these packages. `contextlib` runs their decorators.
const LIBRARIES: [&str; 5] = ["polars_gbm", "polars", "datafusion_gbm", "datafusion", "contextlib"];

static CATEGORY: OnceLock<Py<PyType>> = OnceLock::new();
static MESSAGES: LazyLock<Messages> = LazyLock::new(Messages::default);
static IS_DELIVERY_DUE: AtomicBool = AtomicBool::new(false);

/// Sets the class of the warnings. A package calls this when it is imported, and no warning is given before then.
#[pyfunction]
pub fn set_warning_category(category: Py<PyType>) {
    CATEGORY.get_or_init(|| category);
}

/// Gives each text as a warning now, from the line that called the package.
#[pyfunction]
pub fn warn(py: Python<'_>, texts: Vec<String>) -> PyResult<()> {
    let Some(category) = CATEGORY.get().filter(|_| !texts.is_empty()) else { return Ok(()) };
    let (mut frame, mut stack_level) = (current_frame(py), 1);
    while let Some(inner) = frame.filter(|frame| package_of(frame).is_some_and(|name| LIBRARIES.contains(&&*name))) {
        (frame, stack_level) = (caller_of(&inner), stack_level + 1);
    }
    let warnings = py.import("warnings")?;
    texts.into_iter().try_for_each(|text| warnings.call_method1("warn", (text, category, stack_level)).map(drop))
}

/// Gives the messages of a call that has just ended as warnings.
pub fn warn_of(py: Python<'_>, messages: &Messages) -> PyResult<()> {
    let text = |message| match message {
        Message::Warning(text) | Message::Note { text, models: 1 } => text,
        Message::Note { text, models } => format!("On {models} models: {text}"),
    };
    warn(py, messages.take().into_iter().map(text).collect())
}

/// The monitor for a function that an engine calls within a query.
#[derive(Debug)]
pub struct QueryWarnings;

impl Monitor for QueryWarnings {
    fn note(&self, note: &str) {
        gather(|messages| messages.note(note));
    }

    fn warning(&self, warning: &str) {
        gather(|messages| messages.warning(warning));
    }

    fn scored(&self, rows: &ScoredRows) {
        gather(|messages| messages.scored(rows));
    }
}

fn gather(add: impl FnOnce(&Messages)) {
    if CATEGORY.get().is_some() {
        add(&MESSAGES);
        schedule_delivery();
    }
}

fn schedule_delivery() {
    if IS_DELIVERY_DUE.swap(true, Ordering::SeqCst) {
        return;
    }
    // SAFETY: Python allows both calls from any thread without the GIL. The second needs a live interpreter.
    let is_scheduled = unsafe {
        pyo3::ffi::Py_IsInitialized() != 0 && pyo3::ffi::Py_AddPendingCall(Some(deliver), std::ptr::null_mut()) == 0
    };
    if !is_scheduled {
        IS_DELIVERY_DUE.store(false, Ordering::SeqCst);
    }
}

/// Python calls this on its main thread. It fails if a filter has made a warning an error, which Python then raises.
extern "C" fn deliver(_: *mut c_void) -> c_int {
    IS_DELIVERY_DUE.store(false, Ordering::SeqCst);
    let status = Python::try_attach(|py| {
        if is_datafusion_waiting(py) {
            schedule_delivery();
        } else if let Err(error) = warn_of(py, &MESSAGES) {
            error.restore(py);
            return -1;
        }
        0
    });
    status.unwrap_or(0)
}

/// While it waits for a query, DataFusion runs an empty script every second so that Python notices Ctrl-C.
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

/// The top-level package whose code a frame runs.
fn package_of(frame: &Bound<'_, PyAny>) -> Option<String> {
    let module: String = frame.getattr("f_globals").ok()?.get_item("__name__").ok()?.extract().ok()?;
    module.split('.').next().map(String::from)
}
