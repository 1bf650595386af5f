//! Facts about the function as a whole.

use bevy_ecs::prelude::*;

use crate::Span;

/// The function that a world holds.
#[derive(Resource, Clone, Debug, Default, PartialEq, Eq)]
pub struct Function {
    /// Its symbol name.
    pub name: String,
    /// Where its name stands in the source, for messages.
    pub position: Span,
    /// Whether the source claims SSA form; `None` if it leaves that to be worked out.
    pub is_ssa: Option<bool>,
    /// Whether the source says that its registers have been allocated.
    pub is_allocated: bool,
    /// Whether floating-point operations run with denormals and rounding that the program may change.
    pub is_strict_fp: bool,
    /// The waves per execution unit that later LLVM passes should aim for. The scheduler sets it.
    pub occupancy: Option<u32>,
}
