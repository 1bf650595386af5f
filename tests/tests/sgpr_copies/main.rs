//! The SGPR copy fix-up: each row of its mapping, generated chains, its rules, and comparisons with LLVM's pass.

mod against_llc;
mod between_steps;
mod chains;
mod choices;
mod conditions;
mod large;
mod m0;
mod operands;
mod per_lane;
mod rows;
mod support;
mod uniformity;
