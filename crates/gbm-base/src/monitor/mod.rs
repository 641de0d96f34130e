//! Lets a caller follow the progress of a long call, receive its messages, cancel it, and limit its memory.

mod interface;
mod messages;
mod unusual_inputs;

pub use interface::{Monitor, Progress, check_cancelled};
pub use messages::{Message, Messages};
pub use unusual_inputs::{MIN_ROWS_TO_WARN, ScoredRows, UnusualCounts};
