//! SGPR copy fix-up: removes the copies from vector to scalar registers that instruction selection leaves.
//!
//! The hardware has no such copy. One that feeds scalar computations has the same value in all lanes, or
//! they would not have been selected. So it can become a `V_READFIRSTLANE_B32`; or its result can stay in a
//! VGPR, and those computations move to the vector unit. Any other reader gets the first lane only if its
//! definition says so, or the value is proven uniform. The goals, in order: a right result or an error;
//! no waterfall loop for a uniform value; the choices of LLVM's `si-fix-sgpr-copies`; time in proportion to
//! the function.
//!
//! `Pipeline::fix_sgpr_copies` lists the systems in order. Each works on the function as it finds it, so
//! a system placed between them may edit. The function must be in SSA form.

mod carried;
mod choose;
mod classes;
mod expand;
mod first_lane;
mod fixup;
mod lane_writes;
mod legalise;
mod loop_exits;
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
mod uniform;
mod waterfall;

pub use choose::choose_lowerings;
pub use first_lane::read_first_lanes;
pub use fixup::{drop_index, index_uses};
pub use lane_writes::fix_lane_writes;
pub use loop_exits::pin_loop_exit_copies;
pub use m0::merge_m0_initialisations;
pub use mapping::can_move;
pub use moving::move_to_vector_unit;
pub use phis::settle_phis;
pub use scalar_copies::{fold_copies_into_sequences, keep_copies_scalar};
pub use scan::find_illegal_copies;
pub use scc::lower_scc_copies;
pub use uniform::keep_descriptors_scalar;
pub use waterfall::build_waterfall_loops;
