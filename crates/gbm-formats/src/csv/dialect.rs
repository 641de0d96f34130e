//! Detects a CSV file's encoding and delimiter, from the options and from a sample of the file's start.

use csv::{ByteRecord, ReaderBuilder, Terminator};
use encoding_rs::UTF_8;
use serde::{Deserialize, Serialize};

use crate::source::{Source, Text, read_more};
use crate::{ReadOptions, Result};

const SAMPLE_BYTES: usize = 1 << 20;
const MAX_SAMPLE_BYTES: usize = 64 << 20;
/// The sample grows until it has this many lines, so that it holds the header of a very wide table and some rows.
const MIN_SAMPLE_LINES: usize = 8;
/// The delimiters that can be detected. Those that are rarest within names and values come first. The sniffer also
/// suggests spaces and slashes, but a single column of text is full of those.
const DELIMITERS: &[u8] = b"\t;|,";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub comment: Option<u8>,
    /// `None` for any of the usual line ends.
    pub terminator: Option<u8>,
    /// Whether a space follows each delimiter.
    pub is_padded: bool,
}

impl Dialect {
    pub fn new(delimiter: u8, options: &ReadOptions) -> Self {
        let ReadOptions { quote, escape, comment, terminator, .. } = *options;
        Self { delimiter, quote, escape: escape.filter(|_| escape != quote), comment, terminator, is_padded: false }
    }

    pub fn reader<'a>(&self, text: &'a [u8]) -> csv::Reader<&'a [u8]> {
        let mut builder = ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(self.delimiter);
        builder.quoting(self.quote.is_some()).quote(self.quote.unwrap_or(b'"')).escape(self.escape);
        builder.comment(self.comment).terminator(self.terminator.map_or(Terminator::CRLF, Terminator::Any));
        builder.from_reader(text)
    }

    pub fn is_line_end(&self, byte: u8) -> bool {
        self.terminator.map_or(matches!(byte, b'\n' | b'\r'), |terminator| byte == terminator)
    }

    pub fn has_quote(&self, text: &[u8]) -> bool {
        self.quote.is_some_and(|quote| memchr::memchr(quote, text).is_some())
    }
}

/// The start of a file's text.
pub(super) struct Sample {
    pub text: Vec<u8>,
    pub is_whole_file: bool,
    /// The name of the file's encoding, or `None` for UTF-8.
    pub encoding: Option<String>,
    /// Whether the encoding was guessed from byte frequencies, rather than given by an option or a byte-order mark.
    pub is_encoding_guessed: bool,
}

impl Sample {
    pub fn read(source: &dyn Source, options: &ReadOptions) -> Result<Self> {
        let (bytes, is_whole_file) = first_lines(Text::new(source, None))?;
        let (encoding, is_encoding_guessed) = match &options.encoding {
            Some(name) => (name.as_str(), false),
            None => {
                // The sample may end in the middle of a character, so it is cut at its last ASCII byte.
                let last_ascii = bytes.iter().rposition(u8::is_ascii).filter(|_| !is_whole_file);
                let detected = csv_nose::detect_encoding(&bytes[..last_ascii.unwrap_or(bytes.len())]);
                (detected.name, !detected.is_utf8 && !detected.has_bom)
            }
        };
        let encoding = (encoding != UTF_8.name()).then(|| encoding.to_owned());
        let (text, is_whole_file) = match &encoding {
            Some(name) => first_lines(Text::new(source, Some(name)))?,
            None => (bytes, is_whole_file),
        };
        Ok(Self { text, is_whole_file, encoding, is_encoding_guessed })
    }
}

/// Returns the start of the text, and whether that is all of it.
fn first_lines(text: Text) -> Result<(Vec<u8>, bool)> {
    let (mut reader, mut sample) = (text.open(0)?, Vec::new());
    loop {
        let has_ended = read_more(&mut reader, SAMPLE_BYTES.max(sample.len()), &mut sample)?;
        let has_enough = memchr::memchr2_iter(b'\n', b'\r', &sample).nth(MIN_SAMPLE_LINES).is_some();
        if has_ended || has_enough || sample.len() >= MAX_SAMPLE_BYTES {
            return Ok((sample, has_ended));
        }
    }
}

/// Returns the delimiter of the table in `text`. `default_dialect` has the delimiter that the file's extension
/// suggests.
pub(super) fn find_delimiter(text: &[u8], default_dialect: &Dialect) -> u8 {
    const SNIFFED_BYTES: usize = 64 << 10;
    // The sniffer prefers many columns to few, so it would split `1,a;b;c` into three. It is therefore used only if no
    // delimiter splits the rows evenly, as in a file with a title.
    if let Some(delimiter) = even_delimiter(text, default_dialect) {
        return delimiter;
    }
    let sample = String::from_utf8_lossy(&text[..text.len().min(SNIFFED_BYTES)]);
    let sniffed = csv_nose::Sniffer::new().sniff_bytes(sample.as_bytes()).ok().filter(|sniffed| sniffed.num_fields > 1);
    let delimiter = sniffed.map(|sniffed| sniffed.dialect.delimiter);
    delimiter.filter(|delimiter| DELIMITERS.contains(delimiter)).unwrap_or(default_dialect.delimiter)
}

/// Returns a delimiter that splits the header and each of the first rows into the same number of fields.
fn even_delimiter(text: &[u8], default_dialect: &Dialect) -> Option<u8> {
    const N_ROWS: usize = 20;
    let first_line = text.split(|&byte| default_dialect.is_line_end(byte)).next()?;
    let candidates = DELIMITERS.iter().filter(|delimiter| first_line.contains(delimiter));
    let even = candidates.filter_map(|&delimiter| {
        let reader = Dialect { delimiter, ..default_dialect.clone() }.reader(text);
        let rows: Vec<ByteRecord> = reader.into_byte_records().take(N_ROWS).flatten().collect();
        // A delimiter that appears only inside quoted fields leaves quotes in the fields, so it is the last choice.
        let cuts_quotes = rows.first().is_some_and(|header| default_dialect.has_quote(header.as_slice()));
        rows.iter().all(|row| row.len() > 1 && row.len() == rows[0].len()).then_some((delimiter, cuts_quotes))
    });
    even.min_by_key(|&(_, cuts_quotes)| cuts_quotes).map(|(delimiter, _)| delimiter)
}
