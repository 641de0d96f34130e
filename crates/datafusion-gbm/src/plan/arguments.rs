//! Rewrites the features of a call, given as plain columns and wildcards, as the struct that execution expects. It also
//! checks the call as far as is possible while planning.
//!
//! This rule runs before any optimization, while the columns still have the names that the query gave them.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use arrow_gbm::query::Parameter;
use arrow_gbm::query::feature_rules::{
    OPTIONS_THAT_RESERVE_COLUMNS, ROW_INDEX_NAMES, is_same_name, may_cast_keep_name, shadowing_error,
};
use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, DFSchema, ScalarValue, TableReference};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::named_struct;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, TryCast, WindowFrame, cast, lit};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use regex::Regex;

use super::calls::{arguments_of, function_of};
use crate::function::SqlFunction;

static ROW_INDEX: LazyLock<Regex> = LazyLock::new(|| Regex::new(ROW_INDEX_NAMES).expect("the pattern is valid"));

#[derive(Debug)]
pub struct NameFeatures;

impl FunctionRewrite for NameFeatures {
    fn name(&self) -> &str {
        "gbm_name_features"
    }

    fn rewrite(&self, mut expr: Expr, schema: &DFSchema, _: &ConfigOptions) -> Result<Transformed<Expr>> {
        let Some(function) = function_of(&expr).cloned() else { return Ok(Transformed::no(expr)) };
        if matches!(&expr, Expr::WindowFunction(call) if !is_whole_partition(&call.params.window_frame)) {
            return Err(function.partial_window_error());
        }
        let arguments = arguments_of(&mut expr);
        *arguments = Call { function: &function, schema }.rewrite(std::mem::take(arguments))?;
        Ok(Transformed::yes(expr))
    }
}

fn is_whole_partition(frame: &WindowFrame) -> bool {
    frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded()
}

/// One call of a function. `schema` is that of the call's input.
pub(super) struct Call<'a> {
    pub function: &'a SqlFunction,
    pub schema: &'a DFSchema,
}

impl Call<'_> {
    /// Returns the arguments with the features as one struct.
    pub fn rewrite(&self, mut arguments: Vec<Expr>) -> Result<Vec<Expr>> {
        let has_options = arguments.len() > self.function.core.parameters().len()
            && arguments.last().is_some_and(|last| self.is_options(last));
        let options = arguments.pop_if(|_| has_options);
        if let Some(index) = self.function.position(Parameter::Features).filter(|&index| index < arguments.len()) {
            let features = arguments.split_off(index);
            self.check_constants(&arguments, &features)?;
            let features = match &features[..] {
                [only] if self.is_struct(only) => only.clone(),
                _ => self.gather(features, &self.skipped_columns(&arguments, options.as_ref()))?,
            };
            self.check_target(&arguments, &features)?;
            self.check_shadowing(&features)?;
            arguments.push(features);
        }
        arguments.extend(options.map(|options| self.with_models_as_views(options)));
        self.check(&arguments)?;
        Ok(arguments)
    }

    /// Rejects mistakes that would silently train on a constant. `values` are the arguments before the features.
    fn check_constants(&self, values: &[Expr], features: &[Expr]) -> Result<()> {
        let target = self.function.position(Parameter::Target).map(|index| &values[index]);
        if let Some(name) = target.into_iter().chain(features).find_map(|expr| expr.as_literal()?.try_as_str()?) {
            return Err(self
                .function
                .plan_error(format!("'{name}' is text, not a column. Write it without single quotes")));
        }
        let options = self.function.core.options();
        let is_option = |(name, value): (&str, &Expr)| {
            !value.any_column_refs() && options.iter().any(|option| option.name() == name)
        };
        match features {
            [only] if self.function.training_target().is_some() && named_fields(only).any(is_option) => {
                Err(self.function.plan_error("options stand where the features should. Give the features first"))
            }
            _ => Ok(()),
        }
    }

    fn is_struct(&self, expr: &Expr) -> bool {
        matches!(expr.get_type(self.schema), Ok(DataType::Struct(_)))
    }

    /// Returns whether the last argument holds the options.
    ///
    /// A struct that is written out in the query does, unless it plainly has computed features. A column of structs is
    /// a feature, unless its fields look like options.
    fn is_options(&self, expr: &Expr) -> bool {
        let Ok(DataType::Struct(fields)) = expr.get_type(self.schema) else { return false };
        let options = self.function.core.options();
        let option_fields: Vec<_> =
            fields.iter().filter(|field| options.iter().any(|option| option.name() == field.name())).collect();
        let is_mostly_options = 2 * option_fields.len() > fields.len();
        // Ordinary data may have a field named `weight` or `text`, but hardly one named `n_trees`.
        let has_distinctive_option = option_fields.iter().any(|field| field.name().contains('_'));
        match bare_column(expr) {
            Some(_) => is_mostly_options || has_distinctive_option,
            None => !self.has_computed_features(expr),
        }
    }

    /// Returns whether every field of a struct reads a column, one of them computes something, and none is named like
    /// an option. So a misspelt `{wieght: 1 / size}` is an error, and does not become a feature.
    fn has_computed_features(&self, expr: &Expr) -> bool {
        let is_feature =
            |(name, value): (&str, &Expr)| value.any_column_refs() && !self.function.core.resembles_option(name);
        named_fields(expr).all(is_feature) && named_fields(expr).any(|(_, value)| bare_column(value).is_none())
    }

    /// Returns the columns that a wildcard skips.
    ///
    /// In training, those are the target, row indices and the columns that options use. In any other call, a wildcard
    /// skips only the first argument, which is the model.
    fn skipped_columns(&self, values: &[Expr], options: Option<&Expr>) -> HashSet<Column> {
        let Some(target) = self.function.training_target() else {
            return values.first().and_then(bare_column).into_iter().cloned().collect();
        };
        let declared = self.function.core.options();
        let is_per_row = |name: &str| declared.iter().any(|option| option.name() == name && option.is_per_row());
        let row_indices: Vec<Column> = self.expand(None).filter(|column| ROW_INDEX.is_match(&column.name)).collect();
        let (mut reserved, mut excluded) = (HashSet::from_iter(&row_indices), Vec::new());
        for (name, value) in options.into_iter().flat_map(named_fields) {
            match name {
                _ if OPTIONS_THAT_RESERVE_COLUMNS.contains(&name) => value.add_column_refs(&mut reserved),
                "exclude" => excluded = evaluate_constant(value).and_then(to_strings).unwrap_or_default(),
                _ => reserved.extend(bare_column(value).filter(|_| is_per_row(name))),
            }
        }
        // A column named in `exclude` must reach the core, which would otherwise report the name as a mistake.
        reserved.retain(|column| !excluded.contains(&column.name));
        reserved.into_iter().chain(values[target].column_refs()).cloned().collect()
    }

    /// Returns a struct of the features, which are plain columns, aliased expressions, wildcards and structs of them.
    fn gather(&self, features: Vec<Expr>, skipped_columns: &HashSet<Column>) -> Result<Expr> {
        let mut fields = Vec::new();
        for feature in features {
            match feature {
                Expr::Column(ref column) | Expr::OuterReferenceColumn(_, ref column) => {
                    fields.push((column.name.clone(), feature));
                }
                Expr::Alias(alias) => fields.push((alias.name, *alias.expr)),
                #[expect(deprecated, reason = "the SQL planner still gives a wildcard argument in this form")]
                Expr::Wildcard { qualifier, .. } => {
                    let columns = self.expand(qualifier.as_ref()).filter(|column| !skipped_columns.contains(column));
                    fields.extend(columns.map(|column| (column.name.clone(), Expr::Column(column))));
                }
                _ if named_fields(&feature).next().is_some() => {
                    let computed =
                        Vec::from_iter(named_fields(&feature).map(|(name, value)| (name.to_owned(), value.clone())));
                    // In prediction, a computed feature takes the place of a column with its name.
                    if self.function.training_target().is_none() {
                        fields.retain(|(name, _)| computed.iter().all(|(other, _)| name != other));
                    }
                    fields.extend(computed);
                }
                _ if self.is_struct(&feature) => {
                    return Err(self.function.needs_struct_error("a struct stands beside other features"));
                }
                _ => {
                    return Err(self.function.plan_error(format!(
                        "the feature {} has no name. Put it in a struct that names it: {{km: miles * 1.609}}",
                        feature.human_display()
                    )));
                }
            }
        }
        let mut names = HashSet::new();
        if let Some((name, _)) = fields.iter().find(|(name, _)| !names.insert(name)) {
            return Err(self
                .function
                .plan_error(format!("the feature name '{name}' is used twice. After a join, prefer alias.* to *")));
        }
        if fields.is_empty() {
            return Err(self.function.plan_error(
                "the wildcard finds no feature. It skips the target and per-row options, \
                 and in ORDER BY or after GROUP BY it sees only the columns that are left",
            ));
        }
        Ok(struct_of(fields))
    }

    /// Returns the columns of `qualifier.*`, or of `*` if there is no qualifier.
    fn expand(&self, qualifier: Option<&TableReference>) -> impl Iterator<Item = Column> {
        // A CSV file with a delimiter at the end of each line has a column with no name.
        let columns = self.schema.columns().into_iter().filter(|column| !column.name.is_empty());
        columns.filter(move |column| {
            qualifier.is_none_or(|qualifier| column.relation.as_ref().is_some_and(|table| table.resolved_eq(qualifier)))
        })
    }

    /// Rejects a feature that is the target column itself.
    fn check_target(&self, values: &[Expr], features: &Expr) -> Result<()> {
        let Some(target) = self.function.training_target().and_then(|index| bare_column(&values[index])) else {
            return Ok(());
        };
        match named_fields(features).find(|(_, value)| bare_column(value) == Some(target)) {
            Some((name, _)) => Err(self.function.target_is_feature_error(name)),
            None => Ok(()),
        }
    }

    /// Rejects a computed feature that has the name of a column that it reads, such as `{a: ln(a)}`.
    ///
    /// A model stores the name but not the expression, so a later prediction could silently use the raw column.
    fn check_shadowing(&self, features: &Expr) -> Result<()> {
        for (name, value) in named_fields(features).filter(|_| self.function.returns_model()) {
            let reads_its_name = value.column_refs().iter().any(|column| is_same_name(&column.name, name));
            if reads_its_name && !self.is_plain_column(value)? {
                return Err(self.function.plan_error(shadowing_error(name)));
            }
        }
        Ok(())
    }

    /// Returns whether an expression is a plain column, apart from casts that make no difference to a model.
    fn is_plain_column(&self, expr: &Expr) -> Result<bool> {
        let uncast = match expr {
            Expr::Cast(Cast { expr, .. }) | Expr::TryCast(TryCast { expr, .. }) => expr,
            Expr::ScalarFunction(call) if matches!(call.name(), "arrow_cast" | "arrow_try_cast") => &call.args[0],
            _ => return Ok(bare_column(expr).is_some()),
        };
        let (from, to) = (uncast.get_type(self.schema)?, expr.get_type(self.schema)?);
        Ok(may_cast_keep_name(&from, &to) && self.is_plain_column(uncast)?)
    }

    /// Casts the models among the options to views. [`SqlFunction::coerce`] cannot reach inside a struct to do so.
    fn with_models_as_views(&self, mut options: Expr) -> Expr {
        if let Expr::ScalarFunction(call) = &mut options
            && call.name() == "named_struct"
        {
            for value in &mut call.args {
                if let Ok(DataType::Binary | DataType::LargeBinary) = value.get_type(self.schema) {
                    *value = cast(std::mem::take(value), DataType::BinaryView);
                }
            }
        }
        options
    }

    /// Checks the form of the rewritten arguments, and the values of those that are constants.
    fn check(&self, arguments: &[Expr]) -> Result<()> {
        let fields = arguments.iter().map(|argument| Ok(argument.to_field(self.schema)?.1));
        self.function.check_shape(&fields.collect::<Result<Vec<_>>>()?)?;
        for (parameter, argument) in self.function.core.parameters().iter().zip(arguments) {
            if let Parameter::Name | Parameter::Format = parameter
                && let Some(text) = evaluate_constant(argument).as_ref().and_then(|value| value.try_as_str().flatten())
            {
                self.function.core.check_text(text).map_err(|error| self.function.translate(error))?;
            }
        }
        let mut names = HashSet::new();
        for (name, value) in arguments.get(self.function.core.parameters().len()).into_iter().flat_map(named_fields) {
            if !names.insert(name) {
                return Err(self.function.plan_error(format!("the option '{name}' is given twice")));
            }
            if let Some(value) = evaluate_constant(value) {
                self.function.check_option(name, value.to_array()?)?;
            }
        }
        Ok(())
    }
}

pub(super) fn struct_of(fields: Vec<(String, Expr)>) -> Expr {
    named_struct(fields.into_iter().flat_map(|(name, value)| [lit(name), value]).collect())
}

/// Returns the column that an expression is, ignoring aliases.
pub(super) fn bare_column(expr: &Expr) -> Option<&Column> {
    match expr {
        Expr::Alias(alias) => bare_column(&alias.expr),
        _ => expr.try_as_col(),
    }
}

/// Returns the name and the expression of each field, if `expr` is a struct that is written out in the query.
pub(super) fn named_fields(expr: &Expr) -> impl Iterator<Item = (&str, &Expr)> {
    let arguments = match expr {
        Expr::ScalarFunction(call) if call.name() == "named_struct" => &call.args[..],
        _ => &[],
    };
    arguments.chunks_exact(2).filter_map(|pair| Some((pair[0].as_literal()?.try_as_str()??, &pair[1])))
}

/// Evaluates an expression that reads no column. Returns `None` if that fails, so that execution checks the value.
pub(super) fn evaluate_constant(expr: &Expr) -> Option<ScalarValue> {
    if expr.any_column_refs() {
        return None;
    }
    let schema = Arc::new(DFSchema::empty());
    let simplifier = ExprSimplifier::new(SimplifyContext::builder().with_schema(schema.clone()).build());
    simplifier.simplify(simplifier.coerce(expr.clone(), &schema).ok()?).ok()?.as_literal().cloned()
}

/// Returns the strings of a value that is one string or a list of strings.
fn to_strings(value: ScalarValue) -> Option<Vec<String>> {
    let list = value.cast_to(&DataType::new_list(DataType::Utf8, true)).ok()?.to_array().ok()?;
    Some(list.as_list::<i32>().value(0).as_string::<i32>().iter().flatten().map(String::from).collect())
}
