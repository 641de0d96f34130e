//! Parses the name that the planner gives a struct of features, such as `named_struct(Utf8("a"),ln(t.a))`.
//!
//! DataFusion's FFI passes no expressions, so a function behind the FFI can learn about its arguments only from that
//! name.

use std::sync::LazyLock;

use datafusion::arrow::datatypes::{DataType, Field};
use regex::Regex;

/// The operators that the planner surrounds with spaces. Any other space is part of a column's name.
const OPERATOR: &str =
    r"(?:[-+*/%<>=!|&~^#@]+|AND|OR|NOT|IS|IN|CASE|WHEN|THEN|ELSE|END|BETWEEN|LIKE|ILIKE|SIMILAR|PARTITION|BY)";

static TEXT_LITERAL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?s)Utf8\(".*?"\)"#).expect("the pattern is valid"));
static SPACED_OPERATOR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!("(?:^| )(?:{OPERATOR}(?: |$))+")).expect("the pattern is valid"));

/// Returns a field that is computed from a column with the field's own name, as in `{a: ln(a)}`.
pub fn shadowing_field(features: &Field) -> Option<&str> {
    let DataType::Struct(fields) = features.data_type() else { return None };
    let mut rest = features.name().strip_prefix("named_struct(")?.strip_suffix(')')?;
    for field in fields.iter().rev() {
        let expression;
        (rest, expression) = rest.rsplit_once(&format!("Utf8(\"{}\"),", field.name()))?;
        rest = rest.trim_end_matches([',', ' ']);
        if is_computed_from(expression.trim(), field.name()) {
            return Some(field.name());
        }
    }
    None
}

/// Returns whether an expression reads the column `name`, ignoring case, and is not just that column or a cast of it.
fn is_computed_from(expression: &str, name: &str) -> bool {
    // Replacing operators with commas leaves only brackets and commas between the operands.
    let simplified =
        |text: &str| SPACED_OPERATOR.replace_all(&TEXT_LITERAL.replace_all(text, "''"), ",").to_lowercase();
    let (expression, name) = (simplified(expression), simplified(name));
    // `arrow_cast` is the only kind of cast that appears in the planner's names.
    let uncast = expression.strip_prefix("arrow_cast(").and_then(|arguments| arguments.strip_suffix(",'')"));
    let qualifier = uncast.unwrap_or(&expression).strip_suffix(&name);
    let is_just_the_column = qualifier.is_some_and(|qualifier| !qualifier.contains(','));
    if is_just_the_column {
        return false;
    }
    let precedes_operand =
        |before: &str| before.trim_end().ends_with(['(', ',']) || before.ends_with('.') || before.is_empty();
    let mut operand_ends = expression.match_indices([',', ')']).map(|(end, _)| end).chain([expression.len()]);
    operand_ends.any(|end| expression[..end].strip_suffix(&name).is_some_and(precedes_operand))
}
