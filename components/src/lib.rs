//! The data model of wavelift, and the target tables.
//!
//! One bevy [`World`](bevy_ecs::world::World) holds one machine function:
//!
//! ```text
//! Layout ─▶ Block ─▶ InstructionOrder ─▶ Instruction ─▶ Operands ─▶ Operand
//! Registers ─▶ VirtualRegister           LiveRange ─▶ ProgramPoint
//! ```
//!
//! Program order is stored in [`Layout`] and [`InstructionOrder`]; it never follows from query
//! order. [`ReadFunction`] walks the model. This crate knows no pass and no MIR syntax: what the
//! engine does not interpret is held as a [`Span`] of [`Text`].

mod block;
mod diagnostic;
mod frame;
mod function;
mod instruction;
mod live_range;
mod memory;
mod operand;
mod operand_table;
mod order;
mod pressure;
mod read;
mod register;
pub mod target;
mod text;
mod undo;

pub use block::*;
pub use diagnostic::*;
pub use frame::*;
pub use function::*;
pub use instruction::*;
pub use live_range::*;
pub use memory::*;
pub use operand::*;
pub use operand_table::*;
pub use order::*;
pub use pressure::*;
pub use read::*;
pub use register::*;
pub use text::*;
pub use undo::*;
