//! Writes the names of tables and columns as SQL.

/// A table and its schema, as the database spells them.
#[derive(Clone, Debug, PartialEq)]
pub struct TableName {
    pub schema: String,
    pub table: String,
}

impl TableName {
    pub fn sql(&self) -> String {
        format!("{}.{}", quoted(&self.schema), quoted(&self.table))
    }
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn comma_separated(parts: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(parts).join(", ")
}
