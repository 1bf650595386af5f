//! The program's scheduling hints.
//!
//! `SCHED_BARRIER mask` lets only the kinds of instruction in its mask cross. A series of
//! `SCHED_GROUP_BARRIER mask, size, id` asks for a pipeline: `size` instructions of the first kind, then
//! of the second, and so on. A region is put into its [`grouped_order`] once, and from then on edges
//! keep the instructions of those kinds as they stand.

use bevy_ecs::prelude::*;
use bitvec::prelude::*;
use wavelift_components::ReadFunction;
use wavelift_components::target::{Opcode, OpcodeFlags};

use super::builder::{Builder, Edges};
use super::{Dag, EdgeKind};
use crate::cost::Tuning;
use crate::region::{Hint, NodeId, RegionCode, Traits};

const VECTOR_MEMORY: OpcodeFlags =
    OpcodeFlags::FLAT.union(OpcodeFlags::MUBUF).union(OpcodeFlags::MTBUF).union(OpcodeFlags::IMAGE);

/// The kinds of instruction that hints speak of: any of the first flags and all of the second, with the
/// mask bits that name the kind. The first row that matches counts.
const KINDS: [(OpcodeFlags, OpcodeFlags, i64); 9] = [
    (VECTOR_MEMORY, OpcodeFlags::MAY_STORE, 0x10 | 0x40),
    (VECTOR_MEMORY, OpcodeFlags::empty(), 0x10 | 0x20),
    (OpcodeFlags::DS, OpcodeFlags::MAY_STORE, 0x80 | 0x200),
    (OpcodeFlags::DS, OpcodeFlags::empty(), 0x80 | 0x100),
    (OpcodeFlags::WMMA, OpcodeFlags::empty(), 0x1 | 0x8),
    (OpcodeFlags::MAI, OpcodeFlags::CONVERGENT, 0x1 | 0x8),
    (OpcodeFlags::TRANS, OpcodeFlags::empty(), 0x1 | 0x400),
    (OpcodeFlags::VALU, OpcodeFlags::empty(), 0x1 | 0x2),
    (OpcodeFlags::SALU, OpcodeFlags::empty(), 0x1 | 0x4),
];

fn kind_of(opcode: Opcode) -> Option<usize> {
    let flags = opcode.flags();
    KINDS
        .iter()
        .position(|&(any, all, _)| flags.intersects(any) && flags.contains(all))
        .filter(|_| !flags.contains(OpcodeFlags::META))
}

fn is_named(kind: usize, mask: i64) -> bool {
    KINDS[kind].2 & mask != 0
}

fn group_hints(code: &RegionCode) -> impl Iterator<Item = &Hint> {
    code.hints.iter().filter(|hint| {
        hint.node.index() < code.movable && code.node(hint.node).traits.contains(Traits::GROUP_HINT)
    })
}

/// Adds the edges that hints ask for.
pub(super) struct HintOrder<'w> {
    code: &'w RegionCode,
    /// By kind: the last barrier that it may not cross, and its instructions since then.
    barriers: [(Option<NodeId>, Vec<NodeId>); KINDS.len()],
    last_barrier: Option<NodeId>,
    /// The kinds that groups speak of, and the last instruction of any of them.
    grouped: i64,
    last_grouped: Option<NodeId>,
}

impl<'w> HintOrder<'w> {
    pub fn of(code: &'w RegionCode, keeps_groups: bool) -> Option<Self> {
        code.traits.intersects(Traits::MASK_HINT | Traits::GROUP_HINT).then(|| {
            let masks = group_hints(code).filter(|_| keeps_groups).map(|hint| hint.mask);
            let grouped = masks.fold(0, |all, mask| all | mask);
            Self { code, barriers: Default::default(), last_barrier: None, grouped, last_grouped: None }
        })
    }

    pub fn add(&mut self, node: NodeId, edges: &mut Edges) {
        let (traits, kind) = (self.code.node(node).traits, kind_of(self.code.node(node).opcode));
        let mut follow = |earlier: Option<NodeId>| {
            earlier.into_iter().for_each(|earlier| edges.follow(earlier, EdgeKind::Hint))
        };
        if traits.contains(Traits::MASK_HINT) {
            let mask = self.code.hints[self.code.hints.partition_point(|hint| hint.node < node)].mask;
            follow(self.last_barrier.replace(node));
            for (_, (barrier, since)) in
                self.barriers.iter_mut().enumerate().filter(|&(kind, _)| !is_named(kind, mask))
            {
                since.drain(..).for_each(|earlier| follow(Some(earlier)));
                *barrier = Some(node);
            }
        } else if let Some(kind) = kind {
            follow(self.barriers[kind].0);
            self.barriers[kind].1.push(node);
        }
        let is_hint = traits.contains(Traits::GROUP_HINT) && self.grouped != 0;
        if is_hint || kind.is_some_and(|kind| is_named(kind, self.grouped)) {
            follow(self.last_grouped.replace(node));
        }
    }
}

/// The order that a region's `SCHED_GROUP_BARRIER`s ask for, as far as its dependences allow.
///
/// Each group takes the earliest instructions of its kind that are left and stand before its hint. What
/// they depend on comes just before them, and all the rest afterwards.
pub fn grouped_order(world: &World, region: Entity) -> Vec<NodeId> {
    let code: &RegionCode = world.component(region);
    let mut builder =
        Builder::new(world.target(), world.resource(), &world.resource::<Tuning>().dag, world.resource());
    let dag = &builder.build(region, code, world.component(region), false);
    let mut order = Vec::with_capacity(code.nodes.len());
    let mut is_placed = bitvec![0; dag.len()];
    let mut left: [Vec<NodeId>; KINDS.len()] = Default::default();
    for node in dag.nodes().rev() {
        kind_of(code.node(node).opcode).into_iter().for_each(|kind| left[kind].push(node));
    }
    for &Hint { node: hint, mask, size } in group_hints(code) {
        for _ in 0..size {
            let named = left.iter_mut().enumerate().filter(|&(kind, _)| is_named(kind, mask));
            let firsts = named.filter_map(|(_, nodes)| {
                while nodes.pop_if(|node| is_placed[node.index()]).is_some() {}
                nodes.last().copied()
            });
            let Some(member) = firsts.min().filter(|&member| member < hint) else { break };
            place_with_predecessors(dag, member, &mut is_placed, &mut order);
        }
    }
    order.extend(dag.nodes().filter(|node| !is_placed[node.index()]));
    order.extend((dag.len()..code.nodes.len()).map(NodeId::new));
    order
}

fn place_with_predecessors(dag: &Dag, node: NodeId, is_placed: &mut BitSlice, order: &mut Vec<NodeId>) {
    let first = order.len();
    is_placed.set(node.index(), true);
    order.push(node);
    let mut next = first;
    while let Some(&node) = order.get(next) {
        let earlier = dag.predecessors(node).iter().map(|edge| edge.node);
        order.extend(earlier.filter(|node| !is_placed.replace(node.index(), true)));
        next += 1;
    }
    order[first..].sort_unstable();
}
