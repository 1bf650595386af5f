//! The analyses and passes of wavelift, as bevy systems over the world of one function.
//!
//! The modules are declared in layers, from the bottom up, and each uses only those before it. This crate
//! does no I/O and starts no threads. Its decisions are traced through [`log`].

// Containers.
mod ids;

mod forest;

pub mod lists;

mod network;

mod sets;

// The checker stands apart: it uses only the containers, and nothing uses it.
pub mod check;

// The machine model, and the tuning constants.
pub mod cost;

// Editing.
pub mod changes;

pub mod uses;

pub mod checkpoint;

pub mod derived;

pub mod edit;

pub mod debug_values;

pub mod undef_writes;

// Analyses.
pub mod flow;

pub mod uniformity;

pub mod points;

pub mod liveness;

pub mod region;

pub mod pressure;

pub mod dag;

pub mod floor;

mod placement;

pub mod reorder;

pub mod assignment;

pub mod analysis;

pub mod verify;

// Passes.
pub mod stage;

pub mod sgpr_copies;

pub mod vgpr_live_range;

pub mod schedule;

pub mod motion;

pub mod remat;

pub mod allocate;
