//! Sizes the core's thread pool to match Polars'.

use std::sync::Once;

/// Sizes the core's pool from `POLARS_MAX_THREADS`, unless `RAYON_NUM_THREADS` is set. Call it before using the core.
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
