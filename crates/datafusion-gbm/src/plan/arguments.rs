//! Gathers plain columns and wildcards into the struct that execution expects, and checks what is known of a call.
//!
//! This runs before any optimization, while the columns still have the names that the query gave them.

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

use super::function_of;
use crate::error::translate;
use crate::function::SqlFunction;

static ROW_INDEX: LazyLock<Regex> = LazyLock::new(|| Regex::new(ROW_INDEX_NAMES).expect("it is valid"));

#[derive(Debug)]
pub struct NameFeatures;

impl FunctionRewrite for NameFeatures {
    fn name(&self) -> &str {
        "gbm_name_features"
    }

    fn rewrite(&self, mut expr: Expr, schema: &DFSchema, _: &ConfigOptions) -> Result<Transformed<Expr>> {
        let Some(function) = function_of(&expr).cloned() else { return Ok(Transformed::no(expr)) };
        let arguments = match &mut expr {
            Expr::ScalarFunction(call) => &mut call.args,
            Expr::AggregateFunction(call) => &mut call.params.args,
            Expr::WindowFunction(call) if is_whole_partition(&call.params.window_frame) => &mut call.params.args,
            _ => return Err(function.partial_window()),
        };
        *arguments = Call { function: &function, schema }.rewrite(std::mem::take(arguments))?;
        Ok(Transformed::yes(expr))
    }
}

fn is_whole_partition(frame: &WindowFrame) -> bool {
    frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded()
}

/// A call of one function on one input.
struct Call<'a> {
    function: &'a SqlFunction,
    schema: &'a DFSchema,
}

impl Call<'_> {
    fn rewrite(&self, mut arguments: Vec<Expr>) -> Result<Vec<Expr>> {
        let has_options = arguments.len() > self.function.core.parameters().len()
            && arguments.last().is_some_and(|last| self.is_options(last));
        let options = arguments.pop_if(|_| has_options);
        if let Some(place) = self.function.position(Parameter::Features).filter(|&place| place < arguments.len()) {
            let features = arguments.split_off(place);
            self.check_slips(&arguments, &features)?;
            let features = match &features[..] {
                [one] if self.is_struct(one) => one.clone(),
                _ => self.gather(features, &self.left_out(&arguments, options.as_ref()))?,
            };
            self.check_target(&arguments, &features)?;
            self.check_shadows(&features)?;
            arguments.push(features);
        }
        arguments.extend(options.map(|options| self.with_models_as_views(options)));
        self.check(&arguments)?;
        Ok(arguments)
    }

    /// Refuses calls that would otherwise train on a constant without a word.
    fn check_slips(&self, values: &[Expr], features: &[Expr]) -> Result<()> {
        let target = self.function.position(Parameter::Target).map(|place| &values[place]);
        if let Some(name) = target.into_iter().chain(features).find_map(|expr| expr.as_literal()?.try_as_str()?) {
            return Err(self
                .function
                .refuse(format!("'{name}' is text, not a column. Write it without single quotes")));
        }
        let options = self.function.core.options();
        let is_option = |(name, value): (&str, &Expr)| {
            !value.any_column_refs() && options.iter().any(|option| option.name() == name)
        };
        match features {
            [one] if self.function.learned_target().is_some() && named_fields(one).any(is_option) => {
                Err(self.function.refuse("options stand where the features should. Give the features first"))
            }
            _ => Ok(()),
        }
    }

    fn is_struct(&self, expr: &Expr) -> bool {
        matches!(expr.get_type(self.schema), Ok(DataType::Struct(_)))
    }

    /// A struct that is written out holds options. A column of structs is a feature, unless its fields look like options.
    fn is_options(&self, expr: &Expr) -> bool {
        let Ok(DataType::Struct(fields)) = expr.get_type(self.schema) else { return false };
        let options = self.function.core.options();
        let known: Vec<_> =
            fields.iter().filter(|field| options.iter().any(|option| option.name() == field.name())).collect();
        // A record may well have a field `weight` or `text`, but hardly `n_trees`.
        bare_column(expr).is_none()
            || 2 * known.len() > fields.len()
            || known.iter().any(|field| field.name().contains('_'))
    }

    /// The columns that a wildcard skips.
    fn left_out(&self, values: &[Expr], options: Option<&Expr>) -> HashSet<Column> {
        let Some(target) = self.function.learned_target() else {
            return values.first().and_then(bare_column).into_iter().cloned().collect();
        };
        let declared = self.function.core.options();
        let is_per_row = |name: &str| declared.iter().any(|option| option.name() == name && option.is_per_row());
        let indexes: Vec<Column> = self.expand(None).filter(|column| ROW_INDEX.is_match(&column.name)).collect();
        let (mut reserved, mut excluded) = (HashSet::from_iter(&indexes), Vec::new());
        for (name, value) in options.into_iter().flat_map(named_fields) {
            match name {
                _ if OPTIONS_THAT_RESERVE_COLUMNS.contains(&name) => value.add_column_refs(&mut reserved),
                "exclude" => excluded = constant(value).and_then(texts).unwrap_or_default(),
                _ => reserved.extend(bare_column(value).filter(|_| is_per_row(name))),
            }
        }
        // The core must see a column that it is to exclude, or it would take the name for a slip.
        reserved.retain(|column| !excluded.contains(&column.name));
        reserved.into_iter().chain(values[target].column_refs()).cloned().collect()
    }

    /// The struct of plain columns, aliased expressions and wildcards.
    fn gather(&self, features: Vec<Expr>, left_out: &HashSet<Column>) -> Result<Expr> {
        let mut fields = Vec::new();
        for feature in features {
            match feature {
                Expr::Column(ref column) | Expr::OuterReferenceColumn(_, ref column) => {
                    fields.push((column.name.clone(), feature));
                }
                Expr::Alias(alias) => fields.push((alias.name, *alias.expr)),
                #[expect(deprecated, reason = "the SQL planner still gives a wildcard argument in this form")]
                Expr::Wildcard { qualifier, .. } => {
                    let columns = self.expand(qualifier.as_ref()).filter(|column| !left_out.contains(column));
                    fields.extend(columns.map(|column| (column.name.clone(), Expr::Column(column))));
                }
                _ if self.is_struct(&feature) => {
                    return Err(self.function.needs_struct("a struct stands beside other features"));
                }
                _ => {
                    return Err(self
                        .function
                        .needs_struct(format!("the feature {} has no name", feature.human_display())));
                }
            }
        }
        let mut names = HashSet::new();
        if let Some((name, _)) = fields.iter().find(|(name, _)| !names.insert(name)) {
            return Err(self
                .function
                .refuse(format!("the feature name '{name}' is used twice. After a join, prefer alias.* to *")));
        }
        if fields.is_empty() {
            return Err(self.function.refuse(
                "the wildcard finds no feature. It skips the target and per-row options, \
                 and in ORDER BY or after GROUP BY it sees only the columns that are left",
            ));
        }
        Ok(named_struct(fields.into_iter().flat_map(|(name, value)| [lit(name), value]).collect()))
    }

    fn expand(&self, qualifier: Option<&TableReference>) -> impl Iterator<Item = Column> {
        // A CSV file with a separator at the end of each line has a column with no name.
        let columns = self.schema.columns().into_iter().filter(|column| !column.name.is_empty());
        columns.filter(move |column| {
            qualifier.is_none_or(|wanted| column.relation.as_ref().is_some_and(|table| table.resolved_eq(wanted)))
        })
    }

    fn check_target(&self, values: &[Expr], features: &Expr) -> Result<()> {
        let Some(target) = self.function.learned_target().and_then(|place| bare_column(&values[place])) else {
            return Ok(());
        };
        match named_fields(features).find(|(_, value)| bare_column(value) == Some(target)) {
            Some((name, _)) => Err(self.function.target_is_feature(name)),
            None => Ok(()),
        }
    }

    /// Refuses a computed feature under the name of a column that it reads: a model keeps the name and not the expression.
    fn check_shadows(&self, features: &Expr) -> Result<()> {
        for (name, value) in named_fields(features).filter(|_| self.function.keeps_a_model()) {
            let reads_its_name = value.column_refs().iter().any(|column| is_same_name(&column.name, name));
            if reads_its_name && !self.stands_for_its_column(value)? {
                return Err(self.function.refuse(shadowing_error(name)));
            }
        }
        Ok(())
    }

    /// Whether an expression is a plain column, under casts that change nothing for a model.
    fn stands_for_its_column(&self, expr: &Expr) -> Result<bool> {
        let uncast = match expr {
            Expr::Cast(Cast { expr, .. }) | Expr::TryCast(TryCast { expr, .. }) => expr,
            Expr::ScalarFunction(call) if matches!(call.name(), "arrow_cast" | "arrow_try_cast") => &call.args[0],
            _ => return Ok(bare_column(expr).is_some()),
        };
        let (from, to) = (uncast.get_type(self.schema)?, expr.get_type(self.schema)?);
        Ok(may_cast_keep_name(&from, &to) && self.stands_for_its_column(uncast)?)
    }

    /// Inside the options' struct, a model is past the reach of [`SqlFunction::coerce`].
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

    fn check(&self, arguments: &[Expr]) -> Result<()> {
        let fields = arguments.iter().map(|argument| Ok(argument.to_field(self.schema)?.1));
        self.function.check_shape(&fields.collect::<Result<Vec<_>>>()?)?;
        for (parameter, argument) in self.function.core.parameters().iter().zip(arguments) {
            if let Parameter::Name | Parameter::Format = parameter
                && let Some(text) = constant(argument).as_ref().and_then(|value| value.try_as_str().flatten())
            {
                self.function.core.check_text(text).map_err(|error| translate(&self.function.name, error))?;
            }
        }
        let mut names = HashSet::new();
        for (name, value) in arguments.get(self.function.core.parameters().len()).into_iter().flat_map(named_fields) {
            if !names.insert(name) {
                return Err(self.function.refuse(format!("the option '{name}' is given twice")));
            }
            if let Some(value) = constant(value) {
                self.function.check_option(name, value.to_array()?)?;
            }
        }
        Ok(())
    }
}

fn bare_column(expr: &Expr) -> Option<&Column> {
    match expr {
        Expr::Alias(alias) => bare_column(&alias.expr),
        _ => expr.try_as_col(),
    }
}

/// The names and expressions of a struct that is written out in the query.
fn named_fields(expr: &Expr) -> impl Iterator<Item = (&str, &Expr)> {
    let arguments = match expr {
        Expr::ScalarFunction(call) if call.name() == "named_struct" => &call.args[..],
        _ => &[],
    };
    arguments.chunks_exact(2).filter_map(|pair| Some((pair[0].as_literal()?.try_as_str()??, &pair[1])))
}

/// The value of an expression that needs no row. One that cannot be worked out now is left to execution.
fn constant(expr: &Expr) -> Option<ScalarValue> {
    if expr.any_column_refs() {
        return None;
    }
    let schema = Arc::new(DFSchema::empty());
    let simplifier = ExprSimplifier::new(SimplifyContext::builder().with_schema(schema.clone()).build());
    simplifier.simplify(simplifier.coerce(expr.clone(), &schema).ok()?).ok()?.as_literal().cloned()
}

/// One text, or those of a list.
fn texts(value: ScalarValue) -> Option<Vec<String>> {
    let list = value.cast_to(&DataType::new_list(DataType::Utf8, true)).ok()?.to_array().ok()?;
    Some(list.as_list::<i32>().value(0).as_string::<i32>().iter().flatten().map(String::from).collect())
}
