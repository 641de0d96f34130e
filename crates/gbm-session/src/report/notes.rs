//! Formats a statement's warnings and notes, for the shell and for a client of the server.

use arrow_gbm::{Message, Messages};

/// The number of warnings is limited, because a folder may cause a warning for each of its files.
const MAX_WARNINGS: usize = 20;

/// A warning, or a note about a trained model.
pub struct Note {
    /// Whether this is a warning.
    pub is_warning: bool,
    /// The text. That of a note begins with `Note`, but that of a warning has no prefix.
    pub text: String,
}

/// Removes and returns the messages that have been collected since the last call. The warnings come first.
pub fn take(messages: &Messages) -> Vec<Note> {
    let to_note = |message| match message {
        Message::Warning(text) => Note { is_warning: true, text },
        Message::Note { text, models: 1 } => Note { is_warning: false, text: format!("Note: {text}") },
        Message::Note { text, models } => Note { is_warning: false, text: format!("Note, on {models} models: {text}") },
    };
    let mut notes: Vec<Note> = messages.take().into_iter().map(to_note).collect();
    let n_warnings = notes.iter().filter(|note| note.is_warning).count();
    if n_warnings > MAX_WARNINGS {
        // The last warning is kept, because a warning about a model's inputs comes last.
        let omitted = MAX_WARNINGS - 2..n_warnings - 1;
        let text = format!("There are {} more warnings.", omitted.len());
        notes.splice(omitted, [Note { is_warning: true, text }]);
    }
    notes
}
