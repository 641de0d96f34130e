//! Reads Arrow columns in place, as numbers, as categories, or as sets of tokens.
//!
//! Equal values give equal results, whatever their physical type, chunking or dictionary encoding.

mod array_access;
pub mod canonical;
mod category;
mod column;
mod duration;
mod embedding;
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
mod spelling;
pub mod survival;
mod token_sets;
mod tokenizer;
mod value;
mod words;

pub use array_access::text_at;
pub use category::{Categories, MISSING_CODE, format_number};
pub use column::{Column, flatten_and_exclude, row_count};
pub use duration::{DurationUnit, parse_duration};
pub use feature_type::FeatureType;
pub use hashes::{TextEquality, hash_rows, mix_number, mix_numbers};
pub use input::FeatureInput;
pub use long_integers::check_long_integers;
pub use lookup::{CategoryLookup, factorize};
pub use names::{check_distinct_names, natural_order, trim_and_lowercase};
pub use reader::ColumnReader;
pub use reordered::ReadOrder;
pub use row_metadata::{RowMetadata, append_rows, swap_rows, take_rows};
pub use rows::{ChunkRows, Rows, rows_by_key};
pub use spelling::{is_missing_marker, normalise_spelling};
pub use token_sets::{TokenSet, TokenSets, Vocabulary};
pub use tokenizer::Tokenizer;
pub use value::{Value, ValueData};
pub use words::{UNITS_PER_WORD, display_token, estimate_word_units};
