//! Chooses the Postgres type for an Arrow type, or for a type in DataFusion's SQL.

use datafusion::arrow::datatypes::DataType;
use datafusion::sql::sqlparser::ast;
use gbm_postgres_types::{canonical_type, postgres_type};
use tokio_postgres::types::Type;

/// Returns Postgres' name for a type that only DataFusion knows, or `None` if the type needs no translation.
pub fn translate_type(declared: &ast::DataType) -> Option<String> {
    use ast::ArrayElemTypeDef::{AngleBracket, Parenthesis, SquareBracket};
    use ast::DataType::*;
    let name = match declared {
        TinyInt(_) | TinyIntUnsigned(_) => "int2",
        SmallIntUnsigned(_) | Int2Unsigned(_) => "int4",
        IntUnsigned(_) | IntegerUnsigned(_) | Int4Unsigned(_) => "int8",
        BigIntUnsigned(_) | Int8Unsigned(_) => "numeric(20, 0)",
        Double(_) => "float8",
        String(_) => "text",
        Blob(_) => "bytea",
        Struct(..) => "json",
        Array(AngleBracket(item) | Parenthesis(item) | SquareBracket(item, _)) => {
            return Some(match item.as_ref() {
                Struct(..) => "json".into(),
                item => format!("{}[]", translate_type(item).unwrap_or_else(|| item.to_string())),
            });
        }
        _ => return None,
    };
    Some(name.into())
}

/// Returns the name of the Postgres type that holds the values of an Arrow type.
pub fn type_name(data_type: &DataType) -> String {
    match canonical_type(data_type) {
        DataType::Decimal128(precision, scale @ 0..) | DataType::Decimal256(precision, scale @ 0..) => {
            format!("numeric({precision}, {scale})")
        }
        DataType::UInt64 => "numeric(20, 0)".into(),
        DataType::List(item) if postgres_type(data_type) == Type::NUMERIC_ARRAY => {
            format!("{}[]", type_name(item.data_type()))
        }
        _ => postgres_type(data_type).name().into(),
    }
}
