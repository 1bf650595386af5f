//! Edges for physical registers, unit by unit.
//!
//! Most scalar instructions write `$scc`, and nothing reads it. Such dead writes need no order among
//! themselves: they only have to stay out of the stretches in which the register is live.

use wavelift_components::RegisterFlags;
use wavelift_components::target::{PhysReg, RegUnit};

use super::EdgeKind;
use super::edges::Edges;
use crate::cost::Link;
use crate::region::{NodeId, PhysicalReference};

#[derive(Default)]
struct Unit {
    /// The last write that may be read.
    def: Option<NodeId>,
    /// The reads since then.
    readers: Vec<NodeId>,
    /// The dead writes since then.
    dead_defs: Vec<NodeId>,
}

/// The state of the few units that a region touches.
#[derive(Default)]
pub(super) struct PhysicalOrder {
    ids: Vec<RegUnit>,
    units: Vec<Unit>,
}

impl PhysicalOrder {
    pub fn clear(&mut self) {
        for unit in &mut self.units[..self.ids.len()] {
            unit.def = None;
            unit.readers.clear();
            unit.dead_defs.clear();
        }
        self.ids.clear();
    }

    fn unit(&mut self, id: RegUnit) -> &mut Unit {
        let index = self.ids.iter().position(|&known| known == id).unwrap_or_else(|| {
            self.ids.push(id);
            self.ids.len() - 1
        });
        if index == self.units.len() {
            self.units.push(Unit::default());
        }
        &mut self.units[index]
    }

    #[inline]
    pub fn add(&mut self, node: NodeId, references: &[PhysicalReference], edges: &mut Edges) {
        for reference in references {
            for id in reference.reg.units() {
                let unit = self.unit(id);
                if reference.is_def() {
                    unit.write(node, is_dead(reference), edges);
                } else {
                    unit.read(node, reference.reg, edges);
                }
            }
        }
    }
}

/// llc does not verify the flag on reserved registers such as `$m0`, so it counts only on these.
fn is_dead(&PhysicalReference { reg, flags, .. }: &PhysicalReference) -> bool {
    flags.contains(RegisterFlags::DEAD) && matches!(reg, PhysReg::SCC | PhysReg::VCC | PhysReg::VCC_LO)
}

impl Unit {
    fn read(&mut self, node: NodeId, reg: PhysReg, edges: &mut Edges) {
        if let Some(def) = self.def {
            edges.wait_for(
                def,
                EdgeKind::Data,
                Some(if reg.bank().is_vector() { Link::Vector } else { Link::Scalar }),
            );
        }
        self.readers.push(node);
    }

    fn write(&mut self, node: NodeId, is_dead: bool, edges: &mut Edges) {
        self.readers.iter().for_each(|&reader| edges.follow(reader, EdgeKind::Anti));
        if let (Some(def), []) = (self.def, &self.readers[..]) {
            edges.follow(def, EdgeKind::Output);
        }
        if is_dead && self.readers.len() <= edges.tuning.max_guarded_readers {
            return self.dead_defs.push(node);
        }
        self.dead_defs.drain(..).for_each(|def| edges.follow(def, EdgeKind::Output));
        self.def = Some(node);
        self.readers.clear();
    }
}
