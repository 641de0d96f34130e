//! Builds DataFusion's documentation of a function from the core's declaration of that function.

use arrow_gbm::query::{Function, Parameter};
use datafusion::logical_expr::{DocSection, Documentation};

const SECTION: DocSection = DocSection {
    include: true,
    label: "Gradient Boosting Functions",
    description: Some("Train, apply, judge and explain gradient boosted trees."),
};

pub fn document(function: &Function) -> Documentation {
    let mut page = Documentation::builder(SECTION, function.description(), syntax(function));
    for parameter in function.parameters() {
        page = page.with_argument(parameter.name(), describe(parameter));
    }
    let options: Vec<_> =
        function.options().iter().map(|option| format!("`{}`: {}", option.name(), option.description())).collect();
    if !options.is_empty() {
        page = page.with_argument("options", format!("A struct with any of these fields.\n{}", options.join("\n")));
    }
    page.build()
}

/// Returns the syntax of a call, such as `gbm_train(target, features[, options])`.
pub fn syntax(function: &Function) -> String {
    let parameters: Vec<_> = function.parameters().iter().map(|parameter| parameter.name()).collect();
    let options = if function.options().is_empty() { "" } else { "[, options]" };
    format!("gbm_{}({}{options})", function.name(), parameters.join(", "))
}

fn describe(parameter: &Parameter) -> &'static str {
    match parameter {
        Parameter::Model => "A model, as `gbm_train` returns it. It may differ from row to row.",
        Parameter::Target => "The known outcome: a number, a boolean or text.",
        Parameter::Features => "Plain columns and `alias.*`, or one struct that names them: `{km: miles * 1.609}`.",
        Parameter::Prediction => "A predicted value, label or probability, or the result of `gbm_predict_proba`.",
        Parameter::Key => "A value of any type. For several columns, a struct of them.",
        Parameter::Value => "The number to forecast. NULL is a gap, or a step in the future.",
        Parameter::Time => "A date, a timestamp or an integer.",
        _ => "Text.",
    }
}
