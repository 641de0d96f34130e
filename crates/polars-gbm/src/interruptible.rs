//! Runs long work on another thread, so that Python's own can show progress and notice Ctrl-C.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use arrow_gbm::{Monitor, Progress};
use pyo3::prelude::*;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long cancelled work is awaited. One pass over a huge table can take longer, and then ends unwatched.
const GRACE: Duration = Duration::from_millis(500);

/// The arguments of the Python callback: round, rounds, training loss, validation loss, and whether it is refitting.
type Report = (usize, Option<usize>, f64, Option<f64>, bool);

#[derive(Default)]
struct Watch {
    latest: Mutex<Option<Report>>,
    cancelled: AtomicBool,
}

impl Watch {
    fn replace(&self, report: Option<Report>) -> Option<Report> {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::replace(&mut latest, report)
    }

    fn poll(&self, py: Python<'_>, on_progress: &Py<PyAny>) -> PyResult<()> {
        py.check_signals()?;
        if let Some(report) = self.replace(None) {
            on_progress.call1(py, report)?;
        }
        Ok(())
    }
}

impl Monitor for Watch {
    fn progress(&self, at: &Progress) {
        self.replace(Some((at.round, at.rounds, at.train_loss, at.validation_loss, at.refitting)));
    }

    fn cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }
}

/// Runs `work` without the GIL. An exception from a signal handler or `on_progress` cancels it and is passed on.
pub fn run<T: Send + 'static>(
    py: Python<'_>,
    on_progress: &Py<PyAny>,
    work: impl FnOnce(&dyn Monitor) -> T + Send + 'static,
) -> PyResult<T> {
    let watch = Arc::new(Watch::default());
    // Nothing is sent: the channel closes when the worker ends, whether it returns or panics.
    let (running, ended) = channel::<()>();
    let monitor = Arc::clone(&watch);
    let worker = thread::Builder::new().spawn(move || {
        let _running = running;
        work(&*monitor)
    })?;
    py.detach(move || {
        while ended.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            if let Err(exception) = Python::attach(|py| watch.poll(py, on_progress)) {
                watch.cancelled.store(true, Ordering::Relaxed);
                let _ = ended.recv_timeout(GRACE);
                return Err(exception);
            }
        }
        Ok(worker.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}
