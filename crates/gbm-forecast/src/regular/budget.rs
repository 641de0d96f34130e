//! How much work the trees' correction may take.

use crate::context::Context;

pub(super) struct Budget {
    /// The number of examples to which the training set is sampled down.
    pub max_examples: usize,
    /// Neighbouring steps from one origin have much the same error, so only this many are sampled, unless origins are
    /// few.
    pub steps_per_origin: usize,
    pub max_rounds: usize,
    pub learning_rate: f64,
}

impl Budget {
    /// Series of weeks, days or hours are long, and their examples overlap. Fewer examples and rounds do as well there.
    pub fn of(context: &Context) -> Self {
        let max_examples = context.request.effort.max_examples();
        match context.panel.calendar.has_events() {
            true => Self { max_examples: max_examples / 6, steps_per_origin: 12, max_rounds: 64, learning_rate: 0.15 },
            false => Self { max_examples, steps_per_origin: 6, max_rounds: 200, learning_rate: 0.05 },
        }
    }
}
