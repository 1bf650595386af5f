//! The instructions whose registers must stay where they are, since lanes that are off hold values there.

use bevy_ecs::prelude::*;
use bitvec::prelude::*;
use wavelift_components::{InstructionId, ReadFunction, VirtualReg};

use super::operands::{as_copy, reaches_inactive_lanes};
use crate::uses::DefUse;

/// The instructions that reach lanes which are off, and the copies that hand values on to those. The checker
/// follows a value through such copies, and cannot prove a move of their sources either.
pub(super) struct Anchors(BitVec);

impl Anchors {
    pub fn of(world: &World) -> Self {
        let (uses, order) = (world.resource::<DefUse>(), world.order());
        let is_reaching =
            |&id: &InstructionId| order.is_placed(id) && reaches_inactive_lanes(world, uses, id);
        let mut open: Vec<_> = order.ids().filter(is_reaching).collect();
        let (mut anchors, mut is_seen) = (bitvec![0; order.count()], bitvec![0; uses.register_count()]);
        while let Some(id) = open.pop() {
            anchors.set(id.index(), true);
            let reads = uses.operands(id).filter_map(|named| named.register()).filter(|it| it.reads_value());
            for reg in reads.filter_map(|read| read.virtual_reg()) {
                if uses.class(reg).bank().is_vector() && !is_seen.replace(reg.index(), true) {
                    let writers = uses.definitions(reg).map(|def| def.instruction);
                    open.extend(writers.filter(|&writer| as_copy(uses, writer).is_some()));
                }
            }
        }
        Self(anchors)
    }

    #[inline]
    pub fn contains(&self, id: InstructionId) -> bool {
        self.0[id.index()]
    }

    /// Whether one of them names a register.
    pub fn hold(&self, uses: &DefUse, reg: VirtualReg) -> bool {
        uses.occurrences(reg).any(|it| self.contains(it.instruction))
    }
}
