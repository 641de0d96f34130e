//! Gathers what one query has to tell its user, so that each kind of thing is told once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::unusual_inputs::UnusualInputs;
use super::{Monitor, ScoredRows};

/// A table of many features may have a note for each.
const MAX_KINDS_OF_NOTE: usize = 20;

/// A monitor that keeps notes and warnings until they are [taken](Self::take) at the end of a query.
#[derive(Debug, Default)]
pub struct Messages(Mutex<Gathered>);

/// One thing to tell the user.
#[derive(Debug, PartialEq, Eq)]
pub enum Message {
    /// Something in the query or its rows that is likely to be a mistake.
    Warning(String),
    /// A note on a new model.
    Note {
        /// The first of the notes of one kind, in the order of their text.
        text: String,
        /// How many models got a note of that kind.
        models: usize,
    },
}

#[derive(Debug, Default)]
struct Gathered {
    warnings: BTreeSet<String>,
    /// For each kind of note, its first text and its count.
    notes: BTreeMap<String, (String, usize)>,
    inputs: UnusualInputs,
}

impl Messages {
    fn gathered(&self) -> MutexGuard<'_, Gathered> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the warnings and then the notes, and starts afresh for the next query.
    pub fn take(&self) -> Vec<Message> {
        let Gathered { warnings, notes, inputs } = std::mem::take(&mut *self.gathered());
        let mut messages: Vec<Message> = warnings.into_iter().chain(inputs.warning()).map(Message::Warning).collect();
        let untold = notes.len().saturating_sub(MAX_KINDS_OF_NOTE);
        messages
            .extend(notes.into_values().take(MAX_KINDS_OF_NOTE).map(|(text, models)| Message::Note { text, models }));
        if untold > 0 {
            let text = format!("There are {untold} more kinds of note. Each model's summary has all of its notes.");
            messages.push(Message::Note { text, models: 1 });
        }
        messages
    }
}

impl Monitor for Messages {
    fn note(&self, note: &str) {
        // Notes of one kind differ only in their numbers, and in the examples that follow a semicolon.
        let words = note.split(';').next().unwrap_or(note).split(' ');
        let kind = words.filter(|word| word.parse::<f64>().is_err()).collect();
        let mut gathered = self.gathered();
        let (first, count) = gathered.notes.entry(kind).or_insert_with(|| (note.into(), 0));
        *count += 1;
        if note < first.as_str() {
            *first = note.into();
        }
    }

    fn warning(&self, warning: &str) {
        self.gathered().warnings.insert(warning.into());
    }

    fn scored(&self, rows: &ScoredRows) {
        self.gathered().inputs.add(rows);
    }
}
