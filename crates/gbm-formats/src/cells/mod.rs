//! The values of a column of text: what they look like, which type fits them all, and their conversion to that type.

mod builder;
mod look;
mod moment;
mod number;
mod stats;
mod style;

pub(crate) use self::builder::ColumnBuilder;
pub(crate) use self::look::{CellParser, Look};
pub(crate) use self::number::{DecimalMark, numbers_under_each_mark};
pub(crate) use self::stats::CellStats;
pub(crate) use self::style::{Doubt, Evidence, Style, choose_style};
