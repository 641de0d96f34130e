//! The digits of a decimal number's text, by which to tell what type holds it exactly.

/// A double holds every decimal number of up to this many digits.
pub const MAX_DOUBLE_DIGITS: usize = 15;

/// The digits on each side of the point, without the sign or the zeros that only pad them.
#[derive(PartialEq)]
pub struct Digits<'a> {
    pub whole: &'a str,
    pub fraction: &'a str,
}

impl<'a> Digits<'a> {
    pub fn of(number: &'a str) -> Self {
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        Self { whole: whole.trim_start_matches(['-', '0']), fraction: fraction.trim_end_matches('0') }
    }
}
