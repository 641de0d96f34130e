//! Parses the value of `--memory-limit`.

/// Parses a size such as `500M`, `1.5g`, `8GB` or `8GiB` into bytes. Every unit is a power of 1024.
///
/// `bytesize` would read `8G` as a power of 1000, and DataFusion's parser refuses all but the first of these forms.
pub fn parse_size(text: &str) -> Result<usize, String> {
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let prefix = unit.trim_end_matches("ib").trim_end_matches('b');
    let power = ["", "k", "m", "g", "t"].iter().position(|&known| known == prefix);
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) if number > 0.0 => Ok((number * 1024_f64.powi(power as i32)) as usize),
        _ => Err("write a size such as 500M or 8G".into()),
    }
}
