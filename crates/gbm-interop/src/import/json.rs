//! Reads JSON as Python and XGBoost write it, which allows `NaN` and `Infinity` as numbers.

use gbm_base::data::Categories;
use serde_json::Value;

/// The words that strict JSON does not allow, each with its replacement.
const REPLACEMENTS: [(&[u8], &[u8]); 2] = [(b"NaN", b"null"), (b"Infinity", b"1.7976931348623157e308")];

/// Parses JSON. `NaN` becomes null, and `Infinity` becomes the largest finite number.
pub(super) fn parse(text: &[u8]) -> serde_json::Result<Value> {
    let (mut strict_json, mut rest, mut is_in_string) = (Vec::with_capacity(text.len()), text, false);
    while let Some(&byte) = rest.first() {
        let replacement =
            REPLACEMENTS.iter().find(|(word, _)| !is_in_string && byte == word[0] && rest.starts_with(word));
        // A backslash is copied together with the next byte, so that an escaped quote does not end the string.
        let unchanged = &rest[..if byte == b'\\' { rest.len().min(2) } else { 1 }];
        let (input, output) = replacement.copied().unwrap_or((unchanged, unchanged));
        is_in_string ^= byte == b'"';
        strict_json.extend_from_slice(output);
        rest = &rest[input.len()..];
    }
    serde_json::from_slice(&strict_json)
}

/// Converts a JSON list to categories in the same order. Returns `None` unless the list holds only text, or only
/// numbers and booleans.
pub(super) fn to_categories(list: &Value) -> Option<Categories> {
    let items = list.as_array()?;
    if let Some(texts) = items.iter().map(|item| item.as_str().map(String::from)).collect() {
        return Some(Categories::Text(texts));
    }
    // Adding zero turns -0.0 into 0.0.
    let to_number = |item: &Value| item.as_f64().or(item.as_bool().map(f64::from)).map(|number| number + 0.0);
    items.iter().map(to_number).collect::<Option<_>>().map(Categories::Numbers)
}

#[test]
fn nan_and_infinity_are_replaced_only_outside_strings() {
    let parsed = parse(br#"[NaN, -Infinity, "NaN \" Infinity\\", 2]"#).unwrap();
    assert_eq!(parsed, serde_json::json!([null, f64::MIN, "NaN \" Infinity\\", 2]));
}
