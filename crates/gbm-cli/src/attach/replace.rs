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
    /// How the columns would change. `None` if they keep their names and order, and the old types hold the new values.
    pub column_change: Option<String>,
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

/// Describes a column whose type would change.
pub fn type_change(column: &str, old_type: &str, new_type: &str) -> String {
    match old_type.eq_ignore_ascii_case(new_type) {
        true => format!("{column} would be another kind of {old_type}"),
        false => format!("{column} would be {new_type} and not {old_type}"),
    }
}

/// Describes columns whose names or order would change.
pub fn name_change<'a>(old_names: impl Iterator<Item = &'a str>) -> String {
    format!("they are now {}", Vec::from_iter(old_names).join(", "))
}

impl Comparison {
    pub fn choose(mut self, table: &Name) -> Result<Replacement> {
        let reason = if !self.side_effects.is_empty() {
            format!("it has {}", self.side_effects.join(", "))
        } else if self.losses.is_empty() && (self.column_change.is_some() || !self.is_worth_keeping) {
            return Ok(Replacement::Recreate);
        } else if let Some(change) = self.column_change {
            self.losses.sort();
            self.losses.dedup();
            format!(
                "its columns would change ({change}), which would lose {}. To keep the table and replace only its \
                 rows, give the new columns the names, order and types of the old ones",
                self.losses.join(", ")
            )
        } else {
            return Ok(Replacement::Refill);
        };
        let advice = "You can also write to another table, or change this one with the database's own client";
        Err(coded("2BP01", format!("cannot replace the table {}: {reason}. {advice}", table.table)))
    }
}
