//! Gathers the bins of a run's rows, with those of its encodings.

use std::borrow::Cow;
use std::sync::Arc;

use gbm_base::Result;
use gbm_base::data::{Rows, take};
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::numeric::tasks;
use gbm_base::threads::lock;
use gbm_tree::binning::encode::{CellSums, EncodedBins, FOLDS, MAX_OUTPUTS};
use gbm_tree::binning::{BinnedColumn, Copied};
use gbm_tree::tree::HistogramBuilder;
use serde::{Deserialize, Serialize};

use crate::bags::BagColumns;
use crate::keys::RowShuffle;
use crate::run::{RowSet, RunId};
use crate::table::Table;
use crate::{LocalShard, Request, out_of_turn};

pub struct Columns {
    /// For each set of rows: the table's columns, and then the encoded ones.
    pub sets: [Vec<Arc<BinnedColumn>>; 3],
    /// Of the training rows.
    pub builder: HistogramBuilder,
}

impl RowSet<'_> {
    fn codes<'a>(&self, table: &'a Table, feature: usize) -> Cow<'a, [u32]> {
        let all = &table.codes[feature];
        self.picked.as_ref().map_or(all[..self.rows].into(), |rows| take(all, rows).into())
    }

    pub(crate) fn encoding_folds(&self, table: &Table, deal: RowShuffle) -> Vec<u8> {
        let rows = Rows::of(&self.picked, self.rows);
        tasks::collect(rows.len(), |row| (deal.key(table, rows.get(row)) % FOLDS as u64) as u8)
    }
}

/// Asks for the gradients of the training rows, by category and fold.
#[derive(Serialize, Deserialize)]
pub struct SumCells {
    pub run: RunId,
    pub feature: usize,
    pub categories: usize,
    /// Chooses the folds.
    pub deal: RowShuffle,
}

impl Request for SumCells {
    type Answer = CellSums;

    fn answer(&self, shard: &LocalShard) -> Result<CellSums> {
        shard.check_cancelled()?;
        let (run, table) = (shard.run(self.run)?, &*shard.table()?);
        let (train, outputs) = (&run.sets[0], run.outputs.iter().take(MAX_OUTPUTS).map(lock).collect::<Vec<_>>());
        let bytes = CellSums::bytes(train.rows, self.categories, outputs.len());
        let _sums = Reservation::of(shard.monitor, bytes, Purpose::Rows)?;
        let words: Vec<_> = outputs.iter().map(|output| &output.gradients.words[..]).collect();
        let (codes, folds) = (train.codes(table, self.feature), train.encoding_folds(table, self.deal));
        Ok(CellSums::new(&codes, self.categories, &folds, &words))
    }
}

/// Makes a run ready to grow trees.
#[derive(Serialize, Deserialize)]
pub struct GatherColumns<'a> {
    pub run: RunId,
    pub encoded: Vec<EncodedBins>,
    pub bags: Vec<Cow<'a, BagColumns>>,
    /// The one that [`SumCells`] had.
    pub deal: RowShuffle,
}

impl Request for GatherColumns<'_> {
    type Answer = ();

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        shard.check_cancelled()?;
        let (run, table) = (shard.run(self.run)?, &*shard.table()?);
        let (train, encoded) = (&run.sets[0], self.encoded.iter().flat_map(EncodedBins::bins));
        let column_bins: Vec<usize> = table
            .column_bins
            .iter()
            .copied()
            .chain(encoded)
            .chain(self.bags.iter().flat_map(|own| own.bins()))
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

        let folds = (!self.encoded.is_empty()).then(|| train.encoding_folds(table, self.deal));
        let sets = [0, 1, 2].map(|role| {
            let set = &run.sets[role];
            let mut columns = match &set.picked {
                None => table.columns.clone(),
                Some(rows) if rows.is_empty() && role > 0 => return Vec::new(),
                Some(rows) => tasks::map(&table.columns, rows.len() * table.columns.len(), |all| all.take(rows).into()),
            };
            for encoded in &self.encoded {
                let own = encoded.apply(&set.codes(table, encoded.feature), folds.as_deref().filter(|_| role == 0));
                columns.extend(own.into_iter().map(Arc::new));
            }
            columns.extend(self.bags.iter().flat_map(|own| own.apply(table, set, role == 0)).map(Arc::new));
            columns
        });
        let builder = HistogramBuilder::new(&sets[0], column_bins, train.rows, by_row);
        run.columns.set(Columns { sets, builder }).map_err(|_| out_of_turn())
    }
}

/// Adds a value for each bin of some columns to one output's scores of the training rows.
#[derive(Serialize, Deserialize)]
pub struct AddEffects<'a> {
    pub run: RunId,
    pub output: usize,
    /// Each with its column.
    pub effects: Cow<'a, [(usize, Vec<f64>)]>,
}

impl Request for AddEffects<'_> {
    type Answer = ();

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        const ROWS: usize = 4_096;
        let run = shard.run(self.run)?;
        let (columns, mut output) = (run.columns.get().ok_or_else(out_of_turn)?, lock(&run.outputs[self.output]));
        let operations = output.scores[0].len() * self.effects.len();
        tasks::each(output.scores[0].chunks_mut(ROWS).enumerate(), operations, |(index, scores)| {
            self.effects.iter().for_each(|(column, values)| columns.sets[0][*column].add(index * ROWS, values, scores));
        });
        Ok(())
    }
}
