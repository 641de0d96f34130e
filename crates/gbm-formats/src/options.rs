//! The reader options of `CREATE EXTERNAL TABLE`.

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::cells::{CellParser, DecimalMark};
use crate::error::error;

/// The options that the user has given for a file. The reader detects the delimiter, the encoding and the other
/// properties that are left as `None`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ReadOptions {
    pub(crate) delimiter: Option<u8>,
    /// `None` if quotes are ordinary characters.
    pub(crate) quote: Option<u8>,
    pub(crate) escape: Option<u8>,
    pub(crate) comment: Option<u8>,
    pub(crate) terminator: Option<u8>,
    pub(crate) has_header: bool,
    pub(crate) skip_rows: Option<usize>,
    pub(crate) skip_footer: Option<usize>,
    pub(crate) truncated_rows: bool,
    pub(crate) newlines_in_values: bool,
    pub(crate) encoding: Option<String>,
    pub(crate) date_formats: Vec<String>,
    pub(crate) decimal_mark: Option<DecimalMark>,
    /// Regular expressions for the values that mean NULL.
    pub(crate) null_patterns: Vec<String>,
    pub(crate) sheet: Option<String>,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            delimiter: None,
            quote: Some(b'"'),
            escape: None,
            comment: None,
            terminator: None,
            has_header: true,
            skip_rows: None,
            skip_footer: None,
            truncated_rows: false,
            newlines_in_values: false,
            encoding: None,
            date_formats: Vec::new(),
            decimal_mark: None,
            null_patterns: Vec::new(),
            sheet: None,
        }
    }
}

impl ReadOptions {
    /// Sets one option, and returns `false` if the readers have no option of that name.
    pub fn set(&mut self, name: &str, value: &str) -> Result<bool> {
        let invalid = |expected: &str| error!("the option {name} must be {expected}, not '{value}'");
        let flag = || value.to_lowercase().parse().map_err(|_| invalid("true or false"));
        let n_lines = || value.parse().map_err(|_| invalid("a number of lines"));
        // A character may be given as its ASCII code, as itself, or as `\t`.
        let character = || match (value.parse(), value.as_bytes()) {
            (Ok(code @ ..=127), _) | (_, &[code]) => Ok(code),
            (_, br"\t") => Ok(b'\t'),
            _ => Err(invalid("one ASCII character")),
        };
        let whole_value = |word: &str| format!("^{}$", regex::escape(word.trim()));
        match name {
            "delimiter" => self.delimiter = Some(character()?),
            "quote" => self.quote = (!value.is_empty()).then(character).transpose()?,
            "escape" => self.escape = Some(character()?),
            "comment" => self.comment = Some(character()?),
            "terminator" => self.terminator = Some(character()?),
            "has_header" => self.has_header = flag()?,
            "skip_rows" => self.skip_rows = Some(n_lines()?),
            "skip_footer" => self.skip_footer = Some(n_lines()?),
            "truncated_rows" => self.truncated_rows = flag()?,
            "newlines_in_values" => self.newlines_in_values = flag()?,
            "encoding" => {
                let encoding = Encoding::for_label_no_replacement(value.as_bytes());
                let encoding = encoding.ok_or_else(|| invalid("an encoding such as 'windows-1252' or 'utf-16'"))?;
                self.encoding = Some(encoding.name().into());
            }
            "date_format" | "datetime_format" | "timestamp_format" | "timestamp_tz_format" => {
                self.date_formats.push(value.into());
            }
            "decimal_mark" => {
                self.decimal_mark = Some(match value {
                    "." => DecimalMark::Point,
                    "," => DecimalMark::Comma,
                    _ => return Err(invalid("'.' or ','")),
                });
            }
            "null_values" => self.null_patterns.extend(value.split(',').map(whole_value)),
            "null_value" => self.null_patterns.push(whole_value(value)),
            "null_regex" => self.null_patterns.push(value.into()),
            "sheet" => self.sheet = Some(value.into()),
            _ => return Ok(false),
        }
        // This reports an invalid date format or pattern.
        self.cell_parser()?;
        Ok(true)
    }

    pub(crate) fn cell_parser(&self) -> Result<CellParser> {
        CellParser::compile(&self.null_patterns, &self.date_formats)
    }
}
