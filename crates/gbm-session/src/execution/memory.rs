//! Adjusts DataFusion's settings to the session's memory limit.

use datafusion::config::MaxRowGroupBytes;
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::MemoryLimit;

/// The memory that one partition needs to sort and spill batches of ordinary rows.
const PARTITION_BYTES: usize = 32 << 20;
/// A Parquet row group that is being written may take the memory limit divided by this number.
const ROW_GROUP_DIVISOR: usize = 16;

/// Keeps the memory that DataFusion cannot spill within the limit, by using fewer partitions and smaller row groups.
#[derive(Default)]
pub struct MemoryTuner {
    /// The last adjustment, which lets a higher limit restore the requested number of partitions.
    last: Option<Partitions>,
}

#[derive(Clone, Copy)]
struct Partitions {
    requested: usize,
    allowed: usize,
}

impl MemoryTuner {
    /// Adjusts the settings to the current limit. Call it whenever the limit changes.
    pub fn apply(&mut self, state: &mut SessionState) {
        let limit = match state.runtime_env().memory_pool.memory_limit() {
            MemoryLimit::Finite(limit) => limit,
            _ => usize::MAX,
        };
        let is_limited = limit < usize::MAX;
        let execution = &mut state.config_mut().options_mut().execution;
        // If the setting differs from the last adjustment, the user has changed it since.
        let requested = match self.last {
            Some(last) if last.allowed == execution.target_partitions => last.requested,
            _ => execution.target_partitions,
        };
        // Training uses every core, however few partitions there are.
        let allowed = requested.min(limit / PARTITION_BYTES).max(1);
        execution.target_partitions = allowed;
        self.last = Some(Partitions { requested, allowed });
        // A row group stays in memory until it is full. By default that takes a million rows, and each may be a model.
        // Only the sequential writer can limit a row group by bytes.
        execution.parquet.allow_single_file_parallelism = !is_limited;
        execution.parquet.max_row_group_bytes =
            MaxRowGroupBytes::try_new(limit / ROW_GROUP_DIVISOR).ok().filter(|_| is_limited);
    }
}
