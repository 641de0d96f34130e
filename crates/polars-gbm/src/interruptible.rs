//! Runs long work on another thread, so that the Python thread can show progress and notice Ctrl-C.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use arrow_gbm::{Monitor, Progress};
use pyo3::prelude::*;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long to wait for cancelled work. One pass over a huge table can take longer, and then finishes unattended.
const CANCEL_TIMEOUT: Duration = Duration::from_millis(500);

/// The arguments of the Python callback: round, rounds, training loss, validation loss, and whether it is refitting.
type Report = (usize, Option<usize>, f64, Option<f64>, bool);

/// The state that the worker thread and the Python thread share.
#[derive(Default)]
struct SharedProgress {
    /// The newest progress that Python has not shown yet.
    latest: Mutex<Option<Report>>,
    cancelled: AtomicBool,
}

impl SharedProgress {
    fn replace(&self, report: Option<Report>) -> Option<Report> {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::replace(&mut latest, report)
    }

    /// Runs Python's signal handlers, and passes any new progress to the callback.
    fn poll(&self, py: Python<'_>, on_progress: &Py<PyAny>) -> PyResult<()> {
        py.check_signals()?;
        if let Some(report) = self.replace(None) {
            on_progress.call1(py, report)?;
        }
        Ok(())
    }
}

impl Monitor for SharedProgress {
    fn progress(&self, progress: &Progress) {
        self.replace(Some((
            progress.round,
            progress.rounds,
            progress.train_loss,
            progress.validation_loss,
            progress.refitting,
        )));
    }

    fn cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }
}

/// Runs `work` without the GIL, and returns its result. An exception from a signal handler or from `on_progress`
/// cancels the work, and is returned instead.
pub fn run<T: Send + 'static>(
    py: Python<'_>,
    on_progress: &Py<PyAny>,
    work: impl FnOnce(&dyn Monitor) -> T + Send + 'static,
) -> PyResult<T> {
    let shared = Arc::new(SharedProgress::default());
    // Nothing is sent: the channel closes when the worker ends, whether it returns or panics.
    let (running, ended) = channel::<()>();
    let monitor = Arc::clone(&shared);
    let worker = thread::Builder::new().spawn(move || {
        let _running = running;
        work(&*monitor)
    })?;
    py.detach(move || {
        while ended.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            if let Err(exception) = Python::attach(|py| shared.poll(py, on_progress)) {
                shared.cancelled.store(true, Ordering::Relaxed);
                let _ = ended.recv_timeout(CANCEL_TIMEOUT);
                return Err(exception);
            }
        }
        Ok(worker.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}
