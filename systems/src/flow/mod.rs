//! Analyses of the control-flow graph. Each is a resource, which a system of its own keeps up to date.

mod dominators;
mod frequencies;
mod graph;
mod loops;

pub use dominators::{Dominators, find_dominators};
pub use frequencies::{Frequencies, estimate_frequencies};
pub use graph::{FlowGraph, build_flow_graph};
pub use loops::{Loop, LoopId, Loops, find_loops};
