//! The steps of training, from a job to a model.

use gbm_base::{Result, threads};
use gbm_model::Model;
use gbm_shard::Shard;

use crate::boost::measure_loss;
use crate::context::FitRows;
use crate::finish::build_model;
use crate::fit::fit_each_region;
use crate::input::{BinnedDataset, Job, Purpose, bin_dataset};
use crate::notes;

/// Trains a model on the shard's rows. Returns `None` if no row is usable, or if all are marked for validation.
pub fn train(job: Job, shard: &dyn Shard) -> Result<Option<Model>> {
    let Some(dataset) = bin_dataset(job, shard, Purpose::Train)? else { return Ok(None) };
    // A thread of the pool must not wait for a scan or for another process. A local scan is over once the rows are
    // binned, so the rest of that training can move into the pool.
    if shard.scans_input() && !shard.is_remote() {
        threads::with_max_threads(job.config.threads, || train_binned(&dataset))
    } else {
        train_binned(&dataset)
    }
}

fn train_binned(dataset: &BinnedDataset) -> Result<Option<Model>> {
    let (rows, counts) = (&dataset.rows, &dataset.count(&dataset.rows)?);
    if counts.validation_rows == counts.len() {
        return Ok(None);
    }
    let loss_stats = &measure_loss(dataset, rows, counts)?;
    let fit_rows = FitRows { dataset, loss_stats, rows, counts, test_rows: None, n_regions: 1 };
    let mut fits = fit_each_region(fit_rows)?;
    fits.notes.extend(notes::on_table(dataset)?);
    let model = build_model(fits, fit_rows)?;
    model.notes().for_each(|note| dataset.job.monitor.note(note));
    Ok(Some(model))
}

/// Estimates the most memory that training takes beside its input, in bytes.
pub fn working_bytes(rows: usize, features: usize) -> usize {
    // A row has two copies of its bins, with room for some wider ones, and its scores, gradients and keys.
    let bytes_per_row = features * 5 / 2 + 80;
    // These are the exact learner's histograms. The sampled learner takes about as much for its sample, and either
    // learner reserves what it really needs when it starts.
    let histogram_bytes = features * 6_144 * (rows / 20).clamp(2, 64);
    rows.saturating_mul(bytes_per_row).saturating_add(histogram_bytes)
}
