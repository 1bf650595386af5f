//! Putting a fault into words.

use std::fmt::{self, Display};

use wavelift_components::target::SubReg;
use wavelift_components::{RegisterName, Span};

use super::pairing::Difference;
use super::snapshot::{Snapshot, StepOperand};
use super::values::{ReachingWrites, Source};

/// One of the two functions that are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The function as it was.
    Before,
    /// The function as it has become.
    After,
}

/// Why a function could not be proven to behave as it did.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Violation {
    /// Names the instruction, and says what differs.
    pub message: String,
    /// The instruction's text, or its block's header if a pass made it.
    pub position: Span,
    /// Whose source `position` lies in. It is `Before` only for an instruction that was lost.
    pub side: Side,
}

impl Snapshot {
    #[cold]
    pub(super) fn blame(&self, side: Side, step: u32, fault: impl Display) -> Violation {
        let block = &self.blocks[self.step(step).block as usize];
        let position = Some(self.step(step).position).filter(|span| !span.is_empty());
        let message = format!("{} in bb.{} {fault}", self.title(step), block.number);
        Violation { message, position: position.unwrap_or(block.position), side }
    }

    /// An instruction's first result and opcode.
    fn title(&self, step: u32) -> String {
        let step = self.step(step);
        match self.slots_of(step).first().filter(|slot| slot.is_write() && step.opcode().def_count() > 0) {
            Some(result) => format!("`{} = {}`", self.spell(result), step.opcode().name()),
            None => format!("`{}`", step.opcode().name()),
        }
    }

    /// An instruction other than the one that is blamed, with its line if it has one.
    pub(super) fn mention(&self, step: u32) -> String {
        let position = self.step(step).position;
        match self.text.source().as_bytes().get(..position.start as usize).filter(|_| !position.is_empty()) {
            Some(above) => {
                let line = 1 + above.iter().filter(|&&byte| byte == b'\n').count();
                format!("{} (line {line})", self.title(step))
            }
            None => self.title(step),
        }
    }

    /// A register operand, as MIR writes it.
    pub(super) fn spell(&self, slot: &StepOperand) -> String {
        if let Some(reg) = slot.physical() {
            return format!("${}", reg.name());
        }
        let register = self.registers[slot.payload as usize];
        let part = SubReg::covering(16 * u32::from(slot.first_lane), 16 * u32::from(slot.lanes));
        let part = part.filter(|_| slot.lanes < register.lanes);
        let part = part.map_or(String::new(), |part| format!(".{}", part.name()));
        match register.name {
            RegisterName::Number(number) => format!("%{number}{part}"),
            RegisterName::Named(name) => format!("%{}{part}", &self.text[name]),
        }
    }
}

impl ReachingWrites<'_> {
    pub(super) fn describe(&self, value: Source) -> String {
        match value {
            Source::Undefined => "an undefined value".into(),
            Source::Initial => "the value from the function's start".into(),
            Source::Written(slot) => {
                format!("the result of {}", self.code.mention(self.code.slots[slot as usize].step))
            }
            Source::Merged(merge) => {
                let block = &self.code.blocks[self.merges[merge as usize].block as usize];
                format!("the value on entry to bb.{}", block.number)
            }
            Source::Killed(_) => self.describe(self.revived(value)),
        }
    }
}

impl Display for Difference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Opcode => write!(formatter, "has another opcode than before"),
            Self::Flags => write!(formatter, "has other flags than before"),
            Self::OperandCount => write!(formatter, "has more or fewer operands than before"),
            Self::Operand(index) => write!(formatter, "has another operand {index} than before"),
            Self::Memory => write!(formatter, "has other memory operands than before"),
            Self::Tie => write!(formatter, "has a tied operand that is not its result's register"),
        }
    }
}
