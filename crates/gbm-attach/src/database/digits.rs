//! Splits the text of a decimal number into its digits, which decide whether a type can hold the number exactly.

/// Every decimal number with up to this many digits survives a round trip through a double.
pub const MAX_DOUBLE_DIGITS: usize = 15;

/// The digits before and after the decimal point, without the sign and without leading or trailing zeros.
#[derive(PartialEq)]
pub struct Digits<'a> {
    pub whole: &'a str,
    pub fraction: &'a str,
}

impl<'a> Digits<'a> {
    pub fn parse(number: &'a str) -> Self {
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        Self { whole: whole.trim_start_matches(['-', '0']), fraction: fraction.trim_end_matches('0') }
    }
}
