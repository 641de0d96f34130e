//! Cuts text into blocks of whole records, so that several threads can read one file.
//!
//! Profiling records where each block lies, and its hash. Reading then needs no search for the start of a record, and
//! notices a file that has changed since its types were chosen.

use std::io::Read;
use std::ops::{ControlFlow, Range};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::Result;
use crate::error::error;
use crate::source::{Text, read_more};

const BLOCK_BYTES: usize = 1 << 20;
/// The last block holds at least this much of the file's end, which is where a footer is looked for.
const MIN_TAIL_BYTES: usize = 64 << 10;
const MAX_RECORD_BYTES: usize = 256 << 20;

/// A place in a file's text.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Position {
    pub offset: u64,
    /// Lines count from 1.
    pub line: usize,
}

impl Position {
    pub const START: Self = Self { offset: 0, line: 1 };

    /// Returns the position that follows `text`, which begins here.
    pub fn after(self, text: &[u8]) -> Self {
        let n_lines = match memchr::memchr_iter(b'\n', text).count() {
            0 => memchr::memchr_iter(b'\r', text).count(),
            n_line_feeds => n_line_feeds,
        };
        Self { offset: self.offset + text.len() as u64, line: self.line + n_lines }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Block {
    start: Position,
    n_bytes: usize,
    hash: u64,
}

impl Block {
    pub fn new(start: Position, text: &[u8]) -> Self {
        Self { start, n_bytes: text.len(), hash: xxh3_64(text) }
    }
}

/// The outcome of [`map_blocks`].
pub(crate) struct Mapped<T> {
    /// Each block but the last, in order, with what was computed from it.
    pub blocks: Vec<(Block, T)>,
    /// The rest of the file, which the caller handles itself.
    pub tail: Vec<u8>,
    pub tail_start: Position,
}

/// Applies `work` to each block from `start` on, but for the last, on up to `n_threads` threads.
///
/// `whole_records` returns the length of the whole records with which some text begins. The error is the earliest one
/// in the file, whichever thread meets it.
pub(crate) fn map_blocks<T: Send>(
    text: Text,
    start: Position,
    n_threads: usize,
    whole_records: impl Fn(&[u8], Position) -> Result<usize> + Sync,
    work: impl Fn(&[u8], Position) -> Result<T> + Sync,
) -> Result<Mapped<T>> {
    let cutter = Mutex::new(Cutter { reader: text.open(start.offset)?, pending: Vec::new(), start, has_ended: false });
    let outcomes = Mutex::new(Vec::new());
    let work_until_the_end = || {
        let mut block = Vec::new();
        loop {
            let mut locked = cutter.lock();
            let (start, has_block) = (locked.start, locked.cut(&whole_records, &mut block));
            drop(locked);
            let outcome = match has_block {
                Ok(false) => return,
                Ok(true) => work(&block, start).map(|value| (Block::new(start, &block), value)),
                Err(error) => Err(error),
            };
            if outcome.is_err() {
                cutter.lock().has_ended = true;
            }
            outcomes.lock().push((start.offset, outcome));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..n_threads {
            scope.spawn(work_until_the_end);
        }
        work_until_the_end();
    });
    let (mut outcomes, cutter) = (outcomes.into_inner(), cutter.into_inner());
    outcomes.sort_by_key(|&(offset, _)| offset);
    let blocks = outcomes.into_iter().map(|(_, outcome)| outcome).collect::<Result<_>>()?;
    Ok(Mapped { blocks, tail: cutter.pending, tail_start: cutter.start })
}

struct Cutter<'a> {
    reader: Box<dyn Read + Send + 'a>,
    /// The text that has been read, and is in no block yet.
    pending: Vec<u8>,
    /// Where `pending` begins.
    start: Position,
    has_ended: bool,
}

impl Cutter<'_> {
    /// Replaces `block` with the next one. Returns `false` if only the tail is left.
    fn cut(&mut self, whole_records: impl Fn(&[u8], Position) -> Result<usize>, block: &mut Vec<u8>) -> Result<bool> {
        while !self.has_ended {
            // Doubling keeps the search linear when one record is longer than a block.
            let n_bytes = BLOCK_BYTES.max(self.pending.len());
            self.has_ended = read_more(&mut self.reader, n_bytes, &mut self.pending)?;
            if self.has_ended {
                break;
            }
            let length = whole_records(&self.pending[..self.pending.len() - MIN_TAIL_BYTES], self.start)?;
            if length > 0 {
                block.clear();
                block.extend_from_slice(&self.pending[length..]);
                self.pending.truncate(length);
                std::mem::swap(block, &mut self.pending);
                self.start = self.start.after(block);
                return Ok(true);
            }
            if self.pending.len() > MAX_RECORD_BYTES {
                let (line, limit) = (self.start.line, MAX_RECORD_BYTES >> 20);
                return Err(error!("the row on line {line} is longer than {limit} MiB. Is a quote never closed?"));
            }
        }
        Ok(false)
    }
}

/// Gives `visit` the text of each block that begins within `range` of the file's bytes, until it breaks.
///
/// Text that cannot be entered midway belongs wholly to the range that begins at 0.
pub(crate) fn read_blocks(
    text: Text,
    blocks: &[Block],
    range: Range<u64>,
    mut visit: impl FnMut(&[u8], Position) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let is_wanted = |block: &&Block| range.contains(&if text.is_seekable() { block.start.offset } else { 0 });
    let mut blocks = blocks.iter().filter(|block| block.n_bytes > 0).filter(is_wanted).peekable();
    let Some(first) = blocks.peek() else { return Ok(()) };
    let (mut reader, mut bytes) = (text.open(first.start.offset)?, Vec::new());
    for block in blocks {
        bytes.clear();
        read_more(&mut reader, block.n_bytes, &mut bytes)?;
        if xxh3_64(&bytes) != block.hash {
            return Err(error!("the input changed while it was being read. Run the statement again"));
        }
        if visit(&bytes, block.start)?.is_break() {
            break;
        }
    }
    Ok(())
}
