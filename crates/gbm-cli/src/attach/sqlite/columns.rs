//! Finds the types in which a SQLite table's columns are read.
//!
//! Any column may hold any value. Where its declaration does not settle the type, one scan of the table does.
//! Every value is then checked against its column's type as it is read.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::exec_err;
use datafusion::error::Result;
use rusqlite::{Connection, OptionalExtension};

use super::Outcome;
use crate::attach::{Column, Name, SAMPLED_ROWS, comma_separated, quoted};
use crate::cells::strict_cast;

/// What a column's declared type means. The first five follow SQLite's rules of affinity.
#[derive(Clone, Copy, PartialEq)]
pub enum Declared {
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

impl Declared {
    pub fn of(sql_type: &str) -> Self {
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

pub fn declarations(connection: &Connection, table: &Name) -> Outcome<Vec<Declaration>> {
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

pub fn is_view(connection: &Connection, table: &Name) -> Outcome<bool> {
    let mut query =
        connection.prepare("SELECT 1 FROM sqlite_schema WHERE type = 'view' AND name = ? COLLATE NOCASE")?;
    Ok(query.exists([&table.table])?)
}

/// The kinds of value. A column is read in the type for the last kind that it holds.
#[derive(Clone, Copy, PartialEq)]
enum Widest {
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

impl Widest {
    const ALL: [Self; 7] =
        [Self::Nothing, Self::Integer, Self::Real, Self::LongInteger, Self::ShortText, Self::Text, Self::Blob];

    /// An aggregate that gives a column's position in [`Self::ALL`].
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

/// A column, and what is known of its values so far.
struct Survey {
    name: String,
    sql: String,
    declared: Declared,
    widest: Widest,
    needs_scan: bool,
}

pub fn describe(connection: &Connection, table: &Name) -> Outcome<Vec<Column>> {
    let is_view = is_view(connection, table)?;
    let mut columns = Vec::new();
    for Declaration { name, sql_type, .. } in declarations(connection, table)? {
        // SQLite would take a bare quoted name for text, once its column has been dropped.
        let sql = format!("{}.{}", quoted(&table.table), quoted(&name));
        let declared = match Declared::of(&sql_type) {
            // SQLite declares a view's computed columns as BLOB.
            Declared::Blob if is_view => Declared::Other,
            declared => declared,
        };
        let needs_scan = match declared {
            Declared::Numeric { has_fraction } => !has_fraction,
            Declared::Timestamp { .. } => starts_with_number(connection, table, &sql)?,
            Declared::Date | Declared::Time | Declared::Other => true,
            _ => false,
        };
        columns.push(Survey { name, sql, declared, widest: Widest::Nothing, needs_scan });
    }
    // A column of integers may hold fractions too. A view's first rows may cost as much as all of them.
    if !is_view {
        let sample = format!("(SELECT * FROM {} LIMIT {SAMPLED_ROWS}) {}", table.sql(), quoted(&table.table));
        scan(connection, &sample, columns.iter_mut().filter(|column| column.declared == Declared::Integer).collect())?;
    }
    scan(connection, &table.sql(), columns.iter_mut().filter(|column| column.needs_scan).collect())?;
    Ok(columns.into_iter().map(describe_column).collect())
}

fn starts_with_number(connection: &Connection, table: &Name, column: &str) -> Outcome<bool> {
    let sql = format!("SELECT typeof({column}) != 'text' FROM {} WHERE {column} != ''", table.sql());
    Ok(connection.query_row(&sql, [], |row| row.get(0)).optional()?.unwrap_or(false))
}

/// Finds the widest kind of value that each of some columns has in the rows of `source`.
fn scan(connection: &Connection, source: &str, columns: Vec<&mut Survey>) -> Outcome<()> {
    if columns.is_empty() {
        return Ok(());
    }
    let aggregates = comma_separated(columns.iter().map(|column| Widest::sql(&column.sql)));
    Ok(connection.query_row(&format!("SELECT {aggregates} FROM {source}"), [], |row| {
        for (position, column) in columns.into_iter().enumerate() {
            column.widest = Widest::ALL[usize::from(row.get::<_, u8>(position)?)];
        }
        Ok(())
    })?)
}

fn describe_column(Survey { name, sql: column_sql, declared, widest, .. }: Survey) -> Column {
    use DataType::{Binary, Boolean, Date32, Float64, Int64, Time64, Timestamp, Utf8};
    let is_text = matches!(widest, Widest::Nothing | Widest::ShortText | Widest::Text);
    let data_type = match (declared, widest) {
        (Declared::Integer, Widest::Real) => Float64,
        (Declared::Integer, _) | (Declared::Numeric { .. }, Widest::LongInteger) => Int64,
        (Declared::Text, _) => Utf8,
        (Declared::Blob, _) => Binary,
        (Declared::Real | Declared::Numeric { .. }, _) => Float64,
        (Declared::Boolean, _) => Boolean,
        (Declared::Timestamp { has_zone }, _) if is_text => {
            Timestamp(TimeUnit::Microsecond, has_zone.then(|| "UTC".into()))
        }
        (Declared::Date, Widest::Text) => Timestamp(TimeUnit::Microsecond, None),
        (Declared::Date, _) if is_text => Date32,
        (Declared::Time, _) if is_text => Time64(TimeUnit::Microsecond),
        (_, Widest::Integer | Widest::LongInteger) => Int64,
        (_, Widest::Real) => Float64,
        (_, Widest::Blob) => Binary,
        (_, Widest::Nothing | Widest::ShortText | Widest::Text) => Utf8,
    };
    let sent_type = if data_type == Boolean || data_type.is_temporal() { Utf8 } else { data_type.clone() };
    let compared = (data_type.is_numeric() || declared == Declared::Text).then(|| column_sql.clone());
    // An import of CSV leaves empty text for what is missing.
    let sql = if matches!(data_type, Utf8 | Binary) { column_sql } else { format!("nullif({column_sql}, '')") };
    let convert = if matches!(data_type, Time64(_)) { times_of_day } else { strict_cast };
    Column { compared, convert, ..Column::new(&name, sql, sent_type, data_type) }
}

/// Arrow's cast alone would take a bare number for microseconds.
fn times_of_day(texts: &dyn Array, data_type: &DataType) -> Result<ArrayRef> {
    match texts.as_string::<i32>().iter().flatten().find(|text| !text.contains(':')) {
        Some(text) => exec_err!("it holds {text:.80}"),
        None => strict_cast(texts, data_type),
    }
}
