//! Chooses how each column of a Postgres table is selected, and its type in Arrow.

use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::error::Result;
use tokio_postgres::types::{Kind, Type};
use tokio_postgres::{Client, Statement};

use super::connection::postgres_error;
use super::numeric;
use crate::database::column::Column;
use crate::database::names::{TableName, quoted};

/// Prepares `SELECT *`, whose result describes a table's columns. A domain appears in it as its base type.
/// Preparing the statement needs no privilege on the columns.
pub async fn select_all(client: &Client, table: &TableName) -> Result<Statement> {
    client.prepare(&format!("SELECT * FROM {}", table.sql())).await.map_err(postgres_error)
}

/// Returns how to read each column of a table.
pub async fn describe(client: &Client, table: &TableName) -> Result<Vec<Column>> {
    let statement = select_all(client, table).await?;
    let is_undeclared = |column: &&tokio_postgres::Column| {
        matches!(*column.type_(), Type::NUMERIC | Type::MONEY) && numeric::declared_decimal(column).is_none()
    };
    let undeclared: Vec<&str> = statement.columns().iter().filter(is_undeclared).map(|column| column.name()).collect();
    let decimals = numeric::needed_decimals(client, table, &undeclared).await?;
    let zone = time_zone(client).await?;
    let describe = |column: &tokio_postgres::Column| {
        let decimal = numeric::declared_decimal(column).or_else(|| decimals.get(column.name()).cloned());
        describe_column(column, decimal, &zone)
    };
    Ok(statement.columns().iter().map(describe).collect())
}

/// Returns the time zone in which `psql` would show the database's timestamps.
/// If Arrow does not know the zone by name, it returns the zone's current offset.
async fn time_zone(client: &Client) -> Result<String> {
    let sql = "SELECT current_setting('TimeZone'), to_char(now(), 'TZH:TZM')";
    let row = client.query_one(sql, &[]).await.map_err(postgres_error)?;
    let (name, offset): (String, String) = (row.get(0), row.get(1));
    // Postgres reads a bare `+02:00` as POSIX does, with the opposite sign.
    let is_named = name.starts_with(char::is_alphabetic) && name.parse::<Tz>().is_ok();
    Ok(match name.as_str() {
        "Etc/UTC" | "GMT" => "UTC".into(),
        _ if is_named => name,
        _ => offset,
    })
}

/// Returns the type of a column's values, or of their items if they are arrays. A domain gives its base type.
pub fn item_type(column_type: &Type) -> &Type {
    match column_type.kind() {
        Kind::Array(inner) | Kind::Domain(inner) => item_type(inner),
        _ => column_type,
    }
}

/// Returns how to read one column. `decimal` is the type for a `numeric` or `money` column, or `None` for doubles.
fn describe_column(column: &tokio_postgres::Column, decimal: Option<DataType>, zone: &str) -> Column {
    use DataType::*;
    let (name, item, micros) = (quoted(column.name()), item_type(column.type_()), TimeUnit::Microsecond);
    let is_list = matches!(column.type_().kind(), Kind::Array(_));
    let cast = |to: &str| format!("::{to}{}", if is_list { "[]" } else { "" });
    // The cast converts an array of a domain to an array of its base type.
    let plain = if is_list { format!("{name}{}", cast(&quoted(item.name()))) } else { name.clone() };
    let is_numeric = matches!(*item, Type::NUMERIC | Type::MONEY);
    let numeric = format!("{name}{}", cast("numeric"));
    let (sql, sent_type, data_type) = match *item {
        Type::BOOL => (plain, Int64, Boolean),
        Type::INT2 => (plain, Int64, Int16),
        Type::INT4 => (plain, Int64, Int32),
        Type::INT8 => (plain, Int64, Int64),
        Type::OID => (format!("{name}{}", cast("int8")), Int64, Int64),
        Type::FLOAT4 => (plain, Float64, Float32),
        Type::FLOAT8 => (plain, Float64, Float64),
        _ if is_numeric => match decimal {
            Some(decimal) if is_list => (format!("array_replace({numeric}, 'NaN', NULL)::text[]"), Utf8, decimal),
            Some(decimal) => (format!("nullif({numeric}, 'NaN')::text"), Utf8, decimal),
            None => (format!("{numeric}{}", cast("text")), Utf8, Float64),
        },
        Type::DATE => (plain, Int64, Date32),
        Type::TIME => (plain, Int64, Time64(micros)),
        Type::TIMESTAMP => (plain, Int64, Timestamp(micros, None)),
        Type::TIMESTAMPTZ => (plain, Int64, Timestamp(micros, Some(zone.into()))),
        // Postgres compares intervals as if a year had 360 days, but `epoch` counts 365.25. The difference is
        // subtracted.
        Type::INTERVAL if !is_list => {
            let seconds = format!("extract(epoch FROM {name}) - extract(year FROM {name}) * 5.25 * 86400");
            (format!("(({seconds}) * 1000000)::int8"), Int64, Duration(micros))
        }
        Type::BYTEA => (plain, Binary, Binary),
        _ => (format!("{name}{}", cast("text")), Utf8, Utf8),
    };
    let filter_sql = match data_type {
        _ if is_list => None,
        Binary | Time64(_) | Duration(_) => None,
        Decimal128(..) => Some(numeric),
        Float64 if is_numeric => Some(format!("{numeric}::float8")),
        _ => Some(sql.clone()),
    };
    let enum_labels = match item.kind() {
        Kind::Enum(enum_labels) if !is_list && !enum_labels.is_empty() => Some(enum_labels[..].into()),
        _ => None,
    };
    let [sent_type, data_type] =
        [sent_type, data_type].map(|item| if is_list { DataType::new_list(item, true) } else { item });
    let column = Column { filter_sql, enum_labels, ..Column::new(column.name(), sql, sent_type, data_type) };
    if is_numeric { Column { convert: numeric::convert, ..column } } else { column }
}
