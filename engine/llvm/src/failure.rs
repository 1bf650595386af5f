//! Why a function goes to LLVM's own pass.

use crate::dictionary::Mismatch;
use crate::interface::Level;

/// A cause, and how loudly it is told.
pub struct Failure {
    pub level: Level,
    pub cause: String,
    /// Whether the checker has refused a result, or a pass has panicked.
    pub is_fault: bool,
}

impl Failure {
    /// Nothing is wrong, so a build with `-Werror` goes on.
    pub fn expected(cause: impl Into<String>) -> Self {
        Self { level: Level::Remark, cause: cause.into(), is_fault: false }
    }

    pub fn fault(cause: String) -> Self {
        Self { is_fault: true, ..cause.into() }
    }
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self { level: Level::Warning, cause, is_fault: false }
    }
}

impl From<&str> for Failure {
    fn from(cause: &str) -> Self {
        cause.to_owned().into()
    }
}

impl From<Mismatch> for Failure {
    fn from(Mismatch(cause): Mismatch) -> Self {
        Self::expected(cause)
    }
}
