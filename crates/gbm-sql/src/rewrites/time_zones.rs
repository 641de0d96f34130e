//! Makes the session's time zone decide which date and hour an instant falls on, as it does in Postgres.
//!
//! An instant is a timestamp with a time zone. A local time is a timestamp without one.
//!
//! DataFusion uses the zone in a column's type, and UTC when a cast drops that zone. If the session has no zone, the
//! column's zone still applies. No rewrite changes a value's type, so a model gets the same columns in any session.

use std::ops::ControlFlow;
use std::sync::Arc;

use chrono::{DateTime, NaiveDateTime, Offset, TimeDelta, TimeZone as _};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{AsArray, Int64Array};
use datafusion::arrow::compute::cast as cast_array;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Int64Type, TimeUnit};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue, exec_datafusion_err, internal_err, plan_datafusion_err, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::{
    BinaryExpr, Cast, ColumnarValue, Expr, ExprSchemable, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, TryCast, Volatility, binary_expr, cast, lit, try_cast,
};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, FunctionArg, FunctionArguments, Set, VisitorMut};

use super::dates::is_whole_days;

/// The functions that read a date or a time of day from a timestamp.
const CALENDAR_FUNCTIONS: [&str; 5] = ["date_part", "date_trunc", "to_char", "to_date", "to_time"];

pub fn parse_zone(name: &str) -> Result<Tz> {
    name.parse().map_err(|_| {
        plan_datafusion_err!("there is no time zone '{name}'. Write one such as 'America/Denver' or '+02:00'")
    })
}

/// Sets a session's time zone. `None` unsets it.
pub fn set_time_zone(state: &mut SessionState, zone: Option<&str>) -> Result<()> {
    zone.map(parse_zone).transpose()?;
    state.config_mut().options_mut().execution.time_zone = zone.map(String::from);
    // Functions such as `now` and `to_timestamp` store the zone, so they must be registered again.
    let functions = state.scalar_functions().values();
    let updated: Vec<_> =
        functions.filter_map(|function| function.inner().with_updated_config(state.config_options())).collect();
    for function in updated {
        state.register_udf(Arc::new(function))?;
    }
    Ok(())
}

/// Returns the time zone that a `SET` statement sets, `Some(None)` if it unsets the zone, and `None` for any other.
pub fn time_zone_set_by(statement: &Statement) -> Option<Option<String>> {
    let Statement::Statement(statement) = statement else { return None };
    let is_zone = |name: String| {
        ["timezone", "time.zone", "datafusion.execution.time_zone"].contains(&name.to_lowercase().as_str())
    };
    let value = match statement.as_ref() {
        ast::Statement::Set(Set::SetTimeZone { value, .. }) => value,
        ast::Statement::Set(Set::SingleAssignment { variable, values, .. }) if is_zone(variable.to_string()) => {
            values.first()?
        }
        _ => return None,
    };
    let zone = value.to_string().trim_matches(['\'', '"']).to_owned();
    let is_reset = ["default", "local"].contains(&zone.to_lowercase().as_str());
    Some((!is_reset).then_some(zone))
}

/// Rewrites `t AT TIME ZONE z` as `timezone(z, t)`.
///
/// DataFusion would plan it as a cast, which [`InSessionZone`] could not tell from any other cast.
pub struct AtTimeZone;

impl VisitorMut for AtTimeZone {
    type Break = ();

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<()> {
        if let ast::Expr::AtTimeZone { timestamp, time_zone } = expr {
            let args = [time_zone, timestamp].map(|argument| FunctionArg::Unnamed((**argument).clone().into())).into();
            *expr = ast::Expr::Function(ast::Function {
                name: ast::Ident::new("timezone").into(),
                args: FunctionArguments::List(ast::FunctionArgumentList {
                    duplicate_treatment: None,
                    args,
                    clauses: Vec::new(),
                }),
                parameters: FunctionArguments::None,
                uses_odbc_syntax: false,
                filter: None,
                null_treatment: None,
                over: None,
                within_group: Vec::new(),
            });
        }
        ControlFlow::Continue(())
    }
}

/// Rewrites casts, calendar functions and interval arithmetic to use the session's time zone.
#[derive(Debug)]
pub struct InSessionZone;

impl FunctionRewrite for InSessionZone {
    fn name(&self) -> &str {
        "in_session_zone"
    }

    fn rewrite(&self, expr: Expr, schema: &DFSchema, options: &ConfigOptions) -> Result<Transformed<Expr>> {
        let session_zone = options.execution.time_zone.as_deref();
        let rewritten = match &expr {
            Expr::Cast(Cast { expr: value, field }) => {
                cast_through_zone(value, field.data_type(), cast, schema, session_zone)
            }
            Expr::TryCast(TryCast { expr: value, field }) => {
                cast_through_zone(value, field.data_type(), try_cast, schema, session_zone)
            }
            Expr::ScalarFunction(call) if CALENDAR_FUNCTIONS.contains(&call.name()) => {
                with_arguments_in_zone(&expr, &call.args, |args| call.func.call(args), schema, session_zone)
            }
            // DataFusion would interpret a count of seconds since 1970 as a local time.
            Expr::ScalarFunction(call) if call.name().starts_with("to_timestamp") => {
                count_from_utc(&expr, call, schema)
            }
            // The result of `from_unixtime` has no zone, so it must be the local time.
            Expr::ScalarFunction(call) if call.name() == "from_unixtime" && call.args.len() == 1 => {
                session_zone.map(|zone| call_timezone(zone, call.func.call(vec![call.args[0].clone(), lit("UTC")])))
            }
            // A day has 23 or 25 hours when the clocks change.
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Plus | Operator::Minus), right })
                if is_whole_days(right) =>
            {
                change_local_time(left, |local| binary_expr(local, *op, (**right).clone()), schema, session_zone)
            }
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Plus | Operator::Minus), right })
                if [left, right]
                    .iter()
                    .any(|operand| matches!(operand.get_type(schema), Ok(DataType::Interval(_)))) =>
            {
                let rebuild = |args: Vec<Expr>| binary_expr(args[0].clone(), *op, args[1].clone());
                with_arguments_in_zone(&expr, &[(**left).clone(), (**right).clone()], rebuild, schema, session_zone)
            }
            _ => None,
        };
        Ok(rewritten.map_or(Transformed::no(expr), Transformed::yes))
    }
}

fn call_timezone(zone: &str, time: Expr) -> Expr {
    ScalarUDF::from(TimeZone::default()).call(vec![lit(zone), time])
}

/// Applies `change` to an instant's local time, and converts the result back to an instant.
///
/// Arrow's arithmetic would fail if daylight saving skips or repeats the resulting local time.
fn change_local_time(
    value: &Expr,
    change: impl Fn(Expr) -> Expr,
    schema: &DFSchema,
    session_zone: Option<&str>,
) -> Option<Expr> {
    let data_type = value.get_type(schema).ok()?;
    let DataType::Timestamp(_, Some(column_zone)) = &data_type else { return None };
    let zone = session_zone.unwrap_or(column_zone);
    Some(cast(call_timezone(zone, change(call_timezone(zone, value.clone()))), data_type.clone()))
}

/// Rewrites `to_timestamp(number)` to count from 1970 in UTC, and casts the result to the type that the call had.
fn count_from_utc(expr: &Expr, call: &ScalarFunction, schema: &DFSchema) -> Option<Expr> {
    let (data_type, mut in_utc) = (expr.get_type(schema).ok()?, ConfigOptions::default());
    let is_local = matches!(&data_type, DataType::Timestamp(_, Some(zone)) if &**zone != "UTC");
    if !is_local || !call.args.first()?.get_type(schema).ok()?.is_numeric() {
        return None;
    }
    in_utc.execution.time_zone = Some("UTC".into());
    Some(cast(call.func.inner().with_updated_config(&in_utc)?.call(call.args.clone()), data_type))
}

/// Casts an instant to the session's zone. Returns `None` if the value is in that zone already, or is not an instant.
fn cast_to_zone(value: &Expr, schema: &DFSchema, session_zone: &str) -> Option<Expr> {
    match value.get_type(schema).ok()? {
        DataType::Timestamp(unit, Some(zone)) if *zone != *session_zone => {
            Some(cast(value.clone(), DataType::Timestamp(unit, Some(session_zone.into()))))
        }
        _ => None,
    }
}

/// Rebuilds `call` with its instants cast to the session's zone, and casts the result to the type that `call` had.
/// Returns `None` if no argument changes.
fn with_arguments_in_zone(
    call: &Expr,
    args: &[Expr],
    rebuild: impl Fn(Vec<Expr>) -> Expr,
    schema: &DFSchema,
    session_zone: Option<&str>,
) -> Option<Expr> {
    let session_zone = session_zone?;
    let new_args: Vec<Option<Expr>> =
        args.iter().map(|argument| cast_to_zone(argument, schema, session_zone)).collect();
    if new_args.iter().all(Option::is_none) {
        return None;
    }
    let new_args = new_args.into_iter().zip(args).map(|(new, old)| new.unwrap_or_else(|| old.clone()));
    rebuild(new_args.collect()).cast_to(&call.get_type(schema).ok()?, schema).ok()
}

/// Rewrites a cast between an instant and a local date, time or text, so that it goes through the session's zone.
fn cast_through_zone(
    value: &Expr,
    target: &DataType,
    cast_as: fn(Expr, DataType) -> Expr,
    schema: &DFSchema,
    session_zone: Option<&str>,
) -> Option<Expr> {
    use DataType::{Date32, Date64, Time32, Time64, Timestamp};
    let intermediate = match (value.get_type(schema).ok()?, target) {
        (Timestamp(_, Some(zone)), Timestamp(_, None)) => call_timezone(session_zone.unwrap_or(&zone), value.clone()),
        (Timestamp(_, Some(_)), Date32 | Date64 | Time32(_) | Time64(_)) => cast_to_zone(value, schema, session_zone?)?,
        (Timestamp(_, Some(_)), _) if target.is_string() => cast_to_zone(value, schema, session_zone?)?,
        (Timestamp(_, None), Timestamp(_, Some(zone))) => call_timezone(session_zone.unwrap_or(zone), value.clone()),
        (Date32 | Date64, Timestamp(unit, Some(zone))) => {
            call_timezone(session_zone.unwrap_or(zone), cast_as(value.clone(), Timestamp(*unit, None)))
        }
        (source, Timestamp(unit, Some(zone))) if source.is_string() && session_zone? != &**zone => {
            cast_as(value.clone(), Timestamp(*unit, session_zone.map(Into::into)))
        }
        _ => return None,
    };
    Some(cast_as(intermediate, target.clone()))
}

/// Postgres' `timezone(zone, time)`. It converts an instant to the zone's local time, or a local time to an instant.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct TimeZone(Signature);

impl Default for TimeZone {
    fn default() -> Self {
        Self(Signature::user_defined(Volatility::Immutable))
    }
}

impl ScalarUDFImpl for TimeZone {
    fn name(&self) -> &str {
        "timezone"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        match types {
            [_, time @ DataType::Timestamp(..)] => Ok(vec![DataType::Utf8, time.clone()]),
            [_, _] => Ok(vec![DataType::Utf8, DataType::Timestamp(TimeUnit::Nanosecond, None)]),
            _ => plan_err!("timezone takes a zone and a timestamp"),
        }
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the type of timezone depends on its zone")
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let zone = call.scalar_arguments[0].and_then(ScalarValue::try_as_str).flatten();
        let zone =
            zone.ok_or_else(|| plan_datafusion_err!("a time zone must be a constant, such as 'America/Denver'"))?;
        parse_zone(zone)?;
        let DataType::Timestamp(unit, input_zone) = call.arg_fields[1].data_type() else {
            return internal_err!("the time was not coerced");
        };
        let data_type = DataType::Timestamp(*unit, input_zone.is_none().then(|| zone.into()));
        Ok(Arc::new(Field::new(self.name(), data_type, call.arg_fields[1].is_nullable())))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (ColumnarValue::Scalar(zone), DataType::Timestamp(unit, result_zone)) = (&call.args[0], call.return_type())
        else {
            return internal_err!("timezone was not planned");
        };
        let zone = parse_zone(&zone.to_string())?;
        let ticks_per_second = match unit {
            TimeUnit::Second => 1,
            TimeUnit::Millisecond => 1_000,
            TimeUnit::Microsecond => 1_000_000,
            TimeUnit::Nanosecond => 1_000_000_000,
        };
        let shift = |ticks: i64| {
            let time = DateTime::from_timestamp(ticks.div_euclid(ticks_per_second), 0)?.naive_utc();
            let seconds = if result_zone.is_some() { -offset_of_local(zone, time)? } else { offset_at(zone, time) };
            ticks.checked_add(seconds * ticks_per_second)
        };
        let ticks = cast_array(&call.args[1].to_array(call.number_rows)?, &DataType::Int64)?;
        let out_of_range = || exec_datafusion_err!("a timestamp is out of range");
        let shifted: Int64Array =
            ticks.as_primitive::<Int64Type>().try_unary(|ticks| shift(ticks).ok_or_else(out_of_range))?;
        Ok(ColumnarValue::Array(cast_array(&shifted, call.return_type())?))
    }
}

/// Returns the seconds by which a zone is ahead of UTC at an instant.
fn offset_at(zone: Tz, utc: NaiveDateTime) -> i64 {
    zone.offset_from_utc_datetime(&utc).fix().local_minus_utc().into()
}

/// Returns the seconds by which a zone is ahead of UTC at a local time.
///
/// As in Postgres, a time that daylight saving repeats means the later instant, and a time that it skips has the offset
/// from before the change.
fn offset_of_local(zone: Tz, local: NaiveDateTime) -> Option<i64> {
    match zone.offset_from_local_datetime(&local).latest() {
        Some(offset) => Some(offset.fix().local_minus_utc().into()),
        None => Some(offset_at(zone, local.checked_sub_signed(TimeDelta::days(1))?)),
    }
}
