//! Collects the warnings and notes of one query, so that the user sees each kind of message once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use super::interface::Monitor;
use super::unusual_inputs::{ScoredRows, UnusualInputs};
use crate::threads::lock;

/// The number of notes that a query shows is limited, because a wide table may produce a note for every feature.
const MAX_KINDS_OF_NOTE: usize = 20;

/// A monitor that collects notes and warnings until they are [taken](Self::take) at the end of a query.
#[derive(Debug, Default)]
pub struct Messages(Mutex<Collected>);

/// A warning or a note to show to the user.
#[derive(Debug, PartialEq, Eq)]
pub enum Message {
    /// Something in the query or its rows that is likely to be a mistake.
    Warning(String),
    /// A note about a newly trained model. Notes that differ only in their numbers and examples are combined.
    Note {
        /// The text of the combined note that sorts first.
        text: String,
        /// The number of models that got a note of this kind.
        models: usize,
    },
}

#[derive(Debug, Default)]
struct Collected {
    warnings: BTreeSet<String>,
    /// The notes, grouped by [`kind_of_note`].
    notes: BTreeMap<String, NoteGroup>,
    unusual_inputs: UnusualInputs,
}

#[derive(Debug)]
struct NoteGroup {
    /// The text that sorts first. Unlike the text that arrives first, it does not depend on thread timing.
    text: String,
    count: usize,
}

impl Messages {
    /// Returns the warnings followed by the notes, and clears them for the next query.
    pub fn take(&self) -> Vec<Message> {
        let Collected { warnings, notes, unusual_inputs } = std::mem::take(&mut *lock(&self.0));
        let warnings = warnings.into_iter().chain(unusual_inputs.warning());
        let mut messages: Vec<Message> = warnings.map(Message::Warning).collect();
        let omitted = notes.len().saturating_sub(MAX_KINDS_OF_NOTE);
        for NoteGroup { text, count } in notes.into_values().take(MAX_KINDS_OF_NOTE) {
            messages.push(Message::Note { text, models: count });
        }
        if omitted > 0 {
            let text = format!("There are {omitted} more kinds of note. Each model's summary has all of its notes.");
            messages.push(Message::Note { text, models: 1 });
        }
        messages
    }
}

impl Monitor for Messages {
    fn note(&self, note: &str) {
        let kind = kind_of_note(note);
        let mut collected = lock(&self.0);
        let group = collected.notes.entry(kind).or_insert_with(|| NoteGroup { text: note.into(), count: 0 });
        group.count += 1;
        if note < group.text.as_str() {
            group.text = note.into();
        }
    }

    fn warning(&self, warning: &str) {
        lock(&self.0).warnings.insert(warning.into());
    }

    fn scored(&self, rows: &ScoredRows) {
        lock(&self.0).unusual_inputs.add(rows);
    }
}

/// Returns the words of a note without its numbers, and without the examples that follow a semicolon.
fn kind_of_note(note: &str) -> String {
    let before_examples = note.split(';').next().unwrap_or(note);
    before_examples.split(' ').filter(|word| word.parse::<f64>().is_err()).collect()
}
