//! Reads the name that the planner gives a struct of features, such as `named_struct(Utf8("a"),ln(t.a))`.
//!
//! DataFusion's FFI passes no expressions, so that name is all that a function there can learn of its arguments.

use std::sync::LazyLock;

use datafusion::arrow::datatypes::{DataType, Field};
use regex::Regex;

/// The operators that the planner writes between spaces. Any other space lies within a name.
const OPERATOR: &str =
    r"(?:[-+*/%<>=!|&~^#@]+|AND|OR|NOT|IS|IN|CASE|WHEN|THEN|ELSE|END|BETWEEN|LIKE|ILIKE|SIMILAR|PARTITION|BY)";

static TEXT_LITERAL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"(?s)Utf8\(".*?"\)"#).expect("it is valid"));
static SPACED_OPERATOR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!("(?:^| )(?:{OPERATOR}(?: |$))+")).expect("it is valid"));

/// The first field of a struct that is computed from a column of its own name.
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

/// Whether an expression reads the column `name`, in any case, and is more than that column.
fn is_computed_from(expression: &str, name: &str) -> bool {
    // Operators become commas, so that brackets and commas alone bound each operand.
    let simplified =
        |text: &str| SPACED_OPERATOR.replace_all(&TEXT_LITERAL.replace_all(text, "''"), ",").to_lowercase();
    let (expression, name) = (simplified(expression), simplified(name));
    // The planner's names leave out every other kind of cast.
    let uncast = expression.strip_prefix("arrow_cast(").and_then(|arguments| arguments.strip_suffix(",'')"));
    if uncast.unwrap_or(&expression).strip_suffix(&name).is_some_and(|qualifier| !qualifier.contains(',')) {
        return false;
    }
    let mut ends = expression.match_indices([',', ')']).map(|(end, _)| end).chain([expression.len()]);
    ends.any(|end| {
        expression[..end]
            .strip_suffix(&name)
            .is_some_and(|before| before.trim_end().ends_with(['(', ',']) || before.ends_with('.') || before.is_empty())
    })
}
