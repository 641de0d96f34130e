//! Gathers the bins of a run's rows, with those of its encodings.

use std::borrow::Cow;
use std::sync::Arc;

use gbm_base::Result;
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::numeric::tasks;
use gbm_base::threads::lock;
use gbm_tree::binning::encode::{CellSums, EncodedBins, MAX_OUTPUTS};
use gbm_tree::binning::{BinnedColumn, Copied};
use gbm_tree::tree::HistogramBuilder;
use serde::{Deserialize, Serialize};

use crate::error::out_of_turn;
use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::per_set::{PerSet, Role};
use crate::state::run::{Columns, RunId};
use crate::state::shuffle::RowShuffle;
use crate::state::text_columns::TextColumns;

/// Asks for the gradients of the training rows, by category and fold.
#[derive(Serialize, Deserialize)]
pub struct SumCategoryGradients {
    pub run: RunId,
    pub feature: usize,
    pub categories: usize,
    /// Chooses the folds.
    pub shuffle: RowShuffle,
}

impl Request for SumCategoryGradients {
    type Answer = CellSums;

    fn answer(&self, shard: &LocalShard) -> Result<CellSums> {
        shard.check_cancelled()?;
        let (run, table) = (shard.run(self.run)?, &*shard.table()?);
        let (train, outputs) = (&run.sets.train, run.outputs.iter().take(MAX_OUTPUTS).map(lock).collect::<Vec<_>>());
        let bytes = CellSums::bytes(train.rows, self.categories, outputs.len());
        let _sums = Reservation::of(shard.monitor, bytes, Purpose::Rows)?;
        let words: Vec<_> = outputs.iter().map(|output| &output.gradients.words[..]).collect();
        let (codes, folds) = (train.codes(table, self.feature), train.encoding_folds(table, self.shuffle));
        Ok(CellSums::new(&codes, self.categories, &folds, &words))
    }
}

/// Makes a run ready to grow trees.
#[derive(Serialize, Deserialize)]
pub struct GatherColumns<'a> {
    pub run: RunId,
    pub encoded: Vec<EncodedBins>,
    pub text_columns: Vec<Cow<'a, TextColumns>>,
    /// The one that [`SumCategoryGradients`] had.
    pub shuffle: RowShuffle,
}

impl Request for GatherColumns<'_> {
    type Answer = ();

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        shard.check_cancelled()?;
        let (run, table) = (shard.run(self.run)?, &*shard.table()?);
        let (train, encoded) = (&run.sets.train, self.encoded.iter().flat_map(EncodedBins::bins));
        let column_bins: Vec<usize> = table
            .column_bins
            .iter()
            .copied()
            .chain(encoded)
            .chain(self.text_columns.iter().flat_map(|own| own.bins()))
            .collect();
        let copied = run.sets.iter().map(|set| {
            let shared = if set.picked.is_some() { 0 } else { table.columns.len() };
            set.rows * column_bins[shared..].iter().map(|&bins| BinnedColumn::row_bytes(bins)).sum::<usize>()
        });
        let narrow = column_bins.iter().filter(|&&bins| BinnedColumn::row_bytes(bins) == 1).count();
        let mut reservation = lock(&run.reservation);
        reservation.grow(copied.sum(), Purpose::Rows)?;
        let mut has_room = |by_row: &Copied| {
            let bytes = train.rows * by_row.row_bytes(narrow);
            (*by_row != Copied::All || bytes <= shard.most_bytes_by_row) && reservation.grow_if_plenty(bytes)
        };
        let by_row = [Copied::All, Copied::Most].into_iter().find(&mut has_room).unwrap_or(Copied::Few);
        reservation.grow(HistogramBuilder::scratch_bytes(&column_bins, train.rows), Purpose::Bins)?;
        drop(reservation);

        let folds = (!self.encoded.is_empty()).then(|| train.encoding_folds(table, self.shuffle));
        let sets = PerSet::from_fn(|role| {
            let set = &run.sets[role];
            let mut columns = match &set.picked {
                None => table.columns.clone(),
                Some(rows) if rows.is_empty() && role != Role::Train => return Vec::new(),
                Some(rows) => tasks::map(&table.columns, rows.len() * table.columns.len(), |all| all.take(rows).into()),
            };
            for encoded in &self.encoded {
                let own =
                    encoded.apply(&set.codes(table, encoded.feature), folds.as_deref().filter(|_| role == Role::Train));
                columns.extend(own.into_iter().map(Arc::new));
            }
            columns.extend(
                self.text_columns.iter().flat_map(|own| own.apply(table, set, role == Role::Train)).map(Arc::new),
            );
            columns
        });
        let builder = HistogramBuilder::new(&sets.train, column_bins, train.rows, by_row);
        run.columns.set(Columns { sets, builder }).map_err(|_| out_of_turn())
    }
}
