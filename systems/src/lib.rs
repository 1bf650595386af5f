//! The analyses and passes of wavelift, as bevy systems over the world of one function.
//!
//! This crate does no I/O and starts no threads.

pub mod analysis;
pub mod check;
pub mod checkpoint;
pub mod cost;
pub mod dag;
pub mod edit;
pub mod flow;
mod ids;
pub mod lists;
pub mod liveness;
pub mod pressure;
pub mod region;
pub mod remat;
pub mod schedule;
pub mod sgpr_copies;
pub mod stage;
pub mod vgpr_live_range;
