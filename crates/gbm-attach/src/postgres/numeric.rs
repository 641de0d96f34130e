//! Reads Postgres' `numeric`, which has any number of digits, as a decimal or a double.
//!
//! A column that declares no precision is read as doubles, unless the table's first rows show that it needs a decimal.
//! Each value is checked against the chosen type when it is read.

use std::collections::HashMap;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use datafusion::common::exec_err;
use datafusion::error::Result;
use gbm_postgres_types::strict_cast;
use tokio_postgres::Client;

use super::connection::postgres_error;
use crate::database::column::SAMPLED_ROWS;
use crate::database::digits::{Digits, MAX_DOUBLE_DIGITS};
use crate::database::names::{TableName, comma_separated, quoted};

/// A number with up to this many decimal places is assumed to be an id or an amount, in which every digit matters.
/// A number with more is assumed to be a quotient, which has already been rounded and may be rounded again.
const MAX_AMOUNT_SCALE: usize = 4;
const MAX_DECIMAL_DIGITS: usize = DECIMAL128_MAX_PRECISION as usize;

/// Returns which of the named columns can be sampled. A view cannot, because its first rows may cost as much as all.
const SAMPLED_COLUMNS: &str = "
    SELECT name FROM unnest($2::text[]) name, pg_catalog.pg_class c
    WHERE c.oid = $1::text::regclass AND c.relkind IN ('r', 'p', 'm') AND c.relispopulated
      AND has_column_privilege(c.oid, name, 'SELECT')";

/// Returns the decimal type for a column that is declared `numeric(p, s)`, if Arrow has such a type.
pub fn declared_decimal(column: &tokio_postgres::Column) -> Option<DataType> {
    // Postgres stores the type modifier as `(precision << 16 | scale) + 4`.
    let modifier = column.type_modifier() - 4;
    let (precision, scale) = (modifier >> 16, modifier & 0xffff);
    let fits = (1..=i32::from(DECIMAL128_MAX_PRECISION)).contains(&precision) && scale <= precision;
    fits.then_some(DataType::Decimal128(precision as u8, scale as i8))
}

/// Returns a decimal type for each of the named columns whose first rows do not fit in doubles.
/// A column that does not fit a 128-bit decimal either is omitted.
pub async fn needed_decimals(
    client: &Client,
    table: &TableName,
    columns: &[&str],
) -> Result<HashMap<String, DataType>> {
    let mut decimals = HashMap::new();
    if columns.is_empty() {
        return Ok(decimals);
    }
    let columns = client.query(SAMPLED_COLUMNS, &[&table.sql(), &columns]).await.map_err(postgres_error)?;
    let columns: Vec<String> = columns.iter().map(|row| row.get(0)).collect();
    if columns.is_empty() {
        return Ok(decimals);
    }
    let texts = comma_separated(columns.iter().map(|name| format!("{}::numeric::text", quoted(name))));
    let sql = format!("SELECT {texts} FROM {} LIMIT {SAMPLED_ROWS}", table.sql());
    let sample = client.query(&sql, &[]).await.map_err(postgres_error)?;
    for (position, name) in columns.into_iter().enumerate() {
        if sample.iter().all(|row| row.get::<_, Option<&str>>(position).is_none_or(fits_double)) {
            continue;
        }
        let sql = format!(
            "SELECT max(length(trunc(abs(value))::text)), max(scale(value))
             FROM (SELECT {}::numeric AS value FROM {}) numbers",
            quoted(&name),
            table.sql()
        );
        let widest = client.query_one(&sql, &[]).await.map_err(postgres_error)?;
        if let (Some(whole), Some(scale)) = (widest.get::<_, Option<i32>>(0), widest.get::<_, Option<i32>>(1))
            && whole + scale <= DECIMAL128_MAX_PRECISION.into()
        {
            decimals.insert(name, DataType::Decimal128(DECIMAL128_MAX_PRECISION, scale as i8));
        }
    }
    Ok(decimals)
}

/// Returns whether a number can be read as a double without becoming equal to a neighbouring id or amount.
fn fits_double(number: &str) -> bool {
    let digits = Digits::parse(number);
    match digits.whole.len() {
        whole if whole + digits.fraction.len() <= MAX_DOUBLE_DIGITS => true,
        whole if whole <= MAX_DECIMAL_DIGITS && !is_quotient(&digits) => false,
        _ => number.parse::<f64>().is_ok_and(|double| Digits::parse(&double.to_string()) == digits),
    }
}

fn is_quotient(digits: &Digits) -> bool {
    digits.whole.len() <= MAX_DOUBLE_DIGITS && digits.fraction.len() > MAX_AMOUNT_SCALE
}

/// Casts numbers, or lists of numbers, from text. Fails if the cast would round any number but a quotient.
pub fn convert(texts: &dyn Array, data_type: &DataType) -> Result<ArrayRef> {
    let (numbers, number_type) = match data_type {
        DataType::List(item) => (texts.as_list::<i32>().values().as_ref(), item.data_type()),
        _ => (texts, data_type),
    };
    let fits = |number: &str| match *number_type {
        DataType::Decimal128(_, scale) => Digits::parse(number).fraction.len() <= scale as usize,
        _ => number.len() <= MAX_DOUBLE_DIGITS || is_quotient(&Digits::parse(number)) || fits_double(number),
    };
    match numbers.as_string::<i32>().iter().flatten().find(|number| !fits(number)) {
        Some(number) => exec_err!("it holds {number:.80}, which has too many digits"),
        None => strict_cast(texts, data_type),
    }
}
