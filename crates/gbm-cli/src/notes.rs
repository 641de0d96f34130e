//! Words a statement's warnings and notes for the shell and for a client of the server.

use arrow_gbm::{Message, Messages};

use crate::terminal::visible;

/// A folder may have a warning for each of its files.
const MAX_WARNINGS: usize = 20;

pub struct Note {
    pub is_warning: bool,
    pub text: String,
}

/// Takes what has been gathered since the last call.
pub fn take(messages: &Messages) -> Vec<Note> {
    let word = |message| match message {
        Message::Warning(text) => Note { is_warning: true, text },
        Message::Note { text, models: 1 } => Note { is_warning: false, text: format!("Note: {text}") },
        Message::Note { text, models } => Note { is_warning: false, text: format!("Note, on {models} models: {text}") },
    };
    let mut notes: Vec<Note> = messages.take().into_iter().map(word).collect();
    let n_warnings = notes.iter().filter(|note| note.is_warning).count();
    if n_warnings > MAX_WARNINGS {
        // The last is kept, since that is where a warning about a model's inputs stands.
        let text = format!("There are {} more warnings.", n_warnings - MAX_WARNINGS + 1);
        notes.splice(MAX_WARNINGS - 2..n_warnings - 1, [Note { is_warning: true, text }]);
    }
    notes
}

/// Takes them, and prints them on standard error.
pub fn print(messages: &Messages) {
    for note in take(messages) {
        eprintln!("{}{}", if note.is_warning { "Warning: " } else { "" }, visible(&note.text));
    }
}
