//! Ends the live ranges of vector registers where no active lane needs them any more.
//!
//! The allocator sees the wave's path, on which a divergent if/else runs both sides, and a waterfall
//! loop runs many times. But each lane runs one side, and one turn. So a register that only the else
//! side still needs is free on the then side, and one that is last needed in a waterfall loop is free
//! after its last read there. A PHI that is undefined from the then side, or from the loop's back
//! edge, says so.
//!
//! The systems run in this order, on SSA form: [`find_forks`], [`index_uses_if_forked`],
//! [`find_whole_wave_code`], [`choose_splits`] and [`split_live_ranges`]. The old register keeps its value
//! for every read that is not renamed, so a split is right wherever the [`Fork`] has the shape that was
//! checked. Liveness only decides where it pays.

mod choose;
mod forks;
mod reads;
mod split;

pub use choose::{Split, Splits, choose_splits};
pub use forks::{FORK_TERMINATORS, Fork, Forks, Shape, find_forks};
pub use reads::{WholeWaveCode, find_whole_wave_code, index_uses_if_forked};
pub use split::split_live_ranges;
