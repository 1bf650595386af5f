//! What instructions do to `$scc`, `$vcc` and `$m0`, and where those are live.

use bevy_ecs::prelude::*;
use bitvec::prelude::*;
use wavelift_components::target::{PhysReg, phys_reg};
use wavelift_components::{BlockId, Layout, Operand, PhysicalLiveIns, ReadFunction, Reg, RegisterOperand};

use super::index::Index;
use crate::flow::FlowGraph;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Effects: u8 {
        const READS_SCC = 1;
        const WRITES_SCC = 1 << 1;
        const READS_M0 = 1 << 2;
        const WRITES_M0 = 1 << 3;
        const READS_VCC = 1 << 4;
        const WRITES_VCC = 1 << 5;
        /// A call, which leaves any value in all three.
        const CLOBBERS = 1 << 6;
    }
}

impl Effects {
    #[inline]
    pub fn of(operand: Operand) -> Self {
        const M0_LOW: PhysReg = phys_reg!("m0_lo16");
        match operand {
            Operand::Register(register @ RegisterOperand { reg: Reg::Physical(reg), .. }) => {
                let special = match reg {
                    PhysReg::SCC => SCC,
                    PhysReg::M0 | M0_LOW => M0,
                    PhysReg::VCC | PhysReg::VCC_LO => VCC,
                    PhysReg::VCC_HI if !register.is_def() => VCC,
                    _ => return Self::empty(),
                };
                match register.is_def() {
                    true => special.writes - Self::CLOBBERS,
                    false if register.is_undef() => Self::empty(),
                    false => special.reads,
                }
            }
            Operand::RegisterMask(..) => Self::CLOBBERS,
            _ => Self::empty(),
        }
    }
}

/// One of the three registers.
#[derive(Clone, Copy)]
pub struct Special {
    reg: PhysReg,
    pub reads: Effects,
    pub writes: Effects,
}

pub const SCC: Special = Special {
    reg: PhysReg::SCC,
    reads: Effects::READS_SCC,
    writes: Effects::WRITES_SCC.union(Effects::CLOBBERS),
};
pub const M0: Special = Special {
    reg: PhysReg::M0,
    reads: Effects::READS_M0,
    writes: Effects::WRITES_M0.union(Effects::CLOBBERS),
};

pub const VCC: Special = Special {
    reg: PhysReg::VCC,
    reads: Effects::READS_VCC,
    writes: Effects::WRITES_VCC.union(Effects::CLOBBERS),
};

impl Special {
    /// By instruction, whether the register is live just before it.
    pub fn live_points(self, world: &World, index: &Index) -> BitVec {
        let (live_out, mut points) = (self.liveness(world, index).live_out, bitvec![0; index.all().len()]);
        for &block in world.blocks() {
            let mut is_live = live_out[block.index()];
            for node in index.backwards(block) {
                is_live = self.is_live_before(index[node].effects, is_live);
                points.set(node.index(), is_live);
            }
        }
        points
    }

    /// Whether the register is live before an instruction.
    pub fn is_live_before(self, effects: Effects, is_live_after: bool) -> bool {
        effects.intersects(self.reads) || is_live_after && !effects.intersects(self.writes)
    }

    pub fn liveness(self, world: &World, index: &Index) -> Liveness {
        let count = world.resource::<Layout>().count();
        let (mut live_in, mut is_touched) = (bitvec![0; count], bitvec![0; count]);
        for &block in world.blocks() {
            let first = index.forwards(block).map(|node| index[node].effects);
            let first = first.into_iter().find(|effects| effects.intersects(self.reads | self.writes));
            let listed = &world.component::<PhysicalLiveIns>(world.block_entity(block)).0;
            let is_listed = listed.iter().any(|&(reg, _)| reg.overlaps(self.reg));
            live_in.set(block.index(), first.map_or(is_listed, |effects| effects.intersects(self.reads)));
            is_touched.set(block.index(), first.is_some());
        }
        let mut live_out = bitvec![0; count];
        let mut open: Vec<_> = live_in.iter_ones().map(|block| BlockId(block as u32)).collect();
        if !open.is_empty() {
            let graph = FlowGraph::of(world);
            while let Some(block) = open.pop() {
                for &from in graph.predecessors(block) {
                    live_out.set(from.index(), true);
                    if !is_touched[from.index()] && !live_in.replace(from.index(), true) {
                        open.push(from);
                    }
                }
            }
        }
        Liveness { live_in, live_out }
    }
}

/// By block.
pub struct Liveness {
    pub live_in: BitVec,
    pub live_out: BitVec,
}
