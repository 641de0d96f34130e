//! Postgres' functions that describe the session and the system catalog.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{ScalarValue, exec_err};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Signature, SimpleScalarUDF, TypeSignature, Volatility, create_udf};
use datafusion::prelude::SessionContext;
use pgwire::api::Type;

use crate::settings::{SERVER_VERSION, Settings};

/// The system functions that always return NULL, because there are no comments, definitions or sizes to report.
const NULL_FUNCTIONS: &[&str] = &[
    "col_description",
    "obj_description",
    "pg_get_constraintdef",
    "pg_get_function_arguments",
    "pg_get_function_result",
    "pg_get_serial_sequence",
    "pg_get_viewdef",
    "pg_size_pretty",
    "pg_table_size",
    "pg_tablespace_location",
    "shobj_description",
];

/// The system functions that always return true.
const TRUE_FUNCTIONS: &[&str] = &["pg_collation_is_visible", "pg_function_is_visible", "pg_type_is_visible"];

/// The ids of Postgres' built-in types are below this.
const MAX_TYPE_ID: u32 = 10_000;

/// Registers the functions that only a query of the system catalog needs.
pub fn register_catalog_functions(ctx: &SessionContext) {
    NULL_FUNCTIONS.iter().for_each(|name| register_constant(ctx, name, ScalarValue::Utf8(None)));
    TRUE_FUNCTIONS.iter().for_each(|name| register_constant(ctx, name, true.into()));
    register_constant(ctx, "pg_is_other_temp_schema", false.into());
    let to_regtype = Arc::new(|arguments: &[ColumnarValue]| {
        let name = text_argument(&arguments[0])?;
        let found = (0..MAX_TYPE_ID).filter_map(Type::from_oid).find(|pg_type| pg_type.name() == name);
        Ok(ColumnarValue::Scalar(ScalarValue::Int32(found.map(|pg_type| pg_type.oid() as i32))))
    });
    ctx.register_udf(create_udf("to_regtype", vec![DataType::Utf8], DataType::Int32, Volatility::Stable, to_regtype));
}

fn register_constant(ctx: &SessionContext, name: &str, value: ScalarValue) {
    let signature = Signature::one_of(vec![TypeSignature::Nullary, TypeSignature::VariadicAny], Volatility::Stable);
    let data_type = value.data_type();
    let constant = Arc::new(move |_: &[ColumnarValue]| Ok(ColumnarValue::Scalar(value.clone())));
    ctx.register_udf(SimpleScalarUDF::new_with_signature(name, signature, data_type, constant).into());
}

fn text_argument(argument: &ColumnarValue) -> Result<&str> {
    match argument {
        ColumnarValue::Scalar(ScalarValue::Utf8(Some(text))) => Ok(text),
        _ => exec_err!("the function takes constant text"),
    }
}

type TextFunction = Box<dyn Fn(&[ColumnarValue]) -> Result<String> + Send + Sync>;

/// Registers `version`, `current_user` and the other functions that describe the session.
pub fn register_session_functions(ctx: &SessionContext, settings: &Settings) {
    let version = format!("PostgreSQL {SERVER_VERSION} (gbm {})", env!("CARGO_PKG_VERSION"));
    let register = |name: &str, arguments: Vec<DataType>, value: TextFunction| {
        let function = Arc::new(move |arguments: &[ColumnarValue]| Ok(ColumnarValue::Scalar(value(arguments)?.into())));
        ctx.register_udf(create_udf(name, arguments, DataType::Utf8, Volatility::Stable, function));
    };
    let database = ctx.state().config_options().catalog.default_catalog.clone();
    for (name, text) in [("version", version), ("current_database", database.clone()), ("current_catalog", database)] {
        register(name, vec![], Box::new(move |_| Ok(text.clone())));
    }
    for (name, setting) in [
        ("current_user", "session_authorization"),
        ("session_user", "session_authorization"),
        ("current_schema", "search_path"),
    ] {
        let settings = settings.clone();
        register(name, vec![], Box::new(move |_| settings.get(setting)));
    }
    let (read, changed) = (settings.clone(), settings.clone());
    register(
        "current_setting",
        vec![DataType::Utf8],
        Box::new(move |arguments| read.get(text_argument(&arguments[0])?)),
    );
    let set_config = Arc::new(move |arguments: &[ColumnarValue]| {
        let (name, is_local) = (
            text_argument(&arguments[0])?,
            matches!(arguments[2], ColumnarValue::Scalar(ScalarValue::Boolean(Some(true)))),
        );
        changed.set(name, Some(text_argument(&arguments[1])?), is_local)?;
        Ok(ColumnarValue::Scalar(changed.get(name)?.into()))
    });
    let types = vec![DataType::Utf8, DataType::Utf8, DataType::Boolean];
    ctx.register_udf(create_udf("set_config", types, DataType::Utf8, Volatility::Volatile, set_config));
    // A pool calls this when it takes a connection back. There are no such locks to release.
    register_constant(ctx, "pg_advisory_unlock_all", ScalarValue::Utf8(None));
}
