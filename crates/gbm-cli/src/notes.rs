//! Gathers what a statement's training has to say, and tells each kind of thing once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The most kinds that are told. A table of many features may have a note for each.
const MOST_KINDS: usize = 20;

#[derive(Default)]
pub struct Notes(Mutex<Gathered>);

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

    pub fn print(&self) {
        let Gathered { warnings, notes } = std::mem::take(&mut *self.gathered());
        warnings.iter().for_each(|warning| eprintln!("Warning: {warning}"));
        for (note, count) in notes.values().take(MOST_KINDS) {
            match count {
                1 => eprintln!("Note: {note}"),
                _ => eprintln!("Note, on {count} models: {note}"),
            }
        }
        if notes.len() > MOST_KINDS {
            eprintln!("There are {} more kinds of note. gbm_summary(model) has them all.", notes.len() - MOST_KINDS);
        }
    }
}
