//! Finds what `CREATE OR REPLACE TABLE` would do to a SQLite table.
//!
//! SQLite stores constraints, views and triggers only as the text of their statements, so that text is searched for
//! words.

use datafusion::common::exec_datafusion_err;
use datafusion::sql::sqlparser::dialect::SQLiteDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer, Whitespace};
use rusqlite::Connection;

use super::columns::{Declaration, DeclaredType, declarations, is_view};
use super::connection::SqliteResult;
use crate::database::change::{Definition, NewColumn};
use crate::database::names::TableName;
use crate::database::replace::{Comparison, name_change, type_change};

/// The keywords of `CREATE TABLE` that add something besides columns, each with a phrase for what it adds.
const CLAUSES: [(&str, &str); 9] = [
    ("AS", "its generated columns"),
    ("CHECK", "its checks"),
    ("COLLATE", "its collations"),
    ("DEFAULT", "its defaults"),
    ("PRIMARY", "its primary key"),
    ("REFERENCES", "its foreign keys"),
    ("STRICT", "its strict typing"),
    ("UNIQUE", "its unique keys"),
    ("VIRTUAL", "the module of the virtual table"),
];

/// Returns the other tables that have a foreign key to this one.
pub fn referring_tables(connection: &Connection, table: &TableName) -> SqliteResult<Vec<String>> {
    let mut query = connection.prepare(
        r#"SELECT DISTINCT child.name FROM sqlite_schema child, pragma_foreign_key_list(child.name) foreign_key
           WHERE child.type = 'table' AND foreign_key."table" = ?1 COLLATE NOCASE AND child.name != ?1 COLLATE NOCASE"#,
    )?;
    let names = query.query_map([&table.table], |row| row.get(0))?;
    Ok(names.collect::<Result<_, _>>()?)
}

/// Compares a table with the one that is to replace it.
pub fn compare(connection: &Connection, table: &TableName, definition: &Definition) -> SqliteResult<Comparison> {
    if is_view(connection, table)? {
        return Err(exec_datafusion_err!("cannot replace {}: it is a view", table.table).into());
    }
    let (old_columns, new_columns) = (declarations(connection, table)?, &definition.columns);
    let children = referring_tables(connection, table)?;
    let mut side_effects = Vec::from_iter(children.iter().map(|child| format!("a foreign key from the table {child}")));
    let (mut losses, mut dependents) = (Vec::new(), Vec::new());
    let mut query = connection.prepare("SELECT type, name, tbl_name, sql FROM sqlite_schema WHERE sql IS NOT NULL")?;
    let mut objects = query.query([])?;
    while let Some(object) = objects.next()? {
        let (kind, name, parent, sql): (String, String, String, String) = object.try_into()?;
        match (kind.as_str(), parent.eq_ignore_ascii_case(&table.table)) {
            ("table", true) => losses.extend(tokenize(&sql)?.iter().filter_map(describe_clause).map(String::from)),
            ("index", true) => losses.push(format!("the index {name}")),
            ("trigger", true) => side_effects.push(format!("the trigger {name}")),
            ("view" | "trigger", false) if mentions(&sql, table)? => dependents.push(format!("the {kind} {name}")),
            _ => {}
        }
    }
    let mut pairs = old_columns.iter().zip(new_columns);
    let has_same_names = old_columns.len() == new_columns.len()
        && pairs.clone().all(|(old, new)| old.name.eq_ignore_ascii_case(&new.name));
    let is_worth_keeping = !dependents.is_empty() || old_columns.iter().any(|column| column.is_not_null);
    // Views and triggers that use the table survive its replacement, but they would break if its columns changed.
    if !has_same_names {
        losses.append(&mut dependents);
    }
    let column_change = match has_same_names {
        true => pairs
            .find(|(old, new)| old.is_generated || !can_store(old, new, definition.is_declared))
            .map(|(old, new)| type_change(&old.name, &old.sql_type, &new.sql_type)),
        false => Some(name_change(old_columns.iter().map(|column| column.name.as_str()))),
    };
    Ok(Comparison { losses, side_effects, column_change, is_worth_keeping })
}

fn tokenize(sql: &str) -> SqliteResult<Vec<Token>> {
    Ok(Tokenizer::new(&SQLiteDialect {}, sql).tokenize()?)
}

/// Returns the phrase for a token of `CREATE TABLE`, if the token is a comment or begins one of the [`CLAUSES`].
fn describe_clause(token: &Token) -> Option<&'static str> {
    match token {
        Token::Word(word) if word.quote_style.is_none() => {
            CLAUSES.iter().find(|(keyword, _)| word.value.eq_ignore_ascii_case(keyword)).map(|&(_, meaning)| meaning)
        }
        Token::Whitespace(Whitespace::SingleLineComment { .. } | Whitespace::MultiLineComment(_)) => {
            Some("its comments")
        }
        _ => None,
    }
}

fn mentions(sql: &str, table: &TableName) -> SqliteResult<bool> {
    let is_name = |token: &Token| matches!(token, Token::Word(word) if word.value.eq_ignore_ascii_case(&table.table));
    Ok(tokenize(sql)?.iter().any(is_name))
}

/// Returns whether the old column can store the new column's values unchanged.
/// If the statement declares the new column, its type and its `NOT NULL` must both match the old column's.
fn can_store(old: &Declaration, new: &NewColumn, is_declared: bool) -> bool {
    use DeclaredType::{Date, Integer, Numeric, Other, Real, Text, Timestamp};
    match (DeclaredType::parse(&old.sql_type), DeclaredType::parse(&new.sql_type)) {
        (old_type, new_type) if is_declared => old_type == new_type && old.is_not_null == new.is_not_null,
        (Numeric { .. }, Numeric { .. } | Integer | Real) | (Date, Timestamp { has_zone: false }) => true,
        // A column without a type converts nothing. The text of a UUID or of a JSON document is not a number, so the
        // numeric affinity of those types leaves it unchanged.
        (Other, new_type) => {
            old.sql_type.is_empty() || (new_type == Text && ["UUID", "JSON"].contains(&&*old.sql_type.to_uppercase()))
        }
        (old_type, new_type) => old_type == new_type,
    }
}
