//! Rematerialisation: recomputing a value near its readers, so that it need not be held in between.
//!
//! The [`Rematerialiser`] plans over a function that it does not change, and yields [`Edits`]. The two
//! systems, [`remove_spills`] and [`gain_waves`], plan, apply, reschedule and measure, under checkpoints
//! that undo what did not pay.
//!
//! An instruction is repeated only where all this holds:
//! - it is pure, works lane by lane, and stands before the site on every path;
//! - each operand, and `$mode` if it reads that, still has the same value there, or is recomputed too;
//! - if `$exec` may differ there, its reader works lane by lane too;
//! - it does not leave a divergent loop with an operand that the loop writes;
//! - the site is not before the write of `$exec` that opens a block;
//! - it is no vector instruction in a function with whole-wave or whole-quad code.

mod candidates;
mod chain;
mod edits;
mod graph;
mod log;
mod merge;
mod moves;
mod narrow;
mod plan;
mod select;
mod stage;

pub use edits::Edits;
pub use log::{Attempt, Objective, Outcome, Refusal, RematLog};
pub use plan::{Candidate, Dependencies, Rematerialiser};
pub use select::{Budget, Relief};
pub use stage::{gain_waves, remove_spills};
