//! Records how a named model's features were computed, and computes them in the same way from other columns.
//!
//! The SQL alone is not enough: `x / 10` depends on the type of `x`, and the hour of an instant on the time zone.

use std::collections::BTreeMap;

use arrow_gbm::query::feature_rules::is_same_name;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, DFSchemaRef, ExprSchema, plan_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, cast, when};
use datafusion::sql::parser::Statement;
use gbm_database::ComputedFeature;

/// Returns the features that a `CREATE MODEL` computes, by their names. `query` is its plan.
///
/// A feature is left out if it reads a column whose name two tables have, since scoring could be given the wrong one.
pub fn record(
    statement: &Statement,
    query: &LogicalPlan,
    state: &SessionState,
) -> Result<BTreeMap<String, ComputedFeature>> {
    let inputs = training_inputs(query)?;
    let mut features = BTreeMap::new();
    for (name, sql) in gbm_sql::find_computed_features(statement)? {
        let with_types = |input| Some((column_types(&sql, input, state).ok()?, input));
        let Some((column_types, input)) = inputs.iter().map(AsRef::as_ref).find_map(with_types) else { continue };
        let time_zone = gbm_sql::depends_on_time_zone(state, &sql, input)?.then(|| zone_in_use(state, &column_types));
        features.insert(name, ComputedFeature { sql, column_types, time_zone });
    }
    Ok(features)
}

/// Returns the type of each column that an expression reads. Fails if a name fits no column, or several.
fn column_types(sql: &str, columns: &DFSchema, state: &SessionState) -> Result<BTreeMap<String, String>> {
    let with_type = |column: &Column| Ok((column.name.clone(), columns.data_type(column)?.to_string()));
    gbm_sql::plan_expression(state, sql, columns)?.column_refs().into_iter().map(with_type).collect()
}

/// Returns the columns that each call of `gbm_train` can read.
fn training_inputs(query: &LogicalPlan) -> Result<Vec<DFSchemaRef>> {
    let is_training = |part: &Expr| {
        Ok(match part {
            Expr::AggregateFunction(call) => call.func.name() == "gbm_train",
            Expr::WindowFunction(call) => call.fun.name() == "gbm_train",
            _ => false,
        })
    };
    let mut inputs = Vec::new();
    query.apply_with_subqueries(|node| {
        for expr in node.expressions() {
            if expr.exists(is_training)? {
                inputs.extend(node.inputs().first().map(|input| input.schema().clone()));
            }
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(inputs)
}

/// Returns the session's time zone. Until that is set, a column's own zone applies.
fn zone_in_use(state: &SessionState, column_types: &BTreeMap<String, String>) -> String {
    let zone_of_column = |data_type: &String| match data_type.parse() {
        Ok(DataType::Timestamp(_, Some(zone))) => Some(zone.to_string()),
        _ => None,
    };
    let zone = state.config_options().execution.time_zone.clone();
    let zone = zone.or_else(|| column_types.values().find_map(zone_of_column));
    zone.filter(|zone| zone != "+00:00").unwrap_or("UTC".into())
}

/// Returns an expression that computes a feature from the `given` columns, as training computed it.
pub fn plan(feature: &ComputedFeature, given: &DFSchema, state: &SessionState) -> Result<Expr> {
    if let Some(zone) = feature.time_zone.as_ref().filter(|&zone| *zone != zone_in_use(state, &feature.column_types)) {
        return plan_err!(
            "it was trained in another time zone. Run SET TIME ZONE '{zone}', or give the feature itself"
        );
    }
    let mut fields = Vec::new();
    for field in given.fields() {
        let trained = feature.column_types.iter().find(|(name, _)| is_same_name(name, field.name()));
        let data_type = trained.map_or(Ok(field.data_type().clone()), |(_, data_type)| data_type.parse())?;
        fields.push(Field::new(field.name(), data_type, true));
    }
    let as_trained = DFSchema::from_unqualified_fields(fields.into(), Default::default())?;
    let converted = gbm_sql::plan_expression(state, &feature.sql, &as_trained)?.transform_up(|part| {
        let Expr::Column(_) = part else { return Ok(Transformed::no(part)) };
        let (from, to) = (part.get_type(given)?, part.get_type(&as_trained)?);
        convert(part, &from, to).map(Transformed::yes)
    });
    Ok(converted?.data)
}

/// Casts a value. A fraction that would become an integer is an error.
fn convert(value: Expr, from: &DataType, to: DataType) -> Result<Expr> {
    if *from == to {
        return Ok(value);
    }
    let converted = cast(value.clone(), to.clone());
    if !(to.is_integer() && (from.is_floating() || from.is_decimal())) {
        return Ok(converted);
    }
    // A cast from a number drops the fraction, but one from text fails.
    let mut text = when(converted.clone().eq(value.clone()), cast(converted, DataType::Utf8));
    Ok(cast(text.otherwise(cast(value, DataType::Utf8))?, to))
}
