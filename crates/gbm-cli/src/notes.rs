//! Gathers what a statement's training has to say, and tells each kind of thing once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::terminal::visible;

/// The most kinds that are told. A table of many features may have a note for each.
const MOST_KINDS: usize = 20;

#[derive(Default)]
pub struct Notes(Mutex<Gathered>);

pub struct Note {
    pub is_warning: bool,
    pub text: String,
}

#[derive(Default)]
struct Gathered {
    warnings: BTreeSet<String>,
    /// For each kind, the first of its notes in the order of their text, and how many there were.
    notes: BTreeMap<String, (String, usize)>,
}

impl Notes {
    fn gathered(&self) -> MutexGuard<'_, Gathered> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note(&self, note: &str) {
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

    /// A plan may be made more than once, so warnings are not counted.
    pub fn warning(&self, warning: &str) {
        self.gathered().warnings.insert(warning.into());
    }

    pub fn clear(&self) {
        *self.gathered() = Gathered::default();
    }

    pub fn take(&self) -> Vec<Note> {
        let Gathered { warnings, notes } = std::mem::take(&mut *self.gathered());
        let note = |text: String| Note { is_warning: false, text };
        let n_more_warnings = warnings.len().saturating_sub(MOST_KINDS);
        let more_warnings = (n_more_warnings > 0).then(|| format!("There are {n_more_warnings} more warnings."));
        let warnings = warnings.into_iter().take(MOST_KINDS).chain(more_warnings);
        let mut all: Vec<Note> = warnings.map(|text| Note { is_warning: true, text }).collect();
        all.extend(notes.values().take(MOST_KINDS).map(|(text, count)| match count {
            1 => note(format!("Note: {text}")),
            _ => note(format!("Note, on {count} models: {text}")),
        }));
        let more = notes.len().saturating_sub(MOST_KINDS);
        all.extend(
            (more > 0).then(|| note(format!("There are {more} more kinds of note. gbm_summary(model) has them all."))),
        );
        all
    }

    pub fn print(&self) {
        for note in self.take() {
            eprintln!("{}{}", if note.is_warning { "Warning: " } else { "" }, visible(&note.text));
        }
    }
}
