//! Derives numbers that trees can split on from free text and tags.
//! They are fitted afresh to each set of training rows.
//!
//! A tree can use only a few terms, but a text has thousands that each tell a little. So a row gets a flag for each of
//! the most useful terms, a linear score of all its terms from a ridge regression, and its number of terms.

mod encode;
mod keys;
mod ridge;
mod term_sums;

pub(crate) use encode::encode_text_features;
