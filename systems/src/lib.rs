//! The analyses and passes of wavelift, as bevy systems over the world of one function.
//!
//! This crate does no I/O and starts no threads.

pub mod check;
pub mod checkpoint;
pub mod edit;
pub mod flow;
pub mod lists;
pub mod sgpr_copies;
pub mod stage;
pub mod vgpr_live_range;
