//! Reads JSON files that have an object on each line, or one array of objects.

mod shape;

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{Field, Schema};
use encoding_rs::{Encoding, UTF_8};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub(crate) use self::shape::Shape;
use crate::Result;
use crate::blocks::{Block, MappedBlocks, Position, map_blocks, read_blocks};
use crate::error::{error, excerpt};
use crate::source::{Source, Text, bom_length, read_more};

const BATCH_ROWS: usize = 8_192;

/// Where a file's rows are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct JsonLayout {
    /// The name of the file's encoding, or `None` for UTF-8.
    encoding: Option<String>,
    blocks: Vec<Block>,
}

pub(crate) struct JsonProfile {
    pub layout: JsonLayout,
    pub columns: IndexMap<String, Shape>,
    pub n_rows: usize,
}

/// A summary of one block's rows.
struct Summary {
    shape: Shape,
    n_rows: usize,
}

/// Reads a whole file once, to check its syntax and to summarise the values of each key.
pub(crate) fn profile(source: &dyn Source, n_threads: usize) -> Result<JsonProfile> {
    const SAMPLE_BYTES: usize = 4_096;
    let mut sample = Vec::new();
    read_more(&mut source.open(0)?, SAMPLE_BYTES, &mut sample)?;
    let encoding = Encoding::for_bom(&sample)
        .filter(|&(encoding, _)| encoding != UTF_8)
        .map(|(encoding, _)| encoding.name().to_owned());
    let text = Text::new(source, encoding.as_deref());
    sample.clear();
    read_more(&mut text.open(0)?, SAMPLE_BYTES, &mut sample)?;
    let (bom, sample) = sample.split_at(bom_length(&sample));
    let start = Position::START.after(bom);

    let MappedBlocks { mut blocks, tail, tail_start } = if is_array(sample) {
        // An array cannot be split at line ends, so it is one block.
        let mut tail = Vec::new();
        text.open(start.offset)?.read_to_end(&mut tail)?;
        MappedBlocks { blocks: Vec::new(), tail, tail_start: start }
    } else {
        map_blocks(text, start, n_threads, |text, _| Ok(whole_rows(text)), summarise)?
    };
    blocks.push((Block::from_text(tail_start, &tail), summarise(&tail, tail_start)?));

    let mut row_shape = Shape::Object(IndexMap::new());
    blocks.iter().for_each(|(_, summary)| row_shape.merge(&summary.shape));
    let Shape::Object(columns) = row_shape else { unreachable!("every row is an object") };
    let n_rows = blocks.iter().map(|(_, summary)| summary.n_rows).sum();
    let layout = JsonLayout { encoding, blocks: blocks.into_iter().map(|(block, _)| block).collect() };
    Ok(JsonProfile { layout, columns, n_rows })
}

/// Returns the length of the complete rows at the start of `text`.
///
/// A row ends where a line that closes an object is followed by a line that opens one. Within a row, there would be a
/// comma between the two objects.
fn whole_rows(text: &[u8]) -> usize {
    let mut line_starts = memchr::memrchr_iter(b'\n', text).map(|end| end + 1);
    let is_between_rows = |&start: &usize| {
        text[start..].trim_ascii_start().starts_with(b"{") && text[..start].trim_ascii_end().ends_with(b"}")
    };
    line_starts.find(is_between_rows).unwrap_or(0)
}

fn summarise(block: &[u8], start: Position) -> Result<Summary> {
    let (mut shape, rows) = (Shape::Unknown, split_rows(block, start)?);
    for row in &rows {
        if !row.get().starts_with('{') {
            return Err(error!("each row must be a JSON object, but one is {}", excerpt(row.get())));
        }
        shape.add(row, 0).map_err(|cause| error!("a row is not valid JSON: {cause}: {}", excerpt(row.get())))?;
    }
    Ok(Summary { shape, n_rows: rows.len() })
}

fn is_array(text: &[u8]) -> bool {
    text.trim_ascii_start().starts_with(b"[")
}

fn split_rows(block: &[u8], start: Position) -> Result<Vec<&RawValue>> {
    let rows = match is_array(block) {
        true => serde_json::from_slice(block),
        false => serde_json::Deserializer::from_slice(block).into_iter().collect(),
    };
    rows.map_err(|cause| {
        // The parser's message ends with a line number that counts from the start of the block, not of the file.
        let message = cause.to_string();
        let problem = message.split(" at line ").next().unwrap_or_default();
        error!(
            "line {} is not valid JSON at column {}: {problem}",
            start.line + cause.line().max(1) - 1,
            cause.column()
        )
    })
}

impl JsonLayout {
    /// Calls `emit` with the arrays and the number of rows of each batch in `range`, until it returns `Break`.
    ///
    /// `fields` are the keys to read, with their types.
    pub fn read(
        &self,
        source: &dyn Source,
        range: Range<u64>,
        fields: Vec<Field>,
        mut emit: impl FnMut(Vec<ArrayRef>, usize) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let builder = arrow_json::ReaderBuilder::new(Arc::new(Schema::new(fields)));
        // A key that holds both numbers and strings is text.
        let mut decoder = builder.with_batch_size(BATCH_ROWS).with_coerce_primitive(true).build_decoder()?;
        read_blocks(Text::new(source, self.encoding.as_deref()), &self.blocks, range, |block, start| {
            // The decoder accepts a sequence of objects, but not an array, so an array's rows are passed one at a time.
            let texts = match is_array(block) {
                true => split_rows(block, start)?.into_iter().map(|row| row.get().as_bytes()).collect(),
                false => vec![block],
            };
            let mut texts = texts.into_iter().peekable();
            while let Some(mut text) = texts.next() {
                while !text.is_empty() {
                    text = &text[decoder.decode(text)?..];
                    let n_rows = decoder.len();
                    if (n_rows == BATCH_ROWS || texts.peek().is_none())
                        && let Some(batch) = decoder.flush()?
                        && emit(batch.columns().to_vec(), n_rows)?.is_break()
                    {
                        return Ok(ControlFlow::Break(()));
                    }
                }
            }
            Ok(ControlFlow::Continue(()))
        })
    }
}
