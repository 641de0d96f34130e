//! Reads Arrow columns in place, as numbers, as categories, or as sets of tokens.
//!
//! Equal values give equal results, whatever their physical type, chunking or dictionary encoding.

mod array_access;
pub mod canonical;
mod category;
mod column;
mod feature_type;
mod hashes;
mod input;
mod long_integers;
mod lookup;
mod names;
mod number;
mod reader;
mod reordered;
mod row_metadata;
mod rows;
pub mod survival;
mod token_sets;
mod tokenizer;
mod value;
mod words;

pub use array_access::text_at;
pub use category::{Categories, MISSING, number_text};
pub use column::{Column, kept, row_count};
pub use feature_type::FeatureType;
pub use hashes::{SameText, absorb, absorb_all, hash_rows};
pub use input::Input;
pub use long_integers::check_long_integers;
pub use lookup::{Lookup, factorize};
pub use names::{check_distinct, folded, natural_order};
pub use reader::Source;
pub use reordered::Order;
pub use row_metadata::{Dataset, append, swap, take};
pub use rows::{ChunkRows, Rows, rows_by_key};
pub use token_sets::{TokenSet, TokenSets, Vocabulary};
pub use tokenizer::Terms;
pub use value::{Cell, Value};
pub use words::{WORD, as_written, wordiness};
