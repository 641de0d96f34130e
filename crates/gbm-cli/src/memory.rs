//! The memory limit: how it is written, and how it is shared.

use datafusion::config::{ConfigOptions, MaxRowGroupBytes};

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

/// Keeps what DataFusion cannot spill within a limit.
pub fn share(limit: usize, options: &mut ConfigOptions) {
    let execution = &mut options.execution;
    // Training uses every core regardless.
    execution.target_partitions = execution.target_partitions.min(limit / PARTITION_BYTES).max(1);
    // A row group stays in memory until it is full, which by default takes a million models.
    // Only the sequential writer goes by bytes.
    execution.parquet.allow_single_file_parallelism = false;
    execution.parquet.max_row_group_bytes = MaxRowGroupBytes::try_new(limit / 16).ok();
}

pub const ADVICE: &str = "Raise --memory-limit. A query that trains needs all of a group's rows in memory at once: use \
    a sample (WHERE random() < 0.1), fewer features, or a GROUP BY that makes smaller groups.";
