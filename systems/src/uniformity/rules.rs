//! How each kind of instruction hands on what is known of its inputs.

use wavelift_components::target::{
    Bank, Opcode, OpcodeFlags, OpcodeRoles, OperandName, PhysReg, Target, opcode,
};

/// With any of these, equal sources may give the lanes different results.
const DIVERGENT_FLAGS: OpcodeFlags = OpcodeFlags::CONVERGENT
    .union(OpcodeFlags::NEVER_UNIFORM)
    .union(OpcodeFlags::SIDE_EFFECTS)
    .union(OpcodeFlags::MAY_STORE)
    .union(OpcodeFlags::DPP)
    .union(OpcodeFlags::WMMA)
    .union(OpcodeFlags::VINTRP)
    .union(OpcodeFlags::VINTERP)
    .union(OpcodeFlags::LDS_DIRECT);
const DIVERGENT_ROLES: OpcodeRoles = OpcodeRoles::CROSS_LANE.union(OpcodeRoles::WHOLE_WAVE);

/// No flag says that these count the lanes below their own, or read the attributes of their own pixel.
const DIVERGENT_FAMILIES: [&str; 2] = ["V_MBCNT_", "V_INTERP_"];

const BITWISE_ROLES: OpcodeRoles = OpcodeRoles::MOVE
    .union(OpcodeRoles::AND)
    .union(OpcodeRoles::AND_NOT)
    .union(OpcodeRoles::OR)
    .union(OpcodeRoles::XOR)
    .union(OpcodeRoles::SELECT);

/// Beside `COPY` and `PHI`, the opcodes that only hand values on.
pub(crate) const REARRANGING: [Opcode; 8] = [
    Opcode::REG_SEQUENCE,
    Opcode::INSERT_SUBREG,
    Opcode::EXTRACT_SUBREG,
    Opcode::SUBREG_TO_REG,
    opcode!("WQM"),
    opcode!("SOFT_WQM"),
    opcode!("STRICT_WQM"),
    opcode!("STRICT_WWM"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// Each bit of the result comes from the same bit of the inputs, so uniform masks give a uniform mask.
    Bitwise,
    /// The result follows from the inputs, in whichever bank it is.
    Computed,
    /// Each lane does the same with its own inputs. A scalar result is a mask, with a bit for each.
    LaneWise,
    /// A vector result may differ between lanes whatever the inputs. A scalar one is the wave's.
    Opaque,
}

impl Rule {
    pub fn of(opcode: Opcode, target: Target) -> Self {
        let (flags, roles) = (opcode.flags(), opcode.roles());
        if matches!(opcode, Opcode::PHI | Opcode::IMPLICIT_DEF)
            || roles.intersects(BITWISE_ROLES) && !roles.contains(OpcodeRoles::SAVES_EXEC)
        {
            return Self::Bitwise;
        }
        if flags.contains(OpcodeFlags::SALU)
            || REARRANGING.contains(&opcode)
            || target.valu_form(opcode).is_some()
        {
            return Self::Computed;
        }
        // A comparison is convergent because its result as a number depends on the active lanes.
        let own = if flags.contains(OpcodeFlags::COMPARE) { flags - OpcodeFlags::CONVERGENT } else { flags };
        let is_candidate = match flags.contains(OpcodeFlags::MAY_LOAD) {
            true => loads_shared_memory(opcode),
            false => flags.contains(OpcodeFlags::VALU) && !is_unflagged_source(opcode),
        };
        match is_candidate && !own.intersects(DIVERGENT_FLAGS) && !roles.intersects(DIVERGENT_ROLES) {
            true => Self::LaneWise,
            false => Self::Opaque,
        }
    }
}

/// What reads `$m0` uses it to find registers or memory that no operand names.
fn is_unflagged_source(opcode: Opcode) -> bool {
    opcode.implicit_uses().any(|reg| reg == PhysReg::M0)
        || DIVERGENT_FAMILIES.iter().any(|family| opcode.name().starts_with(family))
}

/// Private memory is each lane's own, and a flat address may lie there. A buffer's descriptor may add the lane's
/// number to the address, as the forms without a vector address do.
fn loads_shared_memory(opcode: Opcode) -> bool {
    opcode.flags().intersects(OpcodeFlags::FLAT_GLOBAL | OpcodeFlags::DS)
        && opcode.access_bytes().is_some()
        && [OperandName::Vaddr, OperandName::Addr]
            .into_iter()
            .any(|name| opcode.operand_index(name).is_some())
}

/// Whether each lane reads its own bit of an operand of a [`Rule::LaneWise`] instruction.
pub fn is_mask_operand(opcode: Opcode, index: usize, target: Target) -> bool {
    let is_scalar = target.operand_class(opcode, index).is_some_and(|class| class.bank() == Bank::Sgpr);
    is_scalar && !opcode.flags().contains(OpcodeFlags::MAY_LOAD)
        || opcode.roles().contains(OpcodeRoles::READS_MASK)
            && opcode.operand_index(OperandName::Src2) == Some(index)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_whose_name_speaks_of_lanes_or_private_memory_hands_uniformity_on() {
        const WORDS: &str = "LANE MBCNT _dpp INTERP MFMA SMFMAC WMMA SWMMAC MOVREL SWAPREL SET_INACTIVE SCRATCH_ \
            FLAT_ BUFFER_ IMAGE_ ADDTID SWIZZLE PERMUTE ATOMIC _RTN _TR_ _TR4 _TR6 _TR8 _TR16 DS_APPEND DS_CONSUME \
            LDS_ CVT_SCALE_PK INLINEASM";
        for target in ["gfx900", "gfx950", "gfx1100", "gfx1250"].map(|gpu| Target::new(gpu, "").unwrap()) {
            for opcode in (0..Opcode::COUNT as u16).map(Opcode) {
                let is_suspect = WORDS.split(' ').any(|word| opcode.name().contains(word));
                if is_suspect && !opcode.flags().contains(OpcodeFlags::SALU) {
                    assert_eq!(Rule::of(opcode, target), Rule::Opaque, "{}", opcode.name());
                }
            }
        }
    }
}
