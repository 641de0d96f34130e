//! The size of the core's pool of threads.

use std::sync::Once;

/// Gives the pool the size that `POLARS_MAX_THREADS` gives Polars' own, unless `RAYON_NUM_THREADS` gives it another.
/// Call it before the core.
pub fn follow_polars() {
    static DONE: Once = Once::new();
    DONE.call_once(|| {
        let count = |name| std::env::var(name).ok()?.trim().parse::<usize>().ok();
        if let (None, Some(threads)) = (count("RAYON_NUM_THREADS"), count("POLARS_MAX_THREADS")) {
            // If the threads cannot start, the core's first use of them fails too, and says so.
            rayon::ThreadPoolBuilder::new().num_threads(threads).build_global().ok();
        }
    });
}
