//! Keeps passwords and keys out of messages and out of the history.

use std::sync::LazyLock;

use regex::Regex;

/// Whether a statement may hold a secret: in a URL, in `OPTIONS`, or in a setting for encrypted files.
pub fn may_hold_secret(statement: &str) -> bool {
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        let name = "(secret|token|password|credential|signature|key)";
        Regex::new(&format!(r"(?is)\boptions\b.*{name}|://\S*\?\S*{name}|key_as_hex")).expect("the pattern is valid")
    });
    SECRET.is_match(statement) || without_passwords(statement) != statement
}

/// Hides whatever may be one: from the colon after a URL's user to its line's last `@`, and what follows `password=`.
pub fn without_passwords(text: &str) -> String {
    text.split_inclusive('\n').map(|line| without_option(&without_login(line))).collect()
}

fn without_login(line: &str) -> String {
    let colon_after = |(start, scheme): (usize, &str)| {
        let start = start + scheme.len();
        line[start..].find([':', '/', ' ']).map(|length| start + length).filter(|&at| line[at..].starts_with(':'))
    };
    match (line.match_indices("://").find_map(colon_after), line.rfind('@')) {
        (Some(colon), Some(at)) if colon < at => format!("{}:***{}", &line[..colon], &line[at..]),
        _ => line.into(),
    }
}

fn without_option(line: &str) -> String {
    const KEY: &str = "password=";
    let Some(start) = line.to_ascii_lowercase().find(KEY) else { return line.into() };
    format!("{}***{}", &line[..start + KEY.len()], &line[line.trim_end().len()..])
}
