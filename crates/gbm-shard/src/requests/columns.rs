//! Requests that prepare the columns that trees split on: the table's own, and those of the encodings.

use std::borrow::Cow;
use std::sync::Arc;

use gbm_base::Result;
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::numeric::tasks;
use gbm_base::threads::lock;
use gbm_tree::binning::encode::{CellSums, EncodedBins, MAX_OUTPUTS};
use gbm_tree::binning::{BinnedColumn, RowMajorCopy};
use gbm_tree::tree::HistogramBuilder;
use serde::{Deserialize, Serialize};

use crate::error::out_of_order;
use crate::requests::hybrid::Pair;
use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::per_set::{PerSet, Role};
use crate::state::row_set::RowSet;
use crate::state::run::{Run, RunColumns, RunId};
use crate::state::shuffle::RowShuffle;
use crate::state::table::binned_row_bytes;
use crate::state::text_columns::TextColumns;

/// Asks for the gradient sums of the training rows by category and fold, from which a target encoding is fitted.
#[derive(Serialize, Deserialize)]
pub struct SumCategoryGradients {
    pub run: RunId,
    pub feature: usize,
    /// The number of the feature's categories.
    pub categories: usize,
    /// Assigns the rows to folds for cross fitting.
    pub shuffle: RowShuffle,
}

impl Request for SumCategoryGradients {
    type Answer = CellSums;

    fn answer(&self, shard: &LocalShard) -> Result<CellSums> {
        shard.check_cancelled()?;
        let run = shard.run(self.run)?;
        let (table, train) = (&*run.table, &run.sets.train);
        let outputs: Vec<_> = run.outputs.iter().take(MAX_OUTPUTS).map(lock).collect();
        let sum_bytes = CellSums::peak_bytes(train.n_rows, self.categories, outputs.len());
        let _sum_memory = Reservation::reserve(shard.monitor, sum_bytes, Purpose::Rows)?;
        let gradients: Vec<_> = outputs.iter().map(|output| &output.gradients.packed[..]).collect();
        let codes = train.category_codes(table, self.feature);
        let folds = train.encoding_folds(table, self.shuffle);
        Ok(CellSums::accumulate(&codes, self.categories, &folds, &gradients))
    }
}

/// Gathers the bins of each set's rows, which makes the run ready to grow trees. It is sent once for each run.
#[derive(Serialize, Deserialize)]
pub struct GatherColumns<'a> {
    pub run: RunId,
    /// The columns of each target-encoded feature.
    pub encoded: Vec<EncodedBins>,
    /// The columns of each feature of free text or tags.
    pub text_columns: Vec<Cow<'a, TextColumns>>,
    /// Each pair of features that gets a column, and the edges of its bins.
    pub pairs: Vec<(Pair, Cow<'a, [f64]>)>,
    /// The same shuffle that [`SumCategoryGradients`] had.
    pub shuffle: RowShuffle,
    /// Whether the run will ask for histograms.
    pub needs_histograms: bool,
    /// The bytes that the sampled learner will keep for each row, such as the ranks of its categories.
    pub sampling_row_bytes: usize,
}

impl Request for GatherColumns<'_> {
    type Answer = ();

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        shard.check_cancelled()?;
        let run = shard.run(self.run)?;
        let (table, train) = (&*run.table, &run.sets.train);
        let mut bin_counts = table.bin_counts.clone();
        bin_counts.extend(self.encoded.iter().flat_map(EncodedBins::bin_counts));
        bin_counts.extend(self.text_columns.iter().flat_map(|text| text.bin_counts()));
        bin_counts.extend(self.pairs.iter().map(|(_, edges)| edges.len() + 2));
        reserve_columns(&run, &bin_counts, self.sampling_row_bytes)?;
        let reserve_histograms = || reserve_histograms(&run, &bin_counts, shard.max_row_major_bytes);
        let row_major_columns = self.needs_histograms.then(reserve_histograms).transpose()?;

        let train_folds = (!self.encoded.is_empty()).then(|| train.encoding_folds(table, self.shuffle));
        let sets = PerSet::from_fn(|role| {
            let (set, is_train) = (&run.sets[role], role == Role::Train);
            let mut columns = match &set.row_indices {
                None => table.columns.clone(),
                Some(rows) if rows.is_empty() && !is_train => return Vec::new(),
                Some(rows) => {
                    tasks::map(&table.columns, rows.len() * table.columns.len(), |column| Arc::new(column.take(rows)))
                }
            };
            // Only the training rows are encoded out of fold.
            let folds = train_folds.as_deref().filter(|_| is_train);
            for encoded in &self.encoded {
                let codes = set.category_codes(table, encoded.feature);
                columns.extend(encoded.apply(&codes, folds).into_iter().map(Arc::new));
            }
            for text in &self.text_columns {
                columns.extend(text.bin_rows(table, set, is_train).into_iter().map(Arc::new));
            }
            columns.extend(self.pairs.iter().map(|(pair, edges)| Arc::new(pair.bin_rows(table, &set.rows(), edges))));
            columns
        });
        let histogram_builder =
            row_major_columns.map(|copy| HistogramBuilder::from_table(&sets.train, bin_counts, train.n_rows, copy));
        run.columns.set(RunColumns { sets, histogram_builder }).map_err(|_| out_of_order())
    }
}

fn reserve_columns(run: &Run, bin_counts: &[usize], sampling_row_bytes: usize) -> Result<()> {
    let set_bytes = |set: &RowSet| {
        // A set at the front of the table shares the table's columns.
        let n_shared = if set.row_indices.is_some() { 0 } else { run.table.columns.len() };
        set.n_rows * (binned_row_bytes(&bin_counts[n_shared..]) + sampling_row_bytes)
    };
    lock(&run.reservation).grow(run.sets.iter().map(set_bytes).sum(), Purpose::Rows)
}

/// Returns how many of the columns there is room to copy in row-major order too, which makes histograms faster.
fn reserve_histograms(run: &Run, bin_counts: &[usize], max_row_major_bytes: usize) -> Result<RowMajorCopy> {
    let n_train_rows = run.sets.train.n_rows;
    let n_one_byte_columns = bin_counts.iter().filter(|&&n_bins| BinnedColumn::row_bytes(n_bins) == 1).count();
    let mut reservation = lock(&run.reservation);
    let try_to_reserve = |copied: &RowMajorCopy| {
        let bytes = n_train_rows * copied.row_bytes(n_one_byte_columns);
        (*copied != RowMajorCopy::All || bytes <= max_row_major_bytes) && reservation.try_grow_with_margin(bytes)
    };
    let copied =
        [RowMajorCopy::All, RowMajorCopy::Most].into_iter().find(try_to_reserve).unwrap_or(RowMajorCopy::SharedOnly);
    reservation.grow(HistogramBuilder::scratch_bytes(bin_counts, n_train_rows), Purpose::Bins)?;
    Ok(copied)
}
