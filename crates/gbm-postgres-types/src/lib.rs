//! Postgres' types, values and error codes, in terms of Arrow and DataFusion.
//!
//! `gbm-attach` uses them as a client of a database, and `gbm-server` as a server, so both convert a value alike.

mod cells;
mod convert;
mod error;
mod numeric;
mod types;

pub use tokio_postgres::error::SqlState;

pub use crate::cells::{Cell, ColumnBuilder};
pub use crate::convert::{strict_cast, to_json};
pub use crate::error::{SqlError, sql_error};
pub use crate::numeric::encode_numeric;
pub use crate::types::{canonical_type, postgres_type};
