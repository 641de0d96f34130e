//! Decides how `CREATE OR REPLACE TABLE` treats an existing table, so that the table loses nothing but its rows.

use datafusion::error::Result;
use gbm_postgres_types::{SqlState, sql_error};

use super::names::TableName;

/// The differences between the old table and the new one. Each string is a phrase for an error message.
pub struct Comparison {
    /// What dropping the old table would lose or break, such as `the index by_day`.
    pub losses: Vec<String>,
    /// What would make a change of the old table's rows affect other data, such as `the trigger audit`.
    pub side_effects: Vec<String>,
    /// How the columns would change. It is `None` if their names and order stay, and the old types hold the new values.
    pub column_change: Option<String>,
    /// Whether to keep the old table even if there are no `losses`, for example because a column is `NOT NULL`.
    /// This applies only if the columns do not change.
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
    /// Returns how to replace the table, or an error if either way would lose or change something besides its rows.
    pub fn choose(mut self, table: &TableName) -> Result<Replacement> {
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
        Err(sql_error(
            SqlState::DEPENDENT_OBJECTS_STILL_EXIST,
            format!("cannot replace the table {}: {reason}. {advice}", table.table),
        ))
    }
}
