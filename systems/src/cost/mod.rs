//! What things cost: the machine model, and every constant that a heuristic is tuned by.
//!
//! [`Timing`] says how long an instruction takes, and [`Cost`] what that adds up to when waves share a
//! SIMD. [`Tuning`] holds the prices and the budgets. The scheduler, rematerialisation and the ranking of
//! finished builds all take their figures from here.

mod time;
mod timing;
mod tuning;

pub use time::Cost;
pub use timing::{Timing, Work};
pub use tuning::*;
