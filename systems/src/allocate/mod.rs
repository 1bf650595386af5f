//! The allocator of vector registers.

mod outcome;

pub use outcome::{Allocated, Allocation, Obstacle};
