//! The bits of a split's `decision_type` in a LightGBM text model.

/// This bit is set if the split is categorical.
pub(crate) const CATEGORICAL: u8 = 0b0001;
/// This bit is set if missing values go left.
pub(crate) const MISSING_LEFT: u8 = 0b0010;

/// These two bits say which values count as missing. They hold one of the three constants below.
pub(crate) const MISSING_RULE_MASK: u8 = 0b1100;
pub(crate) const NOTHING_IS_MISSING: u8 = 0b0000;
pub(crate) const ZERO_IS_MISSING: u8 = 0b0100;
pub(crate) const NAN_IS_MISSING: u8 = 0b1000;
