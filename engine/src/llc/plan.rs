//! Who builds a module: the engine, plain llc or both.

use wavelift_components::Severity;

use super::build::{Build, Rule};
use super::scheduled::first_and_more;
use super::{Objection, PLAIN_LLC};
use crate::mir::without_advice;
use crate::{EngineError, Message};

#[derive(Clone, Debug)]
pub(super) enum Plan {
    /// The engine alone.
    Unguarded,
    /// Both, and the guard decides.
    Guarded,
    /// Both, since a resumed llc no longer knows which registers a callee leaves alone.
    CompareForCalls,
    Search,
    /// Plain llc alone, for the reason in the message.
    PlainLlc(Message),
}

impl Plan {
    /// Plain llc, where that is to be expected.
    pub fn by_design(reason: &str) -> Self {
        Self::PlainLlc(Message::note(left_to_llc(reason)))
    }

    /// Plain llc, because something went wrong.
    pub fn after_failure(reason: &str) -> Self {
        Self::PlainLlc(Message::warning(left_to_llc(reason)))
    }

    /// Plain llc, because the engine cannot take the MIR that llc made of a module.
    pub fn without(error: EngineError) -> Self {
        match error {
            // The line is of no use, as the user has never seen the MIR.
            EngineError::Input(error) => Self::after_failure(without_advice(&error.message)),
            EngineError::Panic(_) => Self::PlainLlc(Message {
                severity: Severity::Rejected,
                ..Message::note(left_to_llc(&error.to_string()))
            }),
        }
    }

    pub fn needs_engine(&self) -> bool {
        !matches!(self, Self::PlainLlc(_))
    }

    pub fn needs_plain_llc(&self) -> bool {
        !matches!(self, Self::Unguarded)
    }

    pub fn rule(&self) -> Rule {
        if matches!(self, Self::CompareForCalls | Self::Search) { Rule::Best } else { Rule::Guard }
    }

    /// Why this build was kept, unless it is the engine's as a matter of course.
    pub fn explain(self, build: &Build) -> Option<Message> {
        let Build { built_by, tried, objections, mixed, .. } = build;
        let handed_back =
            mixed.as_ref().filter(|_| built_by != PLAIN_LLC).map(|mixed| &mixed.handed_back[..]);
        let kept =
            if built_by == PLAIN_LLC { "plain llc's".to_owned() } else { format!("wavelift's ({built_by})") };
        if let Some(fault) = objections.iter().find(|objection| matches!(objection, Objection::Interface(_)))
        {
            return Some(Message::warning(format!("{fault}; kept {kept}")));
        }
        let text = match self {
            Self::PlainLlc(message) => return Some(message),
            _ if let Some(names @ [first, ..]) = handed_back => {
                format!(
                    "{} went to LLVM's scheduler: {}",
                    first_and_more(first, names.len()),
                    objections.first()?
                )
            }
            Self::Unguarded | Self::Guarded if built_by != PLAIN_LLC => return None,
            Self::Unguarded | Self::Guarded => left_to_llc(&objections.first()?.to_string()),
            Self::CompareForCalls => {
                format!("the module has calls, so it was built with plain llc too; kept {kept}")
            }
            Self::Search => format!("of {tried} different builds, kept {kept}"),
        };
        Some(Message::note(text))
    }
}

fn left_to_llc(reason: &str) -> String {
    format!("the module was left to plain llc: {reason}")
}
