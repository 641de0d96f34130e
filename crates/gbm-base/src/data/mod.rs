//! Reads Arrow columns in place, as numbers, categories, or bags of words or tags.
//!
//! Equal values read the same whatever their physical type, chunking or dictionary.

mod bag;
pub mod canonical;
mod category;
mod column;
mod dataset;
mod feature_type;
mod hashes;
mod input;
mod long_integers;
mod lookup;
mod names;
mod number;
mod regrouped;
mod rows;
mod source;
pub mod survival;
mod terms;
mod value;
mod words;

pub use bag::{TokenSet, TokenSets, Vocabulary};
pub use category::{Categories, MISSING, number_text};
pub use column::{Column, kept, row_count};
pub use dataset::{Dataset, append, swap, take};
pub use feature_type::FeatureType;
pub use hashes::{SameText, absorb, absorb_all, hash_rows};
pub use input::Input;
pub use long_integers::check_long_integers;
pub use lookup::{Lookup, factorize};
pub use names::{check_distinct, folded, natural_order};
pub use regrouped::Order;
pub(crate) use rows::Places;
pub use rows::{Rows, rows_by_key};
pub use source::Source;
pub use terms::{Terms, text_at};
pub use value::{Cell, Value};
pub use words::{WORD, as_written, wordiness};
