//! Calibrates prediction intervals on a sample of the validation rows, by split conformal prediction.
//!
//! Each row's error is normalised by a scale, so that the width of an interval can follow the row.
//!
//! | Module | Job |
//! |---|---|
//! | `sample` | Draw the validation rows to calibrate on |
//! | `growth` | Fit the power of the prediction that errors grow as |
//! | `scale` | Learn from the features how large the remaining errors are |
//! | `asymmetry` | Choose the ratio between the lower and the upper side |
//! | `strata` | Give low and high predictions the same coverage |
//! | `large_exposures` | Widen the intervals of predictions far above the validation rows' |
//! | `conformal` | Compute the quantiles of the normalised errors |
//! | `calibrate` | Put those steps together |

mod asymmetry;
mod calibrate;
mod conformal;
mod growth;
mod large_exposures;
mod sample;
mod scale;
mod strata;

pub(super) use calibrate::calibrate_intervals;
pub(crate) use sample::sample_validation_rows;
