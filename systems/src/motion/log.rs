//! What has moved, for people who ask why.

use bevy_ecs::prelude::*;
use wavelift_components::{BlockId, Span};

/// One instruction's move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move {
    /// Where the instruction stands in the source; empty for a recomputed one.
    pub instruction: Span,
    /// The block that it left.
    pub from: BlockId,
    /// The block that it went to. That may be the same, on the other side of a pinned instruction.
    pub to: BlockId,
    /// Whether it runs earlier now.
    pub is_up: bool,
}

/// The moves that stand, in the order in which they were made. A rollback takes its moves out again.
#[derive(Resource, Clone, Debug, Default, PartialEq, Eq)]
pub struct MotionLog(pub Vec<Move>);
