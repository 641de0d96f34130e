//! Errors and notices as a client gets them, each with its SQLSTATE.

use datafusion::arrow::error::ArrowError;
use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use pgwire::error::ErrorInfo;
use pgwire::messages::PgWireBackendMessage as Reply;

use crate::failure::{Coded, describe};

/// For the errors that have no type of their own, words that tell their class.
const SIGNS: &[(&str, &str)] = &[
    (crate::root::OUTSIDE, "42501"),
    ("cannot write", "58030"),
    ("there is no file", "42P01"),
    ("no file matches", "42P01"),
    ("Invalid function", "42883"),
    ("already exists", "42P07"),
    ("doesn't exist", "42P01"),
    ("' not found", "42P01"),
    ("failed to resolve", "3F000"),
    ("Divide by zero", "22012"),
];

/// A NUL would end the text early, and what follows would pass for other fields.
fn info(severity: &str, code: &str, message: &str) -> ErrorInfo {
    ErrorInfo::new(severity.into(), code.into(), message.replace('\0', "\\0"))
}

pub fn fatal(code: &str, message: &str) -> Reply {
    Reply::ErrorResponse(info("FATAL", code, message).into())
}

pub fn notice(is_warning: bool, message: &str) -> Reply {
    let (severity, code) = if is_warning { ("WARNING", "01000") } else { ("NOTICE", "00000") };
    Reply::NoticeResponse(info(severity, code, message).into())
}

pub fn error(error: &DataFusionError) -> Reply {
    let (message, advice) = describe(error);
    let mut info = info("ERROR", code(error, &message), &message);
    info.hint = advice.map(String::from);
    Reply::ErrorResponse(info.into())
}

fn code<'a>(error: &'a DataFusionError, message: &str) -> &'a str {
    use DataFusionError::*;
    if let Some(coded) = Coded::within(error) {
        return &coded.code;
    }
    let signed = SIGNS.iter().find(|own| message.contains(own.0)).map(|own| own.1);
    match error.find_root() {
        _ if signed == Some("42501") => "42501",
        SQL(..) => "42601",
        SchemaError(error, _) => match error.as_ref() {
            self::SchemaError::FieldNotFound { .. } => "42703",
            self::SchemaError::AmbiguousReference { .. } => "42702",
            _ => "42701",
        },
        Plan(_) if message.starts_with("gbm_") => "22023",
        Execution(_) if message.starts_with("gbm_") => "22000",
        Plan(_) => signed.unwrap_or("42000"),
        Configuration(_) => "22023",
        NotImplemented(_) => "0A000",
        ResourcesExhausted(_) => "53200",
        ArrowError(error, _) => match error.as_ref() {
            self::ArrowError::CastError(_) | self::ArrowError::ParseError(_) => "22P02",
            self::ArrowError::ArithmeticOverflow(_) => "22003",
            _ => signed.unwrap_or("22000"),
        },
        ObjectStore(error) if matches!(error.as_ref(), object_store::Error::NotFound { .. }) => "58P01",
        ObjectStore(_) | IoError(_) | ParquetError(_) => "58030",
        Internal(_) | ExecutionJoin(_) => signed.unwrap_or("XX000"),
        _ => signed.unwrap_or("22000"),
    }
}
