//! Measures the time in which at most one thread has work, for `make bench-kernels`. Other builds measure nothing.
//!
//! A thread has work while it is inside one of the [tasks](super::tasks), or between two sets of them. The wait for
//! another thread to wake or to finish counts as serial, and so does parallel work that does not go through the tasks.

/// Runs a task.
#[inline(always)]
pub(super) fn working<R>(task: impl FnOnce() -> R) -> R {
    shifted(1, task)
}

/// Waits for some tasks.
#[inline(always)]
pub(super) fn waiting<R>(tasks: impl FnOnce() -> R) -> R {
    shifted(-1, tasks)
}

#[inline(always)]
fn shifted<R>(_threads: isize, work: impl FnOnce() -> R) -> R {
    #[cfg(feature = "kernel-benchmarks")]
    clock::tick(|clock| clock.busy += _threads);
    let result = work();
    #[cfg(feature = "kernel-benchmarks")]
    clock::tick(|clock| clock.busy -= _threads);
    result
}

#[cfg(feature = "kernel-benchmarks")]
pub mod clock {
    use std::collections::BTreeMap;
    use std::sync::Mutex;
    use std::time::Instant;

    /// For each phase, its seconds in all, and those with at most one thread at work.
    pub(crate) type Seconds = BTreeMap<&'static str, [f64; 2]>;

    pub(super) struct Clock {
        pub busy: isize,
        phase: &'static str,
        since: Instant,
        seconds: Seconds,
    }

    static CLOCK: Mutex<Option<Clock>> = Mutex::new(None);

    pub(super) fn tick(change: impl FnOnce(&mut Clock)) {
        let Some(clock) = &mut *crate::threads::lock(&CLOCK) else { return };
        let now = Instant::now();
        let passed = (now - std::mem::replace(&mut clock.since, now)).as_secs_f64();
        let seconds = clock.seconds.entry(clock.phase).or_default();
        seconds[0] += passed;
        seconds[1] += if clock.busy < 2 { passed } else { 0.0 };
        change(clock);
    }

    /// Counts the time from now on towards a phase.
    pub fn enter(phase: &'static str) {
        tick(|clock| clock.phase = phase);
    }

    /// Measures work that begins in `phase`.
    pub fn measure<R>(phase: &'static str, work: impl FnOnce() -> R) -> (R, Seconds) {
        *crate::threads::lock(&CLOCK) = Some(Clock { busy: 1, phase, since: Instant::now(), seconds: Seconds::new() });
        let result = work();
        enter(phase);
        (result, crate::threads::lock(&CLOCK).take().map(|clock| clock.seconds).unwrap_or_default())
    }
}
