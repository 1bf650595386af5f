//! The log of edits, from which analyses learn what to redo.
//!
//! Change ticks tell whether a component is stale, but finding the few that are among all instructions takes
//! a scan. So each edit also leaves an entry here, and each analysis reads on from where it last stopped. A
//! rollback rewinds the log and its readers together with what they derived.

use std::any::TypeId;

use bevy_ecs::change_detection::Tick;
use bevy_ecs::prelude::*;
use smallvec::SmallVec;
use wavelift_components::{BlockId, CheckpointEvent, InstructionId, InstructionOrder, Reg, VirtualReg};

/// What an edit did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// An instruction does something else than it did.
    Rewritten(InstructionId),
    /// An instruction has come, gone or moved.
    Moved(InstructionId),
    /// An instruction has changed places with others of its block.
    Reordered(InstructionId),
    /// A block's instructions are others, or in another order.
    Block(BlockId),
    /// A register has lost an operand, or has one with other flags.
    Register(Reg),
    /// A virtual register has another class.
    Class(VirtualReg),
}

impl Change {
    /// The block whose code it alters, if it alters one's.
    pub fn block(self, order: &InstructionOrder) -> Option<BlockId> {
        match self {
            Self::Rewritten(instruction) => Some(order.block(instruction)),
            Self::Block(block) => Some(block),
            Self::Moved(_) | Self::Reordered(_) | Self::Register(_) | Self::Class(_) => None,
        }
    }
}

#[derive(Clone, Default)]
struct Progress {
    /// How many changes each reader has seen.
    readers: SmallVec<[(TypeId, usize); 6]>,
    noticed_until: Tick,
}

/// The edits that some reader has yet to see. A reader is named by a type, such as that of its result.
#[derive(Resource, Default)]
pub struct ChangeLog {
    changes: Vec<Change>,
    progress: Progress,
    /// For each open checkpoint, the number of changes and the progress when it began.
    marks: Vec<(usize, Progress)>,
}

impl ChangeLog {
    /// The changes since `Reader` last asked; `None` if it must start from nothing.
    pub fn read<Reader: 'static>(&mut self) -> Option<&[Change]> {
        let readers = &mut self.progress.readers;
        if self.marks.is_empty() && readers.iter().all(|&(_, seen)| seen == self.changes.len()) {
            self.changes.clear();
            readers.iter_mut().for_each(|(_, seen)| *seen = 0);
        }
        let (id, end) = (TypeId::of::<Reader>(), self.changes.len());
        let Some((_, seen)) = readers.iter_mut().find(|(reader, _)| *reader == id) else {
            readers.push((id, end));
            return None;
        };
        Some(&self.changes[std::mem::replace(seen, end)..])
    }

    /// Has every reader start from nothing.
    pub fn invalidate(&mut self) {
        self.progress.readers.clear();
    }

    #[inline]
    pub(crate) fn record(&mut self, change: Change) {
        if !self.progress.readers.is_empty() {
            self.changes.push(change);
        }
    }

    /// Says that direct changes to components are in the log up to `now`. Returns up to when they were.
    pub(crate) fn notice_until(&mut self, now: Tick) -> Tick {
        std::mem::replace(&mut self.progress.noticed_until, now)
    }

    pub(crate) fn follow(&mut self, event: CheckpointEvent) {
        if event == CheckpointEvent::Begin {
            self.marks.push((self.changes.len(), self.progress.clone()));
        } else if let Some((length, progress)) = self.marks.pop()
            && event == CheckpointEvent::RollBack
        {
            self.changes.truncate(length);
            self.progress = progress;
        }
    }
}
