//! Where else an instruction may run: what motion and rematerialisation both ask of the other analyses.
//!
//! These are views of a function that stands still. A pass makes them for one plan, and drops them before it edits.

mod exec;
mod linear;
pub(crate) mod purity;
mod unreachable;

pub(crate) use exec::{ExecMasks, MaskId};
pub(crate) use linear::LinearCode;
