//! A summary of a column's cells, from which its type follows. The summaries of blocks and of files merge exactly.

use arrow_schema::{DataType, TimeUnit};

use super::look::{Look, feature, reading};
use crate::error::excerpt;

/// A column with more cells of text than this is plainly text, and its other cells are not looked at.
const MAX_STRAYS: usize = 8;

#[derive(Clone, Debug)]
pub(crate) struct CellStats {
    /// The readings that fit every cell that is not text.
    pub(super) readings: u8,
    pub(super) features: u16,
    /// The number of cells that are text, up to a little past [`MAX_STRAYS`].
    n_texts: usize,
    /// The number of cells that are numbers, dates, times or booleans.
    n_typed: usize,
    first_text: Option<String>,
}

impl Default for CellStats {
    fn default() -> Self {
        Self { readings: reading::ANY, features: 0, n_texts: 0, n_typed: 0, first_text: None }
    }
}

impl CellStats {
    /// Adds a cell. `look` is called only while the cell could still matter.
    #[inline]
    pub fn add(&mut self, cell: &str, look: impl FnOnce(&str) -> Look) {
        if self.n_texts > MAX_STRAYS {
            return;
        }
        let look = look(cell);
        self.features |= look.features;
        if look.is_text() {
            self.n_texts += 1;
            self.first_text.get_or_insert_with(|| excerpt(cell));
        } else {
            self.readings &= look.readings;
            self.n_typed += usize::from(look.features & feature::VALUE);
        }
    }

    /// Adds the cells of a later block or file.
    pub fn merge(&mut self, later: &Self) {
        self.readings &= later.readings;
        self.features |= later.features;
        self.n_texts += later.n_texts;
        self.n_typed += later.n_typed;
        self.first_text = self.first_text.take().or_else(|| later.first_text.clone());
    }

    /// Makes the column text, whatever its values look like.
    pub fn keep_as_text(&mut self) {
        self.n_texts = MAX_STRAYS + 1;
    }

    pub fn is_empty(&self) -> bool {
        self.features == 0
    }

    pub(super) fn has(&self, features: u16) -> bool {
        self.features & features != 0
    }

    pub(super) fn fits(&self, readings: u8) -> bool {
        self.n_texts == 0 && self.readings & readings != 0
    }

    /// Returns the type that holds every cell and loses nothing. The decimal mark must have been settled.
    pub fn data_type(&self) -> DataType {
        let is_date = self.fits(reading::DATE) && !(self.has(feature::ZONED_TIME) && self.has(feature::LOCAL_TIME));
        let is_number = self.fits(reading::NUMBER) && self.has(feature::CLEAR_NUMBER) && !self.has(feature::CODE);
        match () {
            _ if self.is_empty() => DataType::Null,
            _ if !self.has(feature::VALUE) => DataType::Utf8,
            _ if is_date && (!is_number || self.fits(reading::GIVEN_DATE)) => self.moment_type(),
            _ if is_number && !self.has(feature::FLOAT) => DataType::Int64,
            _ if is_number && !self.has(feature::LONG_INTEGER) => DataType::Float64,
            _ if self.fits(reading::BOOLEAN) => DataType::Boolean,
            _ if self.fits(reading::TIME_OF_DAY) => DataType::Time64(TimeUnit::Nanosecond),
            _ => DataType::Utf8,
        }
    }

    fn moment_type(&self) -> DataType {
        let zone = self.has(feature::ZONED_TIME).then(|| "UTC".into());
        match (self.has(feature::NANOSECONDS), self.has(feature::DISTANT_YEAR)) {
            _ if !self.has(feature::ZONED_TIME | feature::LOCAL_TIME) => DataType::Date32,
            (false, _) => DataType::Timestamp(TimeUnit::Microsecond, zone),
            (true, false) => DataType::Timestamp(TimeUnit::Nanosecond, zone),
            (true, true) => DataType::Utf8,
        }
    }

    /// Returns why the column is text, if it comes close to being numbers or dates.
    pub fn why_text(&self) -> Option<String> {
        let is_mostly_typed = self.n_texts <= MAX_STRAYS && self.n_typed >= 5 * self.n_texts && self.readings != 0;
        if !is_mostly_typed || self.has(feature::CODE) || self.data_type() != DataType::Utf8 {
            return None;
        }
        Some(match &self.first_text {
            Some(text) => format!("it holds '{text}'. If that stands for NULL, name it in the option null_values"),
            None if self.has(feature::LONG_INTEGER) => {
                "it holds decimals, and whole numbers that a float would round".into()
            }
            None if self.has(feature::ZONED_TIME) => "only some of its times have a zone".into(),
            None => return None,
        })
    }
}
