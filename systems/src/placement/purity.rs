//! Which instructions can be recomputed, which readers can take a copy, and which mind under what `$exec`.

use bevy_ecs::prelude::*;
use bitflags::bitflags;
use wavelift_components::target::{Opcode, OpcodeFlags, OpcodeRoles, OperandName, PhysReg};
use wavelift_components::{File, ReadFunction, RegisterFlags};

use crate::region::{NodeId, Reference, RegionCode, Traits};

bitflags! {
    /// What an instruction that can be recomputed depends on, beyond its operands.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Needs: u8 {
        /// It writes only the active lanes.
        const LANES = 1;
        /// Its result depends on `$exec` as a whole.
        const EXEC = 1 << 1;
        /// It reads `$mode`.
        const MODE = 1 << 2;
        /// It overwrites `$scc`.
        const FREE_SCC = 1 << 3;
        /// It reads memory.
        const MEMORY = 1 << 4;
        /// Its address may be valid only where it stands, and in the lanes that run it there.
        const VALID_ADDRESS = 1 << 5;
    }
}

const IMPURE: Traits = Traits::all()
    .difference(Traits::INVARIANT_LOAD)
    .difference(Traits::LOAD)
    .difference(Traits::FENCED)
    .difference(Traits::UNREPEATABLE)
    .difference(Traits::READS_EXEC)
    .difference(Traits::READS_EXEC_AS_DATA)
    .difference(Traits::READS_MASK)
    .difference(Traits::PARTIAL_DEF);

/// What a node needs in order to be recomputed; `None` if it cannot be.
pub(crate) fn needs(code: &RegionCode, id: NodeId) -> Option<Needs> {
    needs_to_move(code, id).filter(|_| !code.node(id).traits.intersects(Traits::LOAD | Traits::UNREPEATABLE))
}

/// What a node needs in order to move; `None` if it cannot. It may overwrite an operand, and may read memory
/// that changes, since it still runs only once.
pub(crate) fn needs_to_move(code: &RegionCode, id: NodeId) -> Option<Needs> {
    let (node, references) = (code.node(id), &code.references[id.index()]);
    let flags = node.opcode.flags();
    let is_load = node.traits.intersects(Traits::INVARIANT_LOAD | Traits::LOAD);
    let computes = flags.intersects(OpcodeFlags::SALU | OpcodeFlags::VALU)
        || matches!(node.opcode, Opcode::COPY | Opcode::IMPLICIT_DEF);
    if node.traits.intersects(IMPURE)
        || !is_load && (!computes || node.traits.contains(Traits::FENCED))
        || flags.contains(OpcodeFlags::NOT_DUPLICABLE)
        || node.opcode.roles().contains(OpcodeRoles::UNREPEATABLE)
        || !references.last().is_some_and(Reference::is_def)
        || references.iter().any(|reference| reference.flags.contains(RegisterFlags::IMPLICIT))
    {
        return None;
    }
    let writes_lanes = |def: &Reference| def.is_def() && code.registers[def.local.index()].file != File::Sgpr;
    let mut needs = if flags.contains(OpcodeFlags::VALU) || references.iter().any(writes_lanes) {
        Needs::LANES
    } else {
        Needs::empty()
    };
    // A vector instruction may also take `$exec` as a number.
    if node.traits.contains(Traits::READS_EXEC_AS_DATA)
        || needs.is_empty() && node.traits.contains(Traits::READS_EXEC)
    {
        needs |= Needs::EXEC;
    }
    needs.set(Needs::MEMORY, is_load);
    needs.set(Needs::VALID_ADDRESS, node.traits.intersects(Traits::LOAD | Traits::FENCED));
    for reference in &code.physical[id.index()] {
        needs |= match reference.reg {
            PhysReg::MODE if !reference.is_def() => Needs::MODE,
            PhysReg::SCC if reference.flags.contains(RegisterFlags::DEF | RegisterFlags::DEAD) => {
                Needs::FREE_SCC
            }
            _ => return None,
        };
    }
    Some(needs)
}

/// Whether a read must keep its register, because another operand of the node names that too.
pub(crate) fn is_bound(world: &World, code: &RegionCode, id: NodeId, operand: u16) -> bool {
    let (node, references) = (code.node(id), &code.references[id.index()]);
    if node.opcode.tied_to(operand.into()).is_some()
        || matches!(node.opcode, Opcode::INLINEASM | Opcode::INLINEASM_BR)
    {
        return true;
    }
    let read = references.iter().find(|read| read.operand == operand).expect("the node has this read");
    let register = code.registers[read.local.index()];
    if read.flags.contains(RegisterFlags::IMPLICIT) {
        // It is tied to a result, as with SDWA, or is the tuple around another operand, as with `MOVRELS`.
        let operands = world.operands(node.entity).filter_map(|operand| operand.register());
        let mut explicit = operands.filter(|other| !other.is_implicit());
        if explicit.any(|other| other.virtual_reg() == Some(register.reg)) {
            return true;
        }
    }
    // Only this read joins the register's old value to its new one, and llc wants its live interval in one piece.
    let mut defs = references.iter().filter(|def| def.is_def() && def.local == read.local);
    defs.any(|def| def.lanes == register.lanes || def.flags.contains(RegisterFlags::UNDEF))
}

/// Whether each lane of a node looks only at its own lane of an operand, or its own bit of a mask.
pub(crate) fn reads_by_lane(code: &RegionCode, id: NodeId, operand: u16, file: File) -> bool {
    let node = code.node(id);
    if node.traits.contains(Traits::CROSS_LANE) {
        false
    } else if file == File::Sgpr {
        node.opcode.operand_index(OperandName::Src2) == Some(operand.into())
            && node.traits.contains(Traits::READS_MASK)
    } else if node.opcode == Opcode::COPY {
        let is_vector_def =
            |def: &Reference| def.is_def() && code.registers[def.local.index()].file != File::Sgpr;
        code.references[id.index()].iter().any(is_vector_def)
    } else {
        !node.opcode.flags().intersects(OpcodeFlags::SALU | OpcodeFlags::SMEM | OpcodeFlags::TERMINATOR)
    }
}
