//! Keeps passwords and keys out of messages and out of the shell's history.

use std::sync::LazyLock;

use regex::Regex;

/// Returns whether a statement may hold a secret: in a URL, in `OPTIONS`, or in a setting for encrypted files.
pub fn may_hold_secret(statement: &str) -> bool {
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        let name = "(secret|token|password|credential|signature|key)";
        Regex::new(&format!(r"(?is)\boptions\b.*{name}|://\S*\?\S*{name}|key_as_hex")).expect("the pattern is valid")
    });
    SECRET.is_match(statement) || redact_passwords(statement) != statement
}

/// Replaces anything that may be a password with `***`.
pub fn redact_passwords(text: &str) -> String {
    text.split_inclusive('\n').map(|line| redact_password_option(&redact_url_password(line))).collect()
}

/// Redacts from the colon after a URL's user name to the last `@` of the line. A password may itself contain `@`.
fn redact_url_password(line: &str) -> String {
    let colon_after_user = |(start, separator): (usize, &str)| {
        let user_start = start + separator.len();
        let user_end = user_start + line[user_start..].find([':', '/', ' '])?;
        line[user_end..].starts_with(':').then_some(user_end)
    };
    match (line.match_indices("://").find_map(colon_after_user), line.rfind('@')) {
        (Some(colon), Some(at_sign)) if colon < at_sign => format!("{}:***{}", &line[..colon], &line[at_sign..]),
        _ => line.into(),
    }
}

/// Redacts from `password=` to the end of the line.
fn redact_password_option(line: &str) -> String {
    const KEY: &str = "password=";
    let Some(start) = line.to_ascii_lowercase().find(KEY) else { return line.into() };
    format!("{}***{}", &line[..start + KEY.len()], &line[line.trim_end().len()..])
}
