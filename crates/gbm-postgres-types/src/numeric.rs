//! Converts between a decimal's text and Postgres' binary form, which has any number of digits.
//!
//! That form is a list of 16-bit words: the number of groups, the power of 10,000 of the first group, the sign, the
//! number of decimal places, and then the groups of four digits.

const GROUP_DIGITS: usize = 4;
const POSITIVE: u16 = 0;
const NEGATIVE: u16 = 0x4000;

/// Encodes text such as `-12.50`.
pub fn encode_numeric(text: &str) -> Vec<u8> {
    let (whole, fraction) = text.trim_start_matches('-').split_once('.').unwrap_or((text.trim_start_matches('-'), ""));
    let [whole_width, fraction_width] = [whole, fraction].map(|digits| digits.len().next_multiple_of(GROUP_DIGITS));
    let digits = format!("{whole:0>whole_width$}{fraction:0<fraction_width$}");
    let to_group = |digits: &[u8]| digits.iter().fold(0, |group, digit| 10 * group + u16::from(digit & 0xf));
    let groups = Vec::from_iter(digits.as_bytes().chunks(GROUP_DIGITS).map(to_group));
    let first = groups.iter().position(|&group| group != 0).unwrap_or(0);
    let end = groups.iter().rposition(|&group| group != 0).map_or(0, |last| last + 1);
    let weight = ((whole_width / GROUP_DIGITS) as u16).wrapping_sub(first as u16 + 1);
    let sign = if text.starts_with('-') { NEGATIVE } else { POSITIVE };
    let header = [(end - first) as u16, weight, sign, fraction.len() as u16];
    header.iter().chain(&groups[first..end]).flat_map(|word| word.to_be_bytes()).collect()
}

pub(crate) fn decode_numeric(raw: &[u8]) -> Result<String, &'static str> {
    let words = Vec::from_iter(raw.as_chunks().0.iter().map(|&bytes| u16::from_be_bytes(bytes)));
    let (&[_, weight, sign @ (POSITIVE | NEGATIVE), scale], groups) =
        words.split_first_chunk().ok_or("it is too short")?
    else {
        return Err("a decimal cannot be NaN or infinite");
    };
    let (weight, scale) = (i32::from(weight as i16), usize::from(scale));
    let group_at = |power: i32| usize::try_from(weight - power).ok().and_then(|index| groups.get(index)).unwrap_or(&0);
    let digits = |power| format!("{:04}", group_at(power));
    let whole: String = (0..=weight).rev().map(digits).collect();
    let fraction: String = (1..=scale.div_ceil(GROUP_DIGITS) as i32).map(|place| digits(-place)).collect();
    let (minus, point) = (if sign == NEGATIVE { "-" } else { "" }, if scale > 0 { "." } else { "" });
    Ok(format!("{minus}{:0>1}{point}{}", whole.trim_start_matches('0'), &fraction[..scale]))
}
