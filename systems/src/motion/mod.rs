//! Code motion: placing pure instructions and loads, between their earliest and latest legal blocks, where
//! the fewest registers cross the borders at which pressure is too high.
//!
//! Its goals, in order: fewer spills; as many waves as pay; as few moves as that takes.
//!
//! 1. `slots` cuts the function at its blocks and pinned instructions, and arranges the pieces in a tree.
//! 2. `dependences` finds the values and the order that must be kept, and `freedom` how far each instruction
//!    may go along the tree.
//! 3. `cuts` takes each tight border, and finds what should run before it by a minimum cut.
//! 4. `select` keeps only those trees of moves that relieve a border which still needs it.
//! 5. `stage` applies them under a checkpoint, reschedules, and measures.
//!
//! Nothing is copied or renamed, and nothing enters or leaves a loop: that is [rematerialisation](crate::remat).

mod cuts;
mod dependences;
mod freedom;
mod log;
mod plan;
mod select;
mod slots;
mod stage;

pub use log::{MotionLog, Move};
pub use plan::Plan;
pub(crate) use stage::play_round;
pub use stage::{gain_waves, remove_spills};
