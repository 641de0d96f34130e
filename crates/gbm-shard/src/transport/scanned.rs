//! The shard that never holds its raw rows. It reads them a block at a time, and merges the blocks' answers.
//!
//! The first scan also answers the requests that are [`Prefetch`], so that most tables take only one more, to be binned.
//! Every later scan must find the same rows as the first, in any order.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};

use gbm_base::data::TokenSets;
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::numeric::Merge;
use gbm_base::threads::{lock, within};
use gbm_base::{ErrorKind, Monitor, Result, ensure, error, limits};
use gbm_model::Model;
use gbm_model::model::ObjectiveKind;
use gbm_tree::binning::FeatureProfile;

use crate::error::out_of_turn;
use crate::requests::bin::{BinRows, keep};
use crate::requests::profile::CompareOffsets;
use crate::requests::read::{Prefetch, ReadRows, RowSummary};
use crate::requests::request::Request;
use crate::requests::vocabulary::{CountTextLengths, DistinctSample, SampleTexts};
use crate::state::local_shard::LocalShard;
use crate::state::raw_columns::RawColumns;
use crate::state::row_keys::DuplicateStats;
use crate::state::table::Table;
use crate::transport::wire::{Named, decode, encode, encode_request};

const CHANGED: &str = "the input changed between the two scans that training makes of it. \
    Train again once nothing is writing to it";

/// Past this, memory matters more than the last of the time that a copy by row saves.
const MAX_BYTES_BY_ROW: usize = 512 << 20;

/// All the rows, in at least one block.
pub type Blocks<'a> = Box<dyn Iterator<Item = Result<RawColumns>> + 'a>;

pub trait Scannable: Request {
    fn answer_by_scan(&self, shard: &ScannedShard) -> Result<Self::Answer>;
}

struct FirstScan {
    objective: ObjectiveKind,
    usable_rows: usize,
    checksum: u64,
}

pub struct ScannedShard<'a> {
    pub(crate) binned: LocalShard<'a>,
    scan: &'a (dyn Fn() -> Blocks<'a> + Sync),
    /// The option `threads`.
    threads: Option<usize>,
    first: OnceLock<FirstScan>,
    /// Serialized, by their requests.
    answers: Mutex<HashMap<Vec<u8>, Vec<u8>>>,
    categories: Mutex<Reservation<'a>>,
}

impl<'a> ScannedShard<'a> {
    /// It waits for each block on the thread that asks. The engine may need the pool's threads to make that block.
    pub fn new(
        scan: &'a (dyn Fn() -> Blocks<'a> + Sync),
        threads: Option<usize>,
        init: Option<&'a Model>,
        monitor: &'a dyn Monitor,
    ) -> Self {
        let binned = LocalShard { init, most_bytes_by_row: MAX_BYTES_BY_ROW, ..LocalShard::empty(monitor) };
        let categories = Reservation::new(monitor).into();
        Self { binned, scan, threads, first: OnceLock::new(), answers: Mutex::default(), categories }
    }

    pub(super) fn answer_from_state<R: Request>(&self, request: &R) -> Result<R::Answer> {
        request.answer(&self.binned)
    }

    /// Works on each block, as a shard that has read its rows, and gives the checksum of them all.
    fn each_block(
        &self,
        objective: &ObjectiveKind,
        mut work: impl FnMut(&LocalShard<'a>, RowSummary) -> Result<()> + Send,
    ) -> Result<u64> {
        let (read, mut checksum) = (ReadRows { objective: objective.clone(), prefetch: Prefetch::default() }, 0_u64);
        for raw in (self.scan)() {
            let block = LocalShard::new(raw?, self.binned.init, None, self.binned.monitor);
            within(self.threads, || {
                block.check_cancelled()?;
                let summary = read.answer(&block)?;
                checksum = checksum.wrapping_add(lock(&block.usable).as_ref().ok_or_else(out_of_turn)?.raw.checksum()?);
                work(&block, summary)
            })?;
        }
        Ok(checksum)
    }

    pub fn read(&self, ReadRows { objective, prefetch }: &ReadRows) -> Result<RowSummary> {
        let (mut summary, offsets) = (RowSummary::default(), prefetch.compares_offsets.then_some(&CompareOffsets));
        let (lengths, samples) = (
            CountTextLengths { features: prefetch.text_features.clone() },
            SampleTexts { features: prefetch.text_features.clone() },
        );
        let (mut offsets, mut lengths) = (Pending::new(offsets), Pending::new(Some(&lengths)));
        let (mut samples, mut profiles) = (Pending::new(Some(&samples)), Pending::new(prefetch.profile.as_ref()));
        let checksum = self.each_block(objective, |block, own| {
            summary.merge(own);
            ensure!(summary.rows <= limits::ROWS, Limit, "the rows are past the limit of {}", limits::ROWS);
            offsets.add(block).and(lengths.add(block)).and(samples.add(block))?;
            // The categories of prose would be the whole of it.
            if samples.answer.iter().flatten().any(DistinctSample::may_be_prose) {
                profiles = Pending::new(None);
            }
            profiles.add(block)?;
            // Training holds the categories too.
            let bytes: usize = profiles.answer.iter().flatten().map(FeatureProfile::category_bytes).sum();
            lock(&self.categories).grow_to(3 * bytes, Purpose::Rows)
        })?;
        let answers = [offsets.encoded()?, lengths.encoded()?, samples.encoded()?, profiles.encoded()?];
        lock(&self.answers).extend(answers.into_iter().flatten());
        let first = FirstScan { objective: objective.clone(), usable_rows: summary.rows, checksum };
        self.first.set(first).map_err(|_| out_of_turn()).and(Ok(summary))
    }

    fn scan_again(&self, mut work: impl FnMut(&LocalShard<'a>) -> Result<()> + Send) -> Result<()> {
        let (first, mut rows) = (self.first.get().ok_or_else(out_of_turn)?, 0);
        let checksum = self.each_block(&first.objective, |block, summary| {
            rows += summary.rows;
            ensure!(rows <= first.usable_rows, Data, "it has more rows");
            work(block)
        });
        match checksum {
            Ok(checksum) if checksum == first.checksum => Ok(()),
            Ok(_) => Err(error!(Data, "{CHANGED}.")),
            Err(cause) if matches!(cause.kind(), ErrorKind::Data | ErrorKind::Option) => {
                Err(error!(Data, "{CHANGED}. The later scan failed: {cause}"))
            }
            Err(error) => Err(error),
        }
    }

    /// The answer to a request about the raw rows.
    pub fn merge_blocks<R: Named>(&self, request: &R) -> Result<R::Answer> {
        if let Some(answer) = lock(&self.answers).remove(&encode_request(request, Vec::new())?) {
            return Ok(decode(&answer)?.0);
        }
        let mut pending = Pending::new(Some(request));
        self.scan_again(|block| pending.add(block))?;
        pending.answer.ok_or_else(out_of_turn)
    }

    pub fn bin(&self, request: &BinRows) -> Result<DuplicateStats> {
        lock(&self.answers).clear();
        let total = self.first.get().ok_or_else(out_of_turn)?.usable_rows;
        let (mut table, mut reservation) = (None::<Table>, Reservation::new(self.binned.monitor));
        let mut bag_bytes = 0;
        self.scan_again(|block| {
            let own = request.bin(block)?;
            bag_bytes += own.bags.values().map(TokenSets::bytes).sum::<usize>();
            reservation.grow_to(total * own.row_bytes() + bag_bytes, Purpose::Rows)?;
            match &mut table {
                Some(table) => table.append(own, total),
                None => table = Some(Table { _reservation: Reservation::new(block.monitor), ..own }),
            }
            Ok(())
        })?;
        let table = Table { _reservation: reservation, ..table.ok_or_else(out_of_turn)? };
        within(self.threads, || keep(&self.binned, table))
    }
}

/// A request, if it is wanted, and its answer for the blocks so far.
struct Pending<'a, R: Named> {
    request: Option<&'a R>,
    answer: Option<R::Answer>,
}

impl<'a, R: Named> Pending<'a, R> {
    fn new(request: Option<&'a R>) -> Self {
        Self { request, answer: None }
    }

    fn add(&mut self, block: &LocalShard) -> Result<()> {
        self.answer.merge(self.request.map(|request| request.answer(block)).transpose()?);
        Ok(())
    }

    fn encoded(self) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
        let Some((request, answer)) = self.request.zip(self.answer) else { return Ok(None) };
        Ok(Some((encode_request(request, Vec::new())?, encode(&answer, Vec::new())?)))
    }
}
