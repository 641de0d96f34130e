//! Measures serial time, during which at most one thread has work, for `make bench-kernels`. Other builds measure
//! nothing.
//!
//! A thread counts as busy while it runs one of the [tasks](super::tasks), or the code between two parallel loops.
//! Waiting for another thread to wake or to finish counts as serial time. So does parallel work that bypasses `tasks`.

/// Runs a task, and counts its thread as busy meanwhile.
#[inline(always)]
pub(super) fn working<R>(task: impl FnOnce() -> R) -> R {
    with_busy_threads_changed(1, task)
}

/// Runs a parallel loop, and counts the thread that waits for the loop as idle meanwhile.
#[inline(always)]
pub(super) fn waiting<R>(tasks: impl FnOnce() -> R) -> R {
    with_busy_threads_changed(-1, tasks)
}

#[inline(always)]
fn with_busy_threads_changed<R>(_change: isize, work: impl FnOnce() -> R) -> R {
    #[cfg(feature = "kernel-benchmarks")]
    clock::tick(|clock| clock.busy_threads += _change);
    let result = work();
    #[cfg(feature = "kernel-benchmarks")]
    clock::tick(|clock| clock.busy_threads -= _change);
    result
}

#[cfg(feature = "kernel-benchmarks")]
pub mod clock {
    use std::collections::BTreeMap;
    use std::sync::Mutex;
    use std::time::Instant;

    /// Maps the name of each phase to `[total seconds, serial seconds]`.
    pub(crate) type Seconds = BTreeMap<&'static str, [f64; 2]>;

    pub(super) struct Clock {
        pub busy_threads: isize,
        phase: &'static str,
        last_tick: Instant,
        seconds: Seconds,
    }

    static CLOCK: Mutex<Option<Clock>> = Mutex::new(None);

    /// Adds the time since the last tick to the current phase, and then applies `change` to the clock.
    pub(super) fn tick(change: impl FnOnce(&mut Clock)) {
        let Some(clock) = &mut *crate::threads::lock(&CLOCK) else { return };
        let now = Instant::now();
        let elapsed = (now - std::mem::replace(&mut clock.last_tick, now)).as_secs_f64();
        let [total, serial] = clock.seconds.entry(clock.phase).or_default();
        *total += elapsed;
        *serial += if clock.busy_threads < 2 { elapsed } else { 0.0 };
        change(clock);
    }

    /// Makes `phase` the current phase.
    pub fn enter(phase: &'static str) {
        tick(|clock| clock.phase = phase);
    }

    /// Runs `work`, starting in `phase`. Returns its result and the time spent in each phase.
    pub fn measure<R>(phase: &'static str, work: impl FnOnce() -> R) -> (R, Seconds) {
        *crate::threads::lock(&CLOCK) =
            Some(Clock { busy_threads: 1, phase, last_tick: Instant::now(), seconds: Seconds::new() });
        let result = work();
        enter(phase);
        (result, crate::threads::lock(&CLOCK).take().map(|clock| clock.seconds).unwrap_or_default())
    }
}
