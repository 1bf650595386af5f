//! The standard pipelines, each a flat list of systems.

use crate::Pipeline;

impl Pipeline {
    /// Reads and writes, and changes nothing.
    pub fn none() -> Self {
        Self::default()
    }
}
