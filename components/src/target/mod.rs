//! What the engine knows about each GPU: opcodes, registers, latencies and occupancy.
//!
//! The facts come from `tables.bin`, which `engine/llvm/tables/regenerate` reads out of LLVM 19 to 22.
//! It is compiled in and read in place, so nothing is parsed at start-up. Ids are our own, and only names
//! match LLVM's. Methods panic on an id that is out of range: check a raw number against `COUNT` first.
//!
//! ```
//! use wavelift_components::target::*;
//!
//! const FMA: Opcode = opcode!("V_FMA_F32_e64");
//! assert_eq!(Opcode::named("V_FMA_F32_e64"), Some(FMA));
//! assert_eq!(FMA.operand_index(OperandName::Src1), Some(4));
//!
//! let target = Target::new("gfx942", "")?;
//! let limits = Limits::new(target, &KernelAttributes::default());
//! let occupancy = limits.occupancy(RegisterCounts { sgpr: 40, vgpr: 100, agpr: 0 });
//! assert_eq!((occupancy.waves, occupancy.limited_by), (4, Limiter::Vgpr));
//! # Ok::<(), TargetError>(())
//! ```

mod allocatable;
mod attributes;
mod budget;
mod data;
mod feature;
mod gpu;
mod hardware;
mod lanes;
mod limits;
mod offset;
mod opcode;
mod opcode_flags;
mod operand;
mod phys_reg;
mod reg_class;
mod release;
mod roles;
mod sub_reg;

pub use crate::{opcode, phys_reg, reg_class, sub_reg};
pub use attributes::{CallingConvention, KernelAttributes};
pub use budget::{RegisterBudget, RegisterCounts};
pub use feature::Feature;
pub use gpu::{Target, TargetError};
pub use lanes::LaneMask;
pub use limits::{Limiter, Limits, Occupancy};
pub use offset::{OffsetField, SCALE_OFFSET};
pub use opcode::Opcode;
pub use opcode_flags::OpcodeFlags;
pub use operand::{OperandName, OperandType};
pub use phys_reg::{PhysReg, RegMask, RegUnit};
pub use reg_class::{Bank, RegClass};
pub use release::Release;
pub use roles::OpcodeRoles;
pub use sub_reg::SubReg;
