//! Keeps the passwords of URLs out of messages and out of the history.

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
