//! Which lanes are active at each position.
//!
//! Lane masks form a forest, in which a mask has no lane that its parent lacks. Two positions with one mask
//! run the same lanes. The arithmetic into which llc lowers divergent branches and loops is followed, so a
//! join gets the mask of its branch back. Any other write of `$exec` starts a new tree.

use ahash::AHashMap;
use wavelift_components::target::{Opcode, OpcodeFlags, OpcodeRoles};
use wavelift_components::{BlockId, InstructionId, ReadFunction, Reg, VirtualReg};

use super::LinearCode;
use crate::flow::{FlowGraph, LoopId};
use crate::forest::Forest;
use crate::ids::index_type;
use crate::points::{BlockOrder, Position};
use crate::region::Traits;

/// How often loops are guessed at, before all are given up. The first guess is right for llc's own loops.
const MAX_GUESSES: usize = 3;
/// How many definitions deep a mask is followed. llc's lowering takes three.
const MAX_DEPTH: u32 = 4;

index_type! {
    /// A value of `$exec`, or of a register on its way there.
    pub(crate) MaskId
}

pub(crate) struct ExecMasks {
    tree: Forest,
    /// What the instruction at each position finds.
    by_position: Vec<MaskId>,
    at_exit: Vec<MaskId>,
}

/// Which lanes a loop's header is taken to run, compared with the loop's entry.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Guess {
    Same,
    Fewer,
    Any,
}

/// How a mask came about, where that tells what a join restores.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Other,
    /// The lanes of `whole` that are not in `part`.
    Rest {
        whole: MaskId,
        part: MaskId,
    },
    /// The lanes that stay in a loop, once those in the register have left at this position.
    Staying {
        left: VirtualReg,
        at: Position,
    },
}

impl ExecMasks {
    pub fn of(linear: &LinearCode) -> Self {
        let graph: &FlowGraph = linear.world.resource();
        let ends_turn = |&block: &BlockId| {
            let ending = linear.positions_of_block(block).rev().map(|position| linear.node(position));
            let mut terminators =
                ending.take_while(|node| node.opcode.flags().contains(OpcodeFlags::TERMINATOR));
            terminators.any(|node| node.traits.contains(Traits::WRITES_EXEC))
        };
        let guess = |id| match latches(linear, graph, id).any(|latch| ends_turn(&latch)) {
            true => Guess::Fewer,
            false => Guess::Same,
        };
        let mut guesses: Vec<_> = (0..linear.loops.count()).map(LoopId::new).map(guess).collect();
        for _ in 0..MAX_GUESSES {
            let walk = Walk::through(linear, graph, &guesses);
            if walk.confirms(&mut guesses) {
                return walk.masks;
            }
        }
        Walk::through(linear, graph, &vec![Guess::Any; guesses.len()]).masks
    }

    /// What the instruction at a position runs under.
    #[inline]
    pub fn at(&self, position: Position) -> MaskId {
        self.by_position[position as usize]
    }

    pub fn at_exit(&self, block: BlockId) -> MaskId {
        self.at_exit[block.index()]
    }

    /// Whether `outer` has all the lanes of `inner`.
    #[inline]
    pub fn contains(&self, outer: MaskId, inner: MaskId) -> bool {
        self.tree.is_ancestor(outer.0, inner.0)
    }
}

fn latches<'a>(
    linear: &'a LinearCode,
    graph: &'a FlowGraph,
    id: LoopId,
) -> impl Iterator<Item = BlockId> + 'a {
    let predecessors = graph.predecessors(linear.loops[id].header).iter().copied();
    predecessors.filter(move |&from| linear.loops.contains(id, from))
}

/// One pass over the blocks of a function whose loops are all natural.
struct Walk<'a, 'w> {
    linear: &'a LinearCode<'w>,
    graph: &'a FlowGraph,
    masks: ExecMasks,
    origins: Vec<Origin>,
    of_register: AHashMap<VirtualReg, Option<MaskId>>,
    /// By loop: the masks of its entry and of its header.
    loops: Vec<(MaskId, MaskId)>,
}

impl<'a, 'w> Walk<'a, 'w> {
    fn through(linear: &'a LinearCode<'w>, graph: &'a FlowGraph, guesses: &[Guess]) -> Self {
        let mut walk = Self {
            linear,
            graph,
            masks: ExecMasks {
                tree: Forest::default(),
                by_position: Vec::with_capacity(linear.len() as usize),
                at_exit: vec![MaskId::default(); graph.block_count()],
            },
            origins: Vec::new(),
            of_register: AHashMap::new(),
            loops: vec![Default::default(); guesses.len()],
        };
        for &block in linear.world.resource::<BlockOrder>().blocks() {
            let mut exec = walk.enter(block, guesses);
            for position in linear.positions_of_block(block) {
                walk.masks.by_position.push(exec);
                let node = linear.node(position);
                if node.traits.contains(Traits::WRITES_EXEC) {
                    exec = walk.written(node.id, position).unwrap_or_else(|| walk.add(None, Origin::Other));
                }
            }
            walk.masks.at_exit[block.index()] = exec;
        }
        walk
    }

    /// Whether each loop's back edges bear out its guess. A guess that fails is weakened.
    fn confirms(&self, guesses: &mut [Guess]) -> bool {
        let mut are_right = true;
        for (guess, id) in guesses.iter_mut().zip((0..).map(LoopId)) {
            let entry = self.loops[id.index()].0;
            for back in latches(self.linear, self.graph, id).map(|latch| self.masks.at_exit(latch)) {
                let is_within = self.masks.contains(entry, back);
                *guess = match *guess {
                    Guess::Same if back != entry && is_within => Guess::Fewer,
                    Guess::Same | Guess::Fewer if !is_within => Guess::Any,
                    _ => continue,
                };
                are_right = false;
            }
        }
        are_right
    }

    fn add(&mut self, parent: Option<MaskId>, origin: Origin) -> MaskId {
        self.origins.push(origin);
        MaskId::new(self.masks.tree.add(parent.map(|parent| parent.0)) as usize)
    }

    /// A mask that has no lane beyond those of the two.
    fn add_within_either(&mut self, one: MaskId, other: MaskId) -> MaskId {
        self.add(self.masks.tree.nearest_common(one.0, other.0).map(MaskId), Origin::Other)
    }

    fn enter(&mut self, block: BlockId, guesses: &[Guess]) -> MaskId {
        let (graph, loops) = (self.graph, self.linear.loops);
        let is_earlier =
            |from: &&BlockId| graph.rank(**from).zip(graph.rank(block)).is_some_and(|(from, to)| from < to);
        let mut entry = None;
        for &from in graph.predecessors(block).iter().filter(is_earlier) {
            let incoming = self.masks.at_exit(from);
            entry = Some(match entry {
                Some(known) if known != incoming => self.add_within_either(known, incoming),
                _ => incoming,
            });
        }
        let entry = entry.unwrap_or_else(|| self.add(None, Origin::Other));
        let Some(id) = loops.innermost(block).filter(|&id| loops[id].header == block) else { return entry };
        let header = match guesses[id.index()] {
            Guess::Same => entry,
            Guess::Fewer => self.add(Some(entry), Origin::Other),
            Guess::Any => self.add(None, Origin::Other),
        };
        self.loops[id.index()] = (entry, header);
        header
    }

    /// The whole register that an operand names, if it is as wide as a mask.
    fn register(&self, id: InstructionId, index: usize) -> Option<Reg> {
        let (uses, target) = (self.linear.uses, self.linear.target);
        let operand = uses.operand(id, index)?.register().filter(|it| it.sub.is_none() && !it.is_undef())?;
        let is_mask = match operand.reg {
            Reg::Virtual(reg) => uses.class(reg).bits() == target.wave_size(),
            Reg::Physical(reg) => reg == target.exec(),
        };
        is_mask.then_some(operand.reg)
    }

    /// What an instruction leaves in `$exec`.
    fn written(&mut self, id: InstructionId, at: Position) -> Option<MaskId> {
        let (opcode, exec) = (self.linear.uses.opcode(id), self.masks.at(at));
        let is = |role| opcode.roles().contains(role);
        if is(OpcodeRoles::DROPS_LANES) {
            return Some(self.add(Some(exec), Origin::Other));
        }
        match self.register(id, 0)? {
            Reg::Physical(_) if is(OpcodeRoles::SAVES_EXEC) => None,
            Reg::Physical(_) => self.result(id, at, 0),
            // The `COPY` that saves `$exec` before a branch only claims to write it.
            _ if opcode == Opcode::COPY => Some(exec),
            _ if !is(OpcodeRoles::SAVES_EXEC) => None,
            _ if is(OpcodeRoles::AND) => Some(self.add(Some(exec), Origin::Other)),
            _ if is(OpcodeRoles::OR) => self.operand(id, 1, at, 0).map(|source| self.union(exec, source)),
            _ => None,
        }
    }

    /// The mask that an operand reads.
    fn operand(&mut self, id: InstructionId, index: usize, at: Position, depth: u32) -> Option<MaskId> {
        let Reg::Virtual(reg) = self.register(id, index)? else { return Some(self.masks.at(at)) };
        let (def, from) = self.definition(reg, at).filter(|_| depth < MAX_DEPTH)?;
        if let Some(&known) = self.of_register.get(&reg) {
            return known;
        }
        let mask = self.result(def, from, depth + 1);
        self.of_register.insert(reg, mask);
        mask
    }

    /// The one instruction that writes a register, as its first result, and on every path to `read`.
    fn definition(&self, reg: VirtualReg, read: Position) -> Option<(InstructionId, Position)> {
        let (def, _) = self.linear.uses.sole_definition(reg)?;
        let from =
            self.linear.position_of(def).filter(|&from| from < read && self.linear.dominates(from, read))?;
        (self.register(def, 0) == Some(reg.into())).then_some((def, from))
    }

    /// The same as [`Self::operand`], if that is `$exec` or a saved copy of it.
    fn exec_operand(&self, id: InstructionId, index: usize, at: Position) -> Option<MaskId> {
        let Reg::Virtual(reg) = self.register(id, index)? else { return Some(self.masks.at(at)) };
        let (def, from) = self.definition(reg, at)?;
        let roles = self.linear.uses.opcode(def).roles();
        let saves = roles.contains(OpcodeRoles::SAVES_EXEC)
            || roles.contains(OpcodeRoles::MOVE) && matches!(self.register(def, 1), Some(Reg::Physical(_)));
        saves.then(|| self.masks.at(from))
    }

    /// An instruction's first result.
    fn result(&mut self, id: InstructionId, at: Position, depth: u32) -> Option<MaskId> {
        let (node, exec) = (self.linear.node(at), self.masks.at(at));
        let is = |role| node.opcode.roles().contains(role);
        if is(OpcodeRoles::SAVES_EXEC) {
            Some(exec)
        } else if is(OpcodeRoles::MOVE) {
            self.operand(id, 1, at, depth)
        } else if is(OpcodeRoles::AND) {
            match (self.exec_operand(id, 1, at), self.exec_operand(id, 2, at)) {
                (Some(outer), Some(inner)) | (Some(inner), Some(outer))
                    if self.masks.contains(outer, inner) =>
                {
                    Some(inner)
                }
                (first, second) => Some(self.add(Some(first.or(second)?), Origin::Other)),
            }
        } else if is(OpcodeRoles::AND_NOT) {
            let (from, left) = (self.exec_operand(id, 1, at)?, self.register(id, 2));
            Some(match left {
                Some(Reg::Virtual(left)) if from == exec => {
                    self.add(Some(from), Origin::Staying { left, at })
                }
                _ => self.add(Some(from), Origin::Other),
            })
        } else if is(OpcodeRoles::XOR) {
            let (one, other) = (self.operand(id, 1, at, depth)?, self.operand(id, 2, at, depth)?);
            let (whole, part) = (one.min(other), one.max(other));
            self.masks.contains(whole, part).then(|| self.add(Some(whole), Origin::Rest { whole, part }))
        } else if is(OpcodeRoles::OR) {
            self.after_loop(id, at).or_else(|| {
                let (one, other) = (self.operand(id, 1, at, depth)?, self.operand(id, 2, at, depth)?);
                Some(self.union(one, other))
            })
        } else {
            let compares = node.opcode.flags().contains(OpcodeFlags::VALU | OpcodeFlags::COMPARE);
            (compares && !node.traits.intersects(Traits::CROSS_LANE | Traits::WRITES_EXEC))
                .then(|| self.add(Some(exec), Origin::Other))
        }
    }

    fn union(&mut self, one: MaskId, other: MaskId) -> MaskId {
        let (older, newer) = (one.min(other), one.max(other));
        match self.origins[newer.index()] {
            _ if self.masks.contains(older, newer) => older,
            Origin::Rest { whole, part } if part == older => whole,
            _ => self.add_within_either(one, other),
        }
    }

    /// The mask of a loop's entry, if this `S_OR` gives the lanes that have left the loop back to `$exec`.
    /// Their register must start empty, and grow in each iteration before the loop drops its lanes.
    fn after_loop(&mut self, id: InstructionId, at: Position) -> Option<MaskId> {
        let (linear, staying) = (self.linear, self.masks.at(at));
        let Origin::Staying { left, at: dropped_at } = self.origins[staying.index()] else { return None };
        let inner = linear.loops.innermost(linear.block(dropped_at))?;
        let (entry, header) = self.loops[inner.index()];
        let definitions = linear.uses.definitions(left).take(3);
        let mut defs: Vec<_> =
            definitions.map(|def| linear.position_of(def.instruction)).collect::<Option<_>>()?;
        defs.sort_unstable();
        let [start, growth] = defs[..] else { return None };
        let (first, second) = (linear.node(start), linear.node(growth));
        let names_left = |id, index| self.register(id, index) == Some(left.into());
        let has_shape = matches!(self.register(id, 1), Some(Reg::Physical(_)))
            && names_left(id, 2)
            && !linear.loops.contains(inner, linear.block(at))
            && self.masks.at(dropped_at) == header
            && self.masks.contains(entry, header)
            && latches(linear, self.graph, inner).all(|latch| self.masks.at_exit(latch) == staying);
        let starts_empty = first.opcode.roles().contains(OpcodeRoles::MOVE)
            && names_left(first.id, 0)
            && linear.world.operand(first.entity, 1).and_then(|source| source.immediate()) == Some(0)
            && linear.loops.innermost(linear.block(start)) == linear.loops[inner].parent
            && linear.dominates(start, growth);
        let grows = second.opcode.roles() & (OpcodeRoles::OR | OpcodeRoles::SAVES_EXEC) == OpcodeRoles::OR
            && names_left(second.id, 0)
            && linear.loops.innermost(linear.block(growth)) == Some(inner)
            && linear.dominates(growth, dropped_at);
        let added = [1, 2].into_iter().find(|&index| names_left(second.id, 3 - index));
        let leaving =
            self.operand(second.id, added.filter(|_| has_shape && starts_empty && grows)?, growth, 0)?;
        self.masks.contains(header, leaving).then_some(entry)
    }
}
