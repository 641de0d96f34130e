//! JSON as Python and XGBoost write it, with `NaN` and `Infinity` among the numbers.

use serde_json::Value;

/// NaN becomes null, and infinity the largest number.
pub(super) fn parse(text: &[u8]) -> serde_json::Result<Value> {
    const SPELLINGS: [(&[u8], &[u8]); 2] = [(b"NaN", b"null"), (b"Infinity", b"1.7976931348623157e308")];
    let (mut strict, mut rest, mut is_quoted) = (Vec::with_capacity(text.len()), text, false);
    while let Some(&byte) = rest.first() {
        let special = SPELLINGS.iter().find(|(loose, _)| !is_quoted && byte == loose[0] && rest.starts_with(loose));
        let plain = &rest[..if byte == b'\\' { rest.len().min(2) } else { 1 }];
        let (read, written) = special.copied().unwrap_or((plain, plain));
        is_quoted ^= byte == b'"';
        strict.extend_from_slice(written);
        rest = &rest[read.len()..];
    }
    serde_json::from_slice(&strict)
}

#[test]
fn only_bare_words_are_replaced() {
    let read = parse(br#"[NaN, -Infinity, "NaN \" Infinity\\", 2]"#).unwrap();
    assert_eq!(read, serde_json::json!([null, f64::MIN, "NaN \" Infinity\\", 2]));
}
