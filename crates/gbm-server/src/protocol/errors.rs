//! Builds the error and notice messages for a client, each with its SQLSTATE.

use datafusion::arrow::error::ArrowError;
use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use gbm_postgres_types::{SqlError, SqlState};
use gbm_session::{ErrorDescription, describe_error};
use pgwire::error::ErrorInfo;
use pgwire::messages::PgWireBackendMessage as Reply;

use crate::limits::root::{OUTSIDE_ROOT, PRIVATE};

/// Postgres' message for a prepared statement whose columns have changed.
pub const CHANGED_RESULT_TYPE: &str = "cached plan must not change result type";

/// The SQLSTATE for a message that contains a phrase. DataFusion has no separate error types for these cases.
const STATES_BY_PHRASE: &[(&str, SqlState)] = &[
    ("cannot write", SqlState::IO_ERROR),
    ("there is no file", SqlState::UNDEFINED_TABLE),
    ("no file matches", SqlState::UNDEFINED_TABLE),
    ("Invalid function", SqlState::UNDEFINED_FUNCTION),
    ("already exists", SqlState::DUPLICATE_TABLE),
    ("doesn't exist", SqlState::UNDEFINED_TABLE),
    ("' not found", SqlState::UNDEFINED_TABLE),
    ("failed to resolve", SqlState::INVALID_SCHEMA_NAME),
    ("Divide by zero", SqlState::DIVISION_BY_ZERO),
];

fn error_info(severity: &str, state: SqlState, message: &str) -> ErrorInfo {
    // A NUL would end the message early, and the client would read the rest as other fields.
    ErrorInfo::new(severity.into(), state.code().into(), message.replace('\0', "\\0"))
}

/// Returns an error that ends the connection.
pub fn fatal(state: SqlState, message: &str) -> Reply {
    Reply::ErrorResponse(error_info("FATAL", state, message).into())
}

pub fn warning(message: &str) -> Reply {
    Reply::NoticeResponse(error_info("WARNING", SqlState::WARNING, message).into())
}

pub fn notice(message: &str) -> Reply {
    Reply::NoticeResponse(error_info("NOTICE", SqlState::SUCCESSFUL_COMPLETION, message).into())
}

/// Returns an error that ends only the statement.
pub fn error(error: &DataFusionError) -> Reply {
    let ErrorDescription { message, advice } = describe_error(error);
    let mut info = error_info("ERROR", classify(error, &message), &message);
    // asyncpg and JDBC know the error by this name, and then prepare the statement again.
    info.routine = (message == CHANGED_RESULT_TYPE).then(|| "RevalidateCachedQuery".into());
    info.hint = advice.map(String::from);
    Reply::ErrorResponse(info.into())
}

fn classify(error: &DataFusionError, message: &str) -> SqlState {
    use DataFusionError::*;
    if let Some(error) = SqlError::find_in(error) {
        return error.state.clone();
    }
    if message.contains(OUTSIDE_ROOT) || message.contains(PRIVATE) {
        return SqlState::INSUFFICIENT_PRIVILEGE;
    }
    let by_phrase =
        STATES_BY_PHRASE.iter().find(|(phrase, _)| message.contains(phrase)).map(|(_, state)| state.clone());
    match error.find_root() {
        SQL(..) => SqlState::SYNTAX_ERROR,
        SchemaError(error, _) => match error.as_ref() {
            self::SchemaError::FieldNotFound { .. } => SqlState::UNDEFINED_COLUMN,
            self::SchemaError::AmbiguousReference { .. } => SqlState::AMBIGUOUS_COLUMN,
            _ => SqlState::DUPLICATE_COLUMN,
        },
        Plan(_) if message.starts_with("gbm_") => SqlState::INVALID_PARAMETER_VALUE,
        Execution(_) if message.starts_with("gbm_") => SqlState::DATA_EXCEPTION,
        Plan(_) => by_phrase.unwrap_or(SqlState::SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION),
        Configuration(_) => SqlState::INVALID_PARAMETER_VALUE,
        NotImplemented(_) => SqlState::FEATURE_NOT_SUPPORTED,
        ResourcesExhausted(_) => SqlState::OUT_OF_MEMORY,
        ArrowError(error, _) => match error.as_ref() {
            self::ArrowError::CastError(_) | self::ArrowError::ParseError(_) => SqlState::INVALID_TEXT_REPRESENTATION,
            self::ArrowError::ArithmeticOverflow(_) => SqlState::NUMERIC_VALUE_OUT_OF_RANGE,
            _ => by_phrase.unwrap_or(SqlState::DATA_EXCEPTION),
        },
        ObjectStore(error) if matches!(error.as_ref(), object_store::Error::NotFound { .. }) => {
            SqlState::UNDEFINED_FILE
        }
        ObjectStore(_) | IoError(_) | ParquetError(_) => SqlState::IO_ERROR,
        Internal(_) | ExecutionJoin(_) => by_phrase.unwrap_or(SqlState::INTERNAL_ERROR),
        _ => by_phrase.unwrap_or(SqlState::DATA_EXCEPTION),
    }
}
