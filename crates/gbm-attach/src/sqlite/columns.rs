//! Finds the types in which a SQLite table's columns are read.
//!
//! In SQLite, any column may hold any value. If a column's declaration does not settle its type, one scan of the table
//! does. Each value is checked against the chosen type when it is read.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::exec_err;
use datafusion::error::Result;
use gbm_postgres_types::strict_cast;
use rusqlite::{Connection, OptionalExtension};

use super::connection::SqliteResult;
use crate::database::column::{Column, SAMPLED_ROWS};
use crate::database::names::{TableName, comma_separated, quoted};

/// The meaning of a column's declared type. The first five follow SQLite's rules for type affinity.
#[derive(Clone, Copy, PartialEq)]
pub enum DeclaredType {
    Integer,
    Text,
    Blob,
    Real,
    Numeric { has_fraction: bool },
    Boolean,
    Timestamp { has_zone: bool },
    Date,
    Time,
    Other,
}

impl DeclaredType {
    pub fn parse(sql_type: &str) -> Self {
        let sql_type = sql_type.to_uppercase();
        let has = |words: &[&str]| words.iter().any(|word| sql_type.contains(word));
        match () {
            _ if has(&["INT"]) && !has(&["INTERVAL", "POINT"]) => Self::Integer,
            _ if has(&["CHAR", "CLOB", "TEXT"]) => Self::Text,
            _ if has(&["BLOB", "BYTEA"]) => Self::Blob,
            _ if has(&["REAL", "FLOA", "DOUB"]) => Self::Real,
            _ if has(&["NUMERIC", "DECIMAL"]) => {
                let scale = sql_type.split_once(',').map(|(_, scale)| scale.trim_matches([' ', ')']).parse::<u32>());
                Self::Numeric { has_fraction: matches!(scale, Some(Ok(1..))) }
            }
            _ if has(&["BOOL"]) => Self::Boolean,
            _ if has(&["DATETIME", "TIMESTAMP"]) => Self::Timestamp { has_zone: has(&["TZ", "WITH TIME"]) },
            _ if has(&["DATE"]) => Self::Date,
            _ if has(&["TIME"]) => Self::Time,
            _ => Self::Other,
        }
    }
}

/// A column as its table declares it.
pub struct Declaration {
    pub name: String,
    pub sql_type: String,
    pub is_not_null: bool,
    pub is_generated: bool,
}

pub fn declarations(connection: &Connection, table: &TableName) -> SqliteResult<Vec<Declaration>> {
    let sql = r#"SELECT name, type, "notnull", hidden != 0 FROM pragma_table_xinfo(?) WHERE hidden != 1"#;
    let mut query = connection.prepare(sql)?;
    let columns = query.query_map([&table.table], |row| {
        Ok(Declaration {
            name: row.get(0)?,
            sql_type: row.get(1)?,
            is_not_null: row.get(2)?,
            is_generated: row.get(3)?,
        })
    })?;
    Ok(columns.collect::<Result<_, _>>()?)
}

pub fn is_view(connection: &Connection, table: &TableName) -> SqliteResult<bool> {
    let mut query =
        connection.prepare("SELECT 1 FROM sqlite_schema WHERE type = 'view' AND name = ? COLLATE NOCASE")?;
    Ok(query.exists([&table.table])?)
}

/// The kinds of value, from narrowest to widest. A column's type follows from the widest kind that it holds.
#[derive(Clone, Copy, PartialEq)]
enum ValueKind {
    /// NULL or empty text.
    Nothing,
    Integer,
    Real,
    /// An integer that a double may round.
    LongInteger,
    /// Text that is no longer than a date.
    ShortText,
    Text,
    Blob,
}

impl ValueKind {
    const ALL: [Self; 7] =
        [Self::Nothing, Self::Integer, Self::Real, Self::LongInteger, Self::ShortText, Self::Text, Self::Blob];

    /// Returns a SQL aggregate for the index in [`Self::ALL`] of the widest kind in a column.
    fn sql(column: &str) -> String {
        let [nothing, integer, real, long_integer, short_text, text, blob] = Self::ALL.map(|kind| kind as u8);
        format!(
            "coalesce(max(CASE typeof({column})
                WHEN 'integer' THEN iif({column} BETWEEN -(1 << 53) AND 1 << 53, {integer}, {long_integer})
                WHEN 'real' THEN {real}
                WHEN 'text' THEN iif({column} = '', {nothing}, iif(length({column}) <= 10, {short_text}, {text}))
                WHEN 'blob' THEN {blob} END), {nothing})"
        )
    }
}

/// A column, and what is known about its values so far.
struct ColumnSurvey {
    name: String,
    sql: String,
    declared: DeclaredType,
    widest: ValueKind,
    needs_scan: bool,
}

/// Returns how to read each column of a table.
pub fn describe(connection: &Connection, table: &TableName) -> SqliteResult<Vec<Column>> {
    let is_view = is_view(connection, table)?;
    let mut columns = Vec::new();
    for Declaration { name, sql_type, .. } in declarations(connection, table)? {
        // The name is qualified because SQLite would read a bare quoted name as text if the column were dropped.
        let sql = format!("{}.{}", quoted(&table.table), quoted(&name));
        let declared = match DeclaredType::parse(&sql_type) {
            // SQLite declares a view's computed columns as BLOB.
            DeclaredType::Blob if is_view => DeclaredType::Other,
            declared => declared,
        };
        let needs_scan = match declared {
            DeclaredType::Numeric { has_fraction } => !has_fraction,
            DeclaredType::Timestamp { .. } => starts_with_number(connection, table, &sql)?,
            DeclaredType::Date | DeclaredType::Time | DeclaredType::Other => true,
            _ => false,
        };
        columns.push(ColumnSurvey { name, sql, declared, widest: ValueKind::Nothing, needs_scan });
    }
    // An INTEGER column may hold fractions too, so its first rows are checked. A view is skipped, because its first
    // rows may cost as much as all of them.
    if !is_view {
        let sample = format!("(SELECT * FROM {} LIMIT {SAMPLED_ROWS}) {}", table.sql(), quoted(&table.table));
        scan(
            connection,
            &sample,
            columns.iter_mut().filter(|column| column.declared == DeclaredType::Integer).collect(),
        )?;
    }
    scan(connection, &table.sql(), columns.iter_mut().filter(|column| column.needs_scan).collect())?;
    Ok(columns.into_iter().map(describe_column).collect())
}

/// Returns whether the first value of a column that is neither NULL nor empty is something other than text.
fn starts_with_number(connection: &Connection, table: &TableName, column: &str) -> SqliteResult<bool> {
    let sql = format!("SELECT typeof({column}) != 'text' FROM {} WHERE {column} != ''", table.sql());
    Ok(connection.query_row(&sql, [], |row| row.get(0)).optional()?.unwrap_or(false))
}

/// Sets `widest` for each of the columns, from the rows of `source`.
fn scan(connection: &Connection, source: &str, columns: Vec<&mut ColumnSurvey>) -> SqliteResult<()> {
    if columns.is_empty() {
        return Ok(());
    }
    let aggregates = comma_separated(columns.iter().map(|column| ValueKind::sql(&column.sql)));
    Ok(connection.query_row(&format!("SELECT {aggregates} FROM {source}"), [], |row| {
        for (position, column) in columns.into_iter().enumerate() {
            column.widest = ValueKind::ALL[usize::from(row.get::<_, u8>(position)?)];
        }
        Ok(())
    })?)
}

fn describe_column(ColumnSurvey { name, sql: column_sql, declared, widest, .. }: ColumnSurvey) -> Column {
    use DataType::{Binary, Boolean, Date32, Float64, Int64, Time64, Timestamp, Utf8};
    let is_text = matches!(widest, ValueKind::Nothing | ValueKind::ShortText | ValueKind::Text);
    let data_type = match (declared, widest) {
        (DeclaredType::Integer, ValueKind::Real) => Float64,
        (DeclaredType::Integer, _) | (DeclaredType::Numeric { .. }, ValueKind::LongInteger) => Int64,
        (DeclaredType::Text, _) => Utf8,
        (DeclaredType::Blob, _) => Binary,
        (DeclaredType::Real | DeclaredType::Numeric { .. }, _) => Float64,
        (DeclaredType::Boolean, _) => Boolean,
        (DeclaredType::Timestamp { has_zone }, _) if is_text => {
            Timestamp(TimeUnit::Microsecond, has_zone.then(|| "UTC".into()))
        }
        (DeclaredType::Date, ValueKind::Text) => Timestamp(TimeUnit::Microsecond, None),
        (DeclaredType::Date, _) if is_text => Date32,
        (DeclaredType::Time, _) if is_text => Time64(TimeUnit::Microsecond),
        (_, ValueKind::Integer | ValueKind::LongInteger) => Int64,
        (_, ValueKind::Real) => Float64,
        (_, ValueKind::Blob) => Binary,
        (_, ValueKind::Nothing | ValueKind::ShortText | ValueKind::Text) => Utf8,
    };
    let sent_type = if data_type == Boolean || data_type.is_temporal() { Utf8 } else { data_type.clone() };
    let filter_sql = (data_type.is_numeric() || declared == DeclaredType::Text).then(|| column_sql.clone());
    // SQLite's import of CSV stores a missing value as empty text.
    let sql = if matches!(data_type, Utf8 | Binary) { column_sql } else { format!("nullif({column_sql}, '')") };
    let convert = if matches!(data_type, Time64(_)) { parse_times_of_day } else { strict_cast };
    Column { filter_sql, convert, ..Column::new(&name, sql, sent_type, data_type) }
}

/// Casts text to times of day, and refuses a bare number, which Arrow's cast would read as microseconds.
fn parse_times_of_day(texts: &dyn Array, data_type: &DataType) -> Result<ArrayRef> {
    match texts.as_string::<i32>().iter().flatten().find(|text| !text.contains(':')) {
        Some(text) => exec_err!("it holds {text:.80}"),
        None => strict_cast(texts, data_type),
    }
}
