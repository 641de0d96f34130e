//! The memory limit: how it is written, and how it is shared.

use datafusion::config::MaxRowGroupBytes;
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::MemoryLimit;

/// What a partition needs to sort and spill batches of ordinary rows.
const PARTITION_BYTES: usize = 32 << 20;

/// Reads `500M`, `1.5g`, `8GB` or `8GiB`. The units are powers of 1024.
pub fn parse_size(text: &str) -> Result<usize, String> {
    let lower = text.trim().to_lowercase();
    let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let power = ["", "k", "m", "g", "t"].iter().position(|&u| u == unit.trim_end_matches("ib").trim_end_matches('b'));
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) if number > 0.0 => Ok((number * 1024_f64.powi(power as i32)) as usize),
        _ => Err("write a size such as 500M or 8G".into()),
    }
}

/// Keeps what DataFusion cannot spill within the session's limit, as that is set and set again.
#[derive(Default)]
pub struct Sharing {
    /// The partitions that the session had, and those that the last limit left it.
    partitions: Option<(usize, usize)>,
}

impl Sharing {
    pub fn apply(&mut self, state: &mut SessionState) {
        let limit = match state.runtime_env().memory_pool.memory_limit() {
            MemoryLimit::Finite(limit) => limit,
            _ => usize::MAX,
        };
        let execution = &mut state.config_mut().options_mut().execution;
        let unchanged = self.partitions.filter(|&(_, left)| left == execution.target_partitions);
        let wanted = unchanged.map_or(execution.target_partitions, |(had, _)| had);
        // Training uses every core regardless.
        execution.target_partitions = wanted.min(limit / PARTITION_BYTES).max(1);
        self.partitions = Some((wanted, execution.target_partitions));
        // A row group stays in memory until it is full, which by default takes a million models.
        // Only the sequential writer goes by bytes.
        execution.parquet.allow_single_file_parallelism = limit == usize::MAX;
        execution.parquet.max_row_group_bytes =
            MaxRowGroupBytes::try_new(limit / 16).ok().filter(|_| limit < usize::MAX);
    }
}

pub const ADVICE: &str = "Raise --memory-limit, or add executors to a cluster. Training needs all of a group's rows in \
    memory at once, if only as bins: use fewer rows (WHERE id % 10 = 0), fewer features, or a GROUP BY that makes \
    smaller groups.";
