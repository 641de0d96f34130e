//! The shard that never holds all its raw rows. It reads them a block at a time, and merges the blocks' answers.
//!
//! The first scan also answers the requests in a [`Prefetch`], so most tables need only one more scan, which bins them.
//! Every later scan must find the same rows as the first, in any order.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};

use gbm_base::data::TokenSets;
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::numeric::Merge;
use gbm_base::threads::{lock, with_max_threads};
use gbm_base::{ErrorKind, Monitor, Result, ensure, error, limits};
use gbm_model::Model;
use gbm_model::model::ObjectiveKind;
use gbm_tree::binning::FeatureProfile;

use crate::error::out_of_order;
use crate::requests::bin::BinRows;
use crate::requests::profile::{CATEGORY_COPIES, CompareOffsets};
use crate::requests::read::{Prefetch, ReadRows, RowSummary};
use crate::requests::request::Request;
use crate::requests::vocabulary::{CountTextLengths, DistinctSample, SampleTexts};
use crate::state::duplicates::DuplicateStats;
use crate::state::local_shard::LocalShard;
use crate::state::raw_columns::RawColumns;
use crate::state::table::Table;
use crate::transport::wire::{Named, answer_reply, decode_reply, encode_request};

const INPUT_CHANGED: &str = "the input changed between the two scans that training makes of it. \
    Train again once nothing is writing to it";

/// Beyond this size, the memory of a full row-major copy of the bins matters more than the time that the copy saves.
const MAX_ROW_MAJOR_BYTES: usize = 512 << 20;

/// One scan of the input. It must yield at least one block, even if there are no rows.
pub type Blocks<'a> = Box<dyn Iterator<Item = Result<RawColumns>> + 'a>;

/// A request that a [`ScannedShard`] can answer.
pub trait Scannable: Request {
    fn answer_by_scan(&self, shard: &ScannedShard) -> Result<Self::Answer>;
}

/// What the first scan found, which the later scans are checked against.
struct FirstScan {
    objective: ObjectiveKind,
    usable_rows: usize,
    checksum: u64,
}

/// A shard that scans its input whenever a request needs the raw columns, and keeps only the binned rows.
pub struct ScannedShard<'a> {
    /// Holds the binned table and the runs. It is empty until the rows are binned.
    binned: LocalShard<'a>,
    scan: &'a (dyn Fn() -> Blocks<'a> + Sync),
    /// The option `threads`.
    threads: Option<usize>,
    first_scan: OnceLock<FirstScan>,
    /// The encoded replies that the first scan prepared, by their encoded requests.
    prefetched: Mutex<HashMap<Vec<u8>, Vec<u8>>>,
    /// The memory of the categories that the first scan found.
    category_reservation: Mutex<Reservation<'a>>,
}

impl<'a> ScannedShard<'a> {
    /// Each call of `scan` must start a new scan of the input.
    ///
    /// The shard waits for each block on the thread that sent the request, and not in the thread pool, because the
    /// engine may need the pool's threads to produce the block.
    pub fn new(
        scan: &'a (dyn Fn() -> Blocks<'a> + Sync),
        threads: Option<usize>,
        init_model: Option<&'a Model>,
        monitor: &'a dyn Monitor,
    ) -> Self {
        Self {
            binned: LocalShard { init_model, max_row_major_bytes: MAX_ROW_MAJOR_BYTES, ..LocalShard::empty(monitor) },
            scan,
            threads,
            first_scan: OnceLock::new(),
            prefetched: Mutex::default(),
            category_reservation: Mutex::new(Reservation::new(monitor)),
        }
    }

    /// Makes the first scan. Returns the summary of the rows, and stores the answers to the prefetched requests.
    pub(super) fn read_rows(&self, ReadRows { objective, prefetch }: &ReadRows) -> Result<RowSummary> {
        let count_lengths = CountTextLengths { features: prefetch.text_features.clone() };
        let sample_texts = SampleTexts { features: prefetch.text_features.clone() };
        let mut summary = RowSummary::default();
        let mut offsets = PartialAnswer::new(prefetch.compares_offsets.then_some(&CompareOffsets));
        let mut lengths = PartialAnswer::new(Some(&count_lengths));
        let mut samples = PartialAnswer::new(Some(&sample_texts));
        let mut profiles = PartialAnswer::new(prefetch.profile.as_ref());
        let checksum = self.for_each_block(objective, |block, block_summary| {
            summary.merge(block_summary);
            ensure!(summary.rows <= limits::ROWS, Limit, "the rows are past the limit of {}", limits::ROWS);
            offsets.add(block).and(lengths.add(block)).and(samples.add(block))?;
            // Profiling prose as categories would hold all its text in memory, so the profiles are abandoned.
            if samples.answer.iter().flatten().any(DistinctSample::may_be_prose) {
                profiles = PartialAnswer::new(None);
            }
            profiles.add(block)?;
            let category_bytes: usize = profiles.answer.iter().flatten().map(FeatureProfile::category_bytes).sum();
            lock(&self.category_reservation).grow_to(CATEGORY_COPIES * category_bytes, Purpose::Rows)
        })?;
        let entries = [offsets.into_entry()?, lengths.into_entry()?, samples.into_entry()?, profiles.into_entry()?];
        lock(&self.prefetched).extend(entries.into_iter().flatten());
        let first_scan = FirstScan { objective: objective.clone(), usable_rows: summary.rows, checksum };
        self.first_scan.set(first_scan).map_err(|_| out_of_order())?;
        Ok(summary)
    }

    /// Answers a request about the raw columns. It takes a scan, unless the request was prefetched.
    pub(super) fn answer_from_blocks<R: Named>(&self, request: &R) -> Result<R::Answer> {
        if let Some(reply) = lock(&self.prefetched).remove(&encode_request(request, Vec::new())?) {
            return decode_reply(&reply);
        }
        let mut partial = PartialAnswer::new(Some(request));
        self.scan_again(|block| partial.add(block))?;
        partial.answer.ok_or_else(out_of_order)
    }

    /// Makes the last scan, which bins each block and joins the results into one table.
    pub(super) fn bin_rows(&self, request: &BinRows) -> Result<DuplicateStats> {
        lock(&self.prefetched).clear();
        let total_rows = self.first_scan.get().ok_or_else(out_of_order)?.usable_rows;
        let mut table: Option<Table> = None;
        let mut reservation = Reservation::new(self.binned.monitor);
        let mut token_bytes = 0;
        self.scan_again(|block| {
            let block_table = request.build_table(block)?;
            token_bytes += block_table.token_sets.values().map(TokenSets::bytes).sum::<usize>();
            reservation.grow_to(total_rows * block_table.row_bytes() + token_bytes, Purpose::Rows)?;
            match &mut table {
                Some(table) => table.append(block_table, total_rows),
                // `reservation` covers the whole table, so the first block's own reservation is released.
                None => table = Some(Table { _reservation: Reservation::new(block.monitor), ..block_table }),
            }
            Ok(())
        })?;
        let table = Table { _reservation: reservation, ..table.ok_or_else(out_of_order)? };
        with_max_threads(self.threads, || self.binned.store_table(table))
    }

    /// Answers a request about the binned rows, which needs no scan.
    pub(super) fn answer_from_table<R: Request>(&self, request: &R) -> Result<R::Answer> {
        request.answer(&self.binned)
    }

    /// Scans the input, and calls `work` with each block as a local shard that has answered [`ReadRows`].
    ///
    /// Returns the checksum of all the blocks.
    fn for_each_block(
        &self,
        objective: &ObjectiveKind,
        mut work: impl FnMut(&LocalShard<'a>, RowSummary) -> Result<()> + Send,
    ) -> Result<u64> {
        let read_rows = ReadRows { objective: objective.clone(), prefetch: Prefetch::default() };
        let mut checksum = 0_u64;
        for raw in (self.scan)() {
            let block = LocalShard::new(raw?, self.binned.init_model, None, self.binned.monitor);
            with_max_threads(self.threads, || {
                block.check_cancelled()?;
                let summary = read_rows.answer(&block)?;
                let block_checksum = lock(&block.usable).as_ref().ok_or_else(out_of_order)?.raw.checksum()?;
                checksum = checksum.wrapping_add(block_checksum);
                work(&block, summary)
            })?;
        }
        Ok(checksum)
    }

    /// Calls `work` with each block of a later scan. Fails if the rows differ from those of the first scan.
    fn scan_again(&self, mut work: impl FnMut(&LocalShard<'a>) -> Result<()> + Send) -> Result<()> {
        let first_scan = self.first_scan.get().ok_or_else(out_of_order)?;
        let mut usable_rows = 0;
        let checksum = self.for_each_block(&first_scan.objective, |block, summary| {
            usable_rows += summary.rows;
            ensure!(usable_rows <= first_scan.usable_rows, Data, "it has more rows");
            work(block)
        });
        match checksum {
            Ok(checksum) if checksum == first_scan.checksum => Ok(()),
            Ok(_) => Err(error!(Data, "{INPUT_CHANGED}.")),
            Err(cause) if matches!(cause.kind(), ErrorKind::Data | ErrorKind::Option) => {
                Err(error!(Data, "{INPUT_CHANGED}. The later scan failed: {cause}"))
            }
            Err(error) => Err(error),
        }
    }
}

/// The merged answer to a request for the blocks so far. Without a request, it does nothing.
struct PartialAnswer<'a, R: Named> {
    request: Option<&'a R>,
    answer: Option<R::Answer>,
}

impl<'a, R: Named> PartialAnswer<'a, R> {
    fn new(request: Option<&'a R>) -> Self {
        Self { request, answer: None }
    }

    fn add(&mut self, block: &LocalShard) -> Result<()> {
        if let Some(request) = self.request {
            self.answer.merge(Some(request.answer(block)?));
        }
        Ok(())
    }

    /// Returns the encoded request and its encoded reply, as an entry of [`ScannedShard::prefetched`].
    fn into_entry(self) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
        let Some((request, answer)) = self.request.zip(self.answer) else { return Ok(None) };
        Ok(Some((encode_request(request, Vec::new())?, answer_reply(&answer)?)))
    }
}
