//! The fast path for splitting plain rows, which make up most files. It is several times as fast as the `csv` crate,
//! which reads all other rows.
//!
//! In a plain row, quotes appear only at the two ends of a field, and no field has a line break. [`split_rows`] and
//! [`well_quoted_rows`] both stop at the first row that they cannot handle, and leave any error to the slow path.

use std::ops::Range;

use super::dialect::Dialect;
use crate::Result;

const CHUNK_BYTES: usize = u64::BITS as usize;

/// Iterates over the offsets at which a text has one of the `wanted` bytes. It is faster than `memchr` if they are
/// dense.
struct Offsets<'a, const N: usize> {
    text: &'a [u8],
    wanted: [u8; N],
    chunk_start: usize,
    /// A bit for each wanted byte of the current chunk that has not been returned yet.
    bits: u64,
}

impl<'a, const N: usize> Offsets<'a, N> {
    fn new(text: &'a [u8], wanted: [u8; N]) -> Self {
        Self { text, wanted, chunk_start: 0, bits: wanted_bits(text, wanted) }
    }
}

impl<const N: usize> Iterator for Offsets<'_, N> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.bits == 0 {
            self.chunk_start += CHUNK_BYTES;
            self.bits = wanted_bits(self.text.get(self.chunk_start..)?, self.wanted);
        }
        let offset = self.chunk_start + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        Some(offset)
    }
}

/// Returns a mask with one bit for each byte of the first chunk of `text`. A bit is set if its byte is wanted.
#[inline]
fn wanted_bits<const N: usize>(text: &[u8], wanted: [u8; N]) -> u64 {
    // Multiplying by this moves the lowest bit of each of eight bytes into the top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let flag = |byte: u8| wanted.iter().fold(0, |any_match, &other| any_match | u8::from(byte == other));
    let Some(chunk) = text.first_chunk::<CHUNK_BYTES>() else {
        return text.iter().rev().fold(0, |bits, &byte| bits << 1 | u64::from(flag(byte)));
    };
    let mut flags = [0; CHUNK_BYTES];
    flags.iter_mut().zip(chunk).for_each(|(is_wanted, &byte)| *is_wanted = flag(byte));
    let words = flags.as_chunks::<8>().0.iter().map(|&word| u64::from_le_bytes(word));
    words.rev().fold(0, |bits, word| bits << 8 | word.wrapping_mul(GATHER) >> 56)
}

fn allows_plain_rows(dialect: &Dialect) -> bool {
    matches!(dialect, Dialect { escape: None, comment: None, terminator: None, .. })
        && dialect.delimiter.is_ascii()
        && dialect.quote.is_none_or(|quote| quote.is_ascii())
}

/// Calls `visit` with the byte range of each row, and the byte ranges of the row's `width` fields.
///
/// Returns the length of the text that was split, which ends before the first row that is not plain.
#[inline]
pub(super) fn split_rows(
    text: &[u8],
    dialect: &Dialect,
    width: usize,
    mut visit: impl FnMut(Range<usize>, &[Range<usize>]) -> Result<()>,
) -> Result<usize> {
    if !allows_plain_rows(dialect) {
        return Ok(0);
    }
    let Dialect { delimiter, quote, .. } = *dialect;
    let mut offsets = Offsets::new(text, [delimiter, b'\n', b'\r', quote.unwrap_or(delimiter)]);
    let (mut fields, mut n_fields, mut row_start, mut field_start) = (vec![0..0; width], 0, 0, 0);
    while let (Some(mut end), Some(field)) = (offsets.next(), fields.get_mut(n_fields)) {
        *field = field_start..end;
        if Some(text[end]) == quote {
            let Some(closing) = offsets.find(|&offset| text[offset] != delimiter) else { break };
            let is_whole_field = end == field_start && Some(text[closing]) == quote;
            if !is_whole_field || offsets.next() != Some(closing + 1) || Some(text[closing + 1]) == quote {
                break;
            }
            (*field, end) = (field_start + 1..closing, closing + 1);
        }
        (n_fields, field_start) = (n_fields + 1, end + 1);
        if text[end] != delimiter {
            match n_fields {
                // The line is empty, or this is the second byte of `\r\n`.
                _ if end == row_start => {}
                _ if n_fields == width => visit(row_start..end, &fields)?,
                _ => break,
            }
            (n_fields, row_start) = (0, field_start);
        }
    }
    Ok(row_start)
}

/// Returns the length of some complete rows at the start of `text`, in which every quote begins or ends a field.
pub(super) fn well_quoted_rows(text: &[u8], dialect: &Dialect) -> usize {
    let (Some(quote), true) = (dialect.quote, allows_plain_rows(dialect) && !dialect.is_padded) else { return 0 };
    // A doubled quote counts as the end of one quoted part and the start of the next.
    let is_boundary = |byte: u8| [dialect.delimiter, b'\n', b'\r', quote].contains(&byte);
    let (mut quotes, mut n_checked) = (Offsets::new(text, [quote]), text.len());
    while let Some(opening) = quotes.next() {
        let is_closed = quotes.next().and_then(|closing| text.get(closing + 1)).is_some_and(|&byte| is_boundary(byte));
        if !is_closed || (opening > 0 && !is_boundary(text[opening - 1])) {
            n_checked = opening;
            break;
        }
    }
    // The position `n_checked` is outside quotes, so walking backwards from it finds the last line end outside quotes.
    let mut is_quoted = false;
    let ends_row = |&byte: &u8| {
        is_quoted ^= byte == quote;
        !is_quoted && dialect.is_line_end(byte)
    };
    text[..n_checked].iter().rposition(ends_row).map_or(0, |last| last + 1)
}
