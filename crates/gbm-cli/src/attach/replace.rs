//! Decides how `CREATE OR REPLACE TABLE` treats the table that exists, so that it loses nothing but its rows.

use datafusion::error::Result;

use super::Name;
use crate::failure::coded;

/// What a database finds out about the old table and the new one.
pub struct Comparison {
    /// What dropping the old table would lose or break, such as `the index by_day`.
    pub losses: Vec<String>,
    /// What makes a change of its rows reach further than the table, such as `the trigger audit`.
    pub side_effects: Vec<String>,
    /// Whether the old columns have the names of the new ones, in order, and hold their values unchanged.
    pub columns_fit: bool,
    /// Whether to keep the table if its columns fit, even with no `losses`: for a column that is `NOT NULL`, say.
    pub is_worth_keeping: bool,
}

#[derive(PartialEq)]
pub enum Replacement {
    /// Drop the table and create the new one.
    Recreate,
    /// Keep the table, and replace its rows.
    Refill,
}

impl Comparison {
    pub fn choose(mut self, table: &Name) -> Result<Replacement> {
        let reason = if !self.side_effects.is_empty() {
            format!("it has {}", self.side_effects.join(", "))
        } else if self.columns_fit && (self.is_worth_keeping || !self.losses.is_empty()) {
            return Ok(Replacement::Refill);
        } else if self.losses.is_empty() {
            return Ok(Replacement::Recreate);
        } else {
            self.losses.sort();
            self.losses.dedup();
            format!(
                "its columns would change, which would lose {}. To keep the table and replace only its rows, give the \
                 new columns the names, order and types of the old ones",
                self.losses.join(", ")
            )
        };
        let advice = "You can also write to another table, or change this one with the database's own client";
        Err(coded("2BP01", format!("cannot replace the table {}: {reason}. {advice}", table.table)))
    }
}
