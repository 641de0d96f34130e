//! Infers the type of a column of text cells, and converts the cells to that type.
//!
//! The [`parser`] gives each cell a [`class`], which says how the cell can be read. [`stats`] merges the classes of a
//! column. [`style`] chooses the column's decimal mark and date order, and the [`builder`] converts the cells.

mod builder;
mod class;
mod dates;
mod number;
mod parser;
mod stats;
mod style;

pub(crate) use self::builder::ColumnBuilder;
pub(crate) use self::class::CellClass;
pub(crate) use self::number::{DecimalMark, parse_with_each_mark};
pub(crate) use self::parser::CellParser;
pub(crate) use self::stats::CellStats;
pub(crate) use self::style::{Ambiguity, Evidence, Style, StyleEvidence, choose_style};
