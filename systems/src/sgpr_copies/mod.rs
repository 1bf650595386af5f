//! SGPR copy fix-up: removes the copies from vector to scalar registers that instruction selection leaves.
//!
//! The hardware has no such copy. The value is the same in all lanes, so each copy can become a
//! `V_READFIRSTLANE_B32`; or its result can stay in a VGPR, and the scalar instructions that depend on
//! it move to the vector unit. The goals, in order: a right result or an error that names the
//! instruction; the choices of LLVM's `si-fix-sgpr-copies`; time in proportion to the function.
//!
//! `Pipeline::fix_sgpr_copies` lists the systems in order. They share an index of definitions
//! and uses from [`index_uses`] to [`drop_index`], so a system placed between them may read the
//! function but not edit it. The function must be in SSA form.

mod carried;
mod choose;
mod classes;
mod editor;
mod expand;
mod first_lane;
mod index;
mod lane_writes;
mod legalise;
mod m0;
mod mapping;
mod moving;
mod pass_through;
mod phis;
mod scalar_copies;
mod scalar_operands;
mod scan;
mod scc;
mod special;
mod true16;
mod waterfall;

pub use choose::choose_lowerings;
pub use editor::{drop_index, index_uses};
pub use first_lane::read_first_lanes;
pub use lane_writes::fix_lane_writes;
pub use m0::merge_m0_initialisations;
pub use mapping::can_move;
pub use moving::move_to_vector_unit;
pub use phis::settle_phis;
pub use scalar_copies::{fold_copies_into_sequences, keep_copies_scalar};
pub use scan::find_illegal_copies;
pub use scc::lower_scc_copies;
pub use waterfall::build_waterfall_loops;
