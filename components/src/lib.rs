//! The data model of wavelift, and the target tables.

pub mod target;
