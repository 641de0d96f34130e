//! Lets a query name a model wherever it could give one, as in `gbm_predict('churn', c.*)`.
//!
//! Only the shell and the server use this module. It is not part of the public interface.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use arrow_gbm::query::Parameter;
use arrow_gbm::query::feature_rules::{is_same_name, needed_columns};
use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, lit};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::function_rewrite::ApplyFunctionRewrites;

use super::arguments::{Call, bare_column, evaluate_constant, named_fields, struct_of};
use super::calls::{arguments_of, function_of, set_function};
use crate::function::SqlFunction;
use crate::settings::is_on_cluster;

/// What a name stands for.
pub struct FoundModel {
    /// An array of one binary view.
    pub model: ArrayRef,
    /// By each feature's name.
    pub computed_features: BTreeMap<String, FeaturePlanner>,
}

/// Plans a computed feature on some columns. Fails if the feature reads a column that is not among them.
pub type FeaturePlanner = Box<dyn Fn(&DFSchema) -> Result<Expr>>;

/// The named models that one statement sees.
pub trait ModelNames: Debug + Send + Sync {
    /// Fails if there is no such model or version.
    fn find(&self, name: &str) -> Result<FoundModel>;
}

/// Gives each call that names a model that model, and the computed features that the model needs.
pub fn resolve(plan: LogicalPlan, names: Arc<dyn ModelNames>, config: &ConfigOptions) -> Result<LogicalPlan> {
    ApplyFunctionRewrites::new(vec![Arc::new(ResolveNames(names))]).analyze(plan, config)
}

#[derive(Debug)]
struct ResolveNames(Arc<dyn ModelNames>);

impl FunctionRewrite for ResolveNames {
    fn name(&self) -> &str {
        "gbm_resolve_model_names"
    }

    fn rewrite(&self, mut expr: Expr, schema: &DFSchema, config: &ConfigOptions) -> Result<Transformed<Expr>> {
        // The calls in a view have their models already.
        let Some(function) = function_of(&expr).filter(|function| function.named_model.is_none()).cloned() else {
            return Ok(Transformed::no(expr));
        };
        let arguments = arguments_of(&mut expr);
        if function.position(Parameter::Model).is_none() {
            self.resolve_init_model(&function, arguments, schema)?;
            return Ok(Transformed::yes(expr));
        }
        let Some(found) = self.find(&function, &arguments[0], schema)? else { return Ok(Transformed::no(expr)) };
        if let Some(index) = function.position(Parameter::Features).filter(|&index| index < arguments.len()) {
            let listed = listed_features(&arguments[index..]);
            *arguments = Call { function: &function, schema }.rewrite(std::mem::take(arguments))?;
            if !found.computed_features.is_empty() {
                arguments[index] = self.add_computed(&function, &arguments[index], &listed, &found, schema)?;
            }
            drop_unused_features(&mut arguments[index], &found);
        }
        if is_on_cluster(config) {
            // Only a function's name is sent to the executors, so there the model must be in the plan.
            arguments[0] = lit(ScalarValue::try_from_array(&found.model, 0)?);
        } else {
            set_function(&mut expr, SqlFunction { named_model: Some(found.model), ..function });
        }
        Ok(Transformed::yes(expr))
    }
}

impl ResolveNames {
    /// Returns the model that an argument names, or `None` if the argument is not text or is not known yet.
    fn find(&self, function: &SqlFunction, argument: &Expr, schema: &DFSchema) -> Result<Option<FoundModel>> {
        if !argument.get_type(schema).is_ok_and(|data_type| data_type.is_string()) {
            return Ok(None);
        }
        if argument.exists(|part| Ok(matches!(part, Expr::Column(_) | Expr::ScalarSubquery(_))))? {
            return Err(function.plan_error(format!(
                "{} is text. A model must be a binary value, or a name that is a constant, such as 'churn' or 'churn@2'",
                argument.human_display()
            )));
        }
        let value = evaluate_constant(argument);
        value.as_ref().and_then(|value| value.try_as_str()?).map(|name| self.0.find(name)).transpose()
    }

    fn resolve_init_model(&self, function: &SqlFunction, arguments: &mut [Expr], schema: &DFSchema) -> Result<()> {
        let Some([.., Expr::ScalarFunction(options)]) = arguments.get_mut(function.core.parameters().len()..) else {
            return Ok(());
        };
        for [name, value] in options.args.as_chunks_mut().0 {
            if *name == lit("init_model")
                && let Some(found) = self.find(function, value, schema)?
            {
                *value = lit(ScalarValue::try_from_array(&found.model, 0)?);
            }
        }
        Ok(())
    }

    /// Returns a struct of features with the model's computed features added.
    ///
    /// A feature that the call `listed` by name is left as it is. So is a column that has a feature's name, if the
    /// columns to compute that feature from are not there.
    fn add_computed(
        &self,
        function: &SqlFunction,
        features: &Expr,
        listed: &[String],
        found: &FoundModel,
        schema: &DFSchema,
    ) -> Result<Expr> {
        let DataType::Struct(given) = features.get_type(schema)? else { return Ok(features.clone()) };
        let columns = DFSchema::from_unqualified_fields(given.clone(), Default::default())?;
        let value_of = |name: &str| match named_fields(features).find(|(other, _)| *other == name) {
            Some((_, value)) => value.clone(),
            None => get_field(features.clone(), name),
        };
        let mut fields = Vec::from_iter(given.iter().map(|field| (field.name().clone(), value_of(field.name()))));
        for (name, plan_feature) in &found.computed_features {
            let is_this = |other: &String| is_same_name(other, name);
            if listed.iter().any(is_this) {
                continue;
            }
            match plan_feature(&columns) {
                Ok(planned) => {
                    let with_values = planned.transform_up(|part| match part {
                        Expr::Column(column) => Ok(Transformed::yes(value_of(&column.name))),
                        other => Ok(Transformed::no(other)),
                    });
                    fields.retain(|(other, _)| !is_this(other));
                    fields.push((name.clone(), with_values?.data));
                }
                Err(_) if given.iter().any(|field| is_this(field.name())) => {}
                Err(cause) => {
                    let cause = cause.find_root().message();
                    return Err(function.plan_error(format!("cannot compute the feature '{name}': {cause}")));
                }
            }
        }
        Ok(struct_of(fields))
    }
}

/// Leaves out of a struct of features those that the model does not have, so that a scan need not read them.
fn drop_unused_features(features: &mut Expr, found: &FoundModel) {
    let given: Vec<(&str, &Expr)> = named_fields(features).collect();
    let names: Vec<&str> = given.iter().map(|&(name, _)| name).collect();
    // An error about a feature that is absent lists all the names that were given.
    if let Some(is_needed) = needed_columns(&found.model, &names) {
        let needed = given.into_iter().zip(is_needed).filter(|&(_, is_needed)| is_needed);
        *features = struct_of(needed.map(|((name, value), _)| (name.to_owned(), value.clone())).collect());
    }
}

/// Returns the names of the plain columns and of the structs' fields among some arguments.
fn listed_features(arguments: &[Expr]) -> Vec<String> {
    let columns = arguments.iter().filter_map(bare_column).map(|column| column.name.as_str());
    columns.chain(arguments.iter().flat_map(named_fields).map(|(name, _)| name)).map(String::from).collect()
}
