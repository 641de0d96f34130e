//! Splits text into blocks of whole records, so that several threads can read one file.
//!
//! Profiling records each block's position and hash. Reading then needs no search for the start of a record, and can
//! detect a file that has changed since its types were inferred.

use std::io::Read;
use std::ops::{ControlFlow, Range};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::Result;
use crate::error::error;
use crate::source::{Text, read_more};

const BLOCK_BYTES: usize = 1 << 20;
/// The last block, called the tail, holds at least this many bytes. A footer is looked for only there.
const MIN_TAIL_BYTES: usize = 64 << 10;
const MAX_RECORD_BYTES: usize = 256 << 20;

/// A position in a file's text.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Position {
    pub offset: u64,
    /// Lines count from 1.
    pub line: usize,
}

impl Position {
    pub const START: Self = Self { offset: 0, line: 1 };

    /// Returns the position just after `text`, which begins at this position.
    pub fn after(self, text: &[u8]) -> Self {
        let n_lines = match memchr::memchr_iter(b'\n', text).count() {
            0 => memchr::memchr_iter(b'\r', text).count(),
            n_line_feeds => n_line_feeds,
        };
        Self { offset: self.offset + text.len() as u64, line: self.line + n_lines }
    }
}

/// The position, the length and the hash of one block.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Block {
    start: Position,
    n_bytes: usize,
    hash: u64,
}

impl Block {
    pub fn from_text(start: Position, text: &[u8]) -> Self {
        Self { start, n_bytes: text.len(), hash: xxh3_64(text) }
    }
}

/// The result of [`map_blocks`].
pub(crate) struct MappedBlocks<T> {
    /// Every block except the tail, in order, with the result of `work` on it.
    pub blocks: Vec<(Block, T)>,
    /// The rest of the file, which the caller must process itself.
    pub tail: Vec<u8>,
    pub tail_start: Position,
}

/// Applies `work` to each block from `start` on, except the tail, on up to `n_threads` threads.
///
/// `whole_records` returns the length of the complete records at the start of a text. If several blocks fail, the error
/// is that of the earliest block in the file, whichever thread reached its block first.
pub(crate) fn map_blocks<T: Send>(
    text: Text,
    start: Position,
    n_threads: usize,
    whole_records: impl Fn(&[u8], Position) -> Result<usize> + Sync,
    work: impl Fn(&[u8], Position) -> Result<T> + Sync,
) -> Result<MappedBlocks<T>> {
    let splitter =
        Mutex::new(Splitter { reader: text.open(start.offset)?, pending: Vec::new(), start, has_ended: false });
    let outcomes = Mutex::new(Vec::new());
    let process_blocks = || {
        let mut block = Vec::new();
        loop {
            let mut locked = splitter.lock();
            let (start, has_block) = (locked.start, locked.next_block(&whole_records, &mut block));
            drop(locked);
            let outcome = match has_block {
                Ok(false) => return,
                Ok(true) => work(&block, start).map(|value| (Block::from_text(start, &block), value)),
                Err(error) => Err(error),
            };
            if outcome.is_err() {
                splitter.lock().has_ended = true;
            }
            outcomes.lock().push((start.offset, outcome));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..n_threads {
            scope.spawn(process_blocks);
        }
        process_blocks();
    });
    let (mut outcomes, splitter) = (outcomes.into_inner(), splitter.into_inner());
    outcomes.sort_by_key(|&(offset, _)| offset);
    let blocks = outcomes.into_iter().map(|(_, outcome)| outcome).collect::<Result<_>>()?;
    Ok(MappedBlocks { blocks, tail: splitter.pending, tail_start: splitter.start })
}

/// Reads a text, and splits blocks off its start.
struct Splitter<'a> {
    reader: Box<dyn Read + Send + 'a>,
    /// The text that has been read, but is not in a block yet.
    pending: Vec<u8>,
    /// Where `pending` begins.
    start: Position,
    has_ended: bool,
}

impl Splitter<'_> {
    /// Replaces `block` with the next block. Returns `false` if only the tail is left.
    fn next_block(
        &mut self,
        whole_records: impl Fn(&[u8], Position) -> Result<usize>,
        block: &mut Vec<u8>,
    ) -> Result<bool> {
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

/// Calls `visit` with the text of each block that begins within `range` of the file's bytes, until it returns `Break`.
///
/// If the text is not seekable, all of its blocks belong to the range that begins at 0.
pub(crate) fn read_blocks(
    text: Text,
    blocks: &[Block],
    range: Range<u64>,
    mut visit: impl FnMut(&[u8], Position) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let is_in_range = |block: &&Block| range.contains(&if text.is_seekable() { block.start.offset } else { 0 });
    let mut blocks = blocks.iter().filter(|block| block.n_bytes > 0).filter(is_in_range).peekable();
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
