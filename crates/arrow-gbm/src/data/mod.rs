//! Reads Arrow columns in place, as numbers, categories, or bags of words or tags.
//!
//! Equal values read the same whatever their physical type, chunking or dictionary.

mod bag;
pub(crate) mod canonical;
mod category;
mod column;
mod dataset;
mod family;
mod hashes;
mod input;
mod long_integers;
mod lookup;
mod names;
mod number;
mod regrouped;
mod rows;
mod source;
pub(crate) mod survival;
mod terms;
mod value;
mod words;

pub(crate) use bag::{Bag, Bags, Vocabulary};
pub(crate) use category::{Categories, MISSING, number_text};
pub use column::Column;
pub(crate) use column::{kept, row_count};
pub(crate) use dataset::{Dataset, append, swap, take};
pub(crate) use family::Family;
pub(crate) use hashes::{SameText, absorb, absorb_all, hash_rows};
pub(crate) use input::Input;
pub(crate) use long_integers::check_long_integers;
pub(crate) use lookup::{Lookup, factorize};
pub(crate) use names::{check_distinct, folded, natural_order};
pub(crate) use regrouped::Order;
pub(crate) use rows::{Places, Rows, rows_by_key};
pub(crate) use source::Source;
pub(crate) use terms::{Terms, text_at};
pub(crate) use value::Cell;
pub use value::Value;
pub(crate) use words::{WORD, as_written, wordiness};
