//! What passes have to tell the user.

use bevy_ecs::prelude::*;

use crate::Span;

/// How much a [`Diagnostic`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Worth knowing; the result stands.
    Note,
    /// The result could not be proven right. The function must be handed back as it came.
    Rejected,
    /// The function cannot be processed, and there is no result.
    Error,
}

/// One message about the function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// How much it matters.
    pub severity: Severity,
    /// The cause, as a sentence without its full stop.
    pub message: String,
    /// The source text that it is about; empty for the function as a whole.
    pub position: Span,
}

/// All messages about the function. A pipeline stops at the first that is more than a note.
#[derive(Resource, Clone, Debug, Default)]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl Diagnostics {
    /// Adds a message.
    pub fn report(&mut self, severity: Severity, position: Span, message: impl Into<String>) {
        self.0.push(Diagnostic { severity, message: message.into(), position });
    }

    /// Whether the function's result must not be used.
    pub fn has_failed(&self) -> bool {
        self.0.iter().any(|diagnostic| diagnostic.severity > Severity::Note)
    }
}
