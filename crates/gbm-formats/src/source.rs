//! Opens a file's bytes, and decodes them to UTF-8.

use std::io::{self, Read};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::Result;

/// A file that can be read more than once.
pub trait Source: Sync {
    /// Returns the file's bytes from `offset` on, decompressed. A compressed file is only ever opened at 0.
    fn open(&self, offset: u64) -> io::Result<Box<dyn Read + Send + '_>>;

    /// Returns whether the file is compressed, and so must be read from its start.
    fn is_compressed(&self) -> bool;
}

impl Source for Vec<u8> {
    fn open(&self, offset: u64) -> io::Result<Box<dyn Read + Send + '_>> {
        Ok(Box::new(self.get(offset as usize..).unwrap_or_default()))
    }

    fn is_compressed(&self) -> bool {
        false
    }
}

/// A file's text in UTF-8. Offsets count the bytes of that text, so they match the file's own offsets only if the file
/// is uncompressed UTF-8.
#[derive(Clone, Copy)]
pub(crate) struct Text<'a> {
    pub source: &'a dyn Source,
    /// The file's encoding, or `None` for UTF-8.
    pub encoding: Option<&'static Encoding>,
}

impl<'a> Text<'a> {
    /// `encoding` is the name of the file's encoding, or `None` for UTF-8.
    pub fn new(source: &'a dyn Source, encoding: Option<&str>) -> Self {
        Self { source, encoding: encoding.and_then(|name| Encoding::for_label(name.as_bytes())) }
    }

    /// Returns whether reading can begin at any offset without decoding the bytes before it.
    pub fn is_seekable(&self) -> bool {
        self.encoding.is_none() && !self.source.is_compressed()
    }

    pub fn open(&self, offset: u64) -> Result<Box<dyn Read + Send + 'a>> {
        if self.is_seekable() {
            return Ok(self.source.open(offset)?);
        }
        let mut text = self.source.open(0)?;
        if self.encoding.is_some() {
            text = Box::new(DecodeReaderBytesBuilder::new().encoding(self.encoding).build(text));
        }
        io::copy(&mut text.by_ref().take(offset), &mut io::sink())?;
        Ok(text)
    }
}

/// Appends up to `n_bytes` to `buffer`, and returns whether the reader has ended.
pub(crate) fn read_more(reader: &mut dyn Read, n_bytes: usize, buffer: &mut Vec<u8>) -> Result<bool> {
    Ok(reader.take(n_bytes as u64).read_to_end(buffer)? < n_bytes)
}

/// Returns the length of the byte-order mark at the start of `text`, or 0 if there is none.
pub(crate) fn bom_length(text: &[u8]) -> usize {
    Encoding::for_bom(text).map_or(0, |(_, length)| length)
}
