//! Summarises a column's cells, and infers the column's type. The summaries of blocks and of files merge exactly.

use arrow_schema::{DataType, TimeUnit};

use super::class::{CellClass, flag, reading};
use crate::error::excerpt;

/// A column with more text cells than this is certainly text, so its remaining cells are not classified.
const MAX_STRAY_TEXTS: usize = 8;
/// The user is told why a column is text only if it has at least this many typed cells for each text cell.
const MIN_TYPED_PER_TEXT: usize = 5;

#[derive(Clone, Debug)]
pub(crate) struct CellStats {
    /// The readings that fit every cell that is not text.
    pub(super) readings: u8,
    /// The flags that any cell has.
    pub(super) flags: u16,
    /// The number of cells that are text. Counting stops once this exceeds [`MAX_STRAY_TEXTS`].
    n_texts: usize,
    /// The number of cells that are numbers, dates, times or booleans.
    n_typed: usize,
    /// The start of the first cell that is text, for the warning.
    first_text: Option<String>,
}

impl Default for CellStats {
    fn default() -> Self {
        Self { readings: reading::ANY, flags: 0, n_texts: 0, n_typed: 0, first_text: None }
    }
}

impl CellStats {
    /// Adds a cell. `classify` is not called once the column is certainly text.
    #[inline]
    pub fn add(&mut self, cell: &str, classify: impl FnOnce(&str) -> CellClass) {
        if self.n_texts > MAX_STRAY_TEXTS {
            return;
        }
        let class = classify(cell);
        self.flags |= class.flags;
        if class.is_text() {
            self.n_texts += 1;
            self.first_text.get_or_insert_with(|| excerpt(cell));
        } else {
            self.readings &= class.readings;
            self.n_typed += usize::from(class.flags & flag::VALUE);
        }
    }

    /// Adds the cells of a later block or file.
    pub fn merge(&mut self, later: &Self) {
        self.readings &= later.readings;
        self.flags |= later.flags;
        self.n_texts += later.n_texts;
        self.n_typed += later.n_typed;
        self.first_text = self.first_text.take().or_else(|| later.first_text.clone());
    }

    /// Makes the column text, whatever its values are.
    pub fn keep_as_text(&mut self) {
        self.n_texts = MAX_STRAY_TEXTS + 1;
    }

    /// Returns whether every cell is NULL.
    pub fn is_empty(&self) -> bool {
        self.flags == 0
    }

    /// Returns whether some cell has one of these flags.
    pub(super) fn has(&self, flags: u16) -> bool {
        self.flags & flags != 0
    }

    /// Returns whether one of these readings fits every cell.
    pub(super) fn fits(&self, readings: u8) -> bool {
        self.n_texts == 0 && self.readings & readings != 0
    }

    /// Returns the type that holds every cell without loss. The decimal mark must already have been chosen.
    pub fn data_type(&self) -> DataType {
        let is_date = self.fits(reading::DATE) && !(self.has(flag::ZONED_TIME) && self.has(flag::LOCAL_TIME));
        let is_number = self.fits(reading::NUMBER) && self.has(flag::CLEAR_NUMBER) && !self.has(flag::CODE);
        match () {
            _ if self.is_empty() => DataType::Null,
            _ if !self.has(flag::VALUE) => DataType::Utf8,
            _ if is_date && (!is_number || self.fits(reading::CUSTOM_DATE)) => self.date_type(),
            _ if is_number && !self.has(flag::FLOAT) => DataType::Int64,
            _ if is_number && !self.has(flag::LONG_INTEGER) => DataType::Float64,
            _ if self.fits(reading::BOOLEAN) => DataType::Boolean,
            _ if self.fits(reading::TIME_OF_DAY) => DataType::Time64(TimeUnit::Nanosecond),
            _ => DataType::Utf8,
        }
    }

    fn date_type(&self) -> DataType {
        let zone = self.has(flag::ZONED_TIME).then(|| "UTC".into());
        match (self.has(flag::NANOSECONDS), self.has(flag::DISTANT_YEAR)) {
            _ if !self.has(flag::ZONED_TIME | flag::LOCAL_TIME) => DataType::Date32,
            (false, _) => DataType::Timestamp(TimeUnit::Microsecond, zone),
            (true, false) => DataType::Timestamp(TimeUnit::Nanosecond, zone),
            (true, true) => DataType::Utf8,
        }
    }

    /// Returns why the column is text, if it would be numbers or dates but for a few cells.
    pub fn why_text(&self) -> Option<String> {
        let is_mostly_typed =
            self.n_texts <= MAX_STRAY_TEXTS && self.n_typed >= MIN_TYPED_PER_TEXT * self.n_texts && self.readings != 0;
        if !is_mostly_typed || self.has(flag::CODE) || self.data_type() != DataType::Utf8 {
            return None;
        }
        Some(match &self.first_text {
            Some(text) => format!("it holds '{text}'. If that stands for NULL, name it in the option null_values"),
            None if self.has(flag::LONG_INTEGER) => {
                "it holds decimals, and whole numbers that a float would round".into()
            }
            None if self.has(flag::ZONED_TIME) => "only some of its times have a zone".into(),
            None => return None,
        })
    }
}
