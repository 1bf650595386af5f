//! The function's values, 32 bits at a time, and the order that their registers impose.
//!
//! The function is read as if it were straight-line code. That is safe: every path between two sites of one
//! loop runs through the positions between them, so an instruction that passes no write of its operands
//! there, and no mention of its results, passes none on any path.

use std::ops::Range;

use wavelift_components::target::LaneMask;
use wavelift_components::{File, VirtualReg, VirtualRegister};

use crate::ids::index_type;
use crate::lists::Lists;
use crate::placement::{LinearCode, purity};
use crate::points::Position;

index_type! {
    /// What 32 bits of a register hold from one write to the next in linear order.
    pub(super) WriteId
}

pub(super) struct Write {
    pub position: Position,
    /// `None` where an `undef` write of other lanes leaves these without a value.
    pub file: Option<File>,
    /// How far it lives wherever its readers go, for the sake of loops and merges.
    pub held_until: Position,
    /// Whether each lane of each reader looks only at its own.
    pub is_read_by_lane: bool,
    /// Whether it may meet another write at a merge, as where the register stands for a PHI.
    pub is_merged: bool,
    reg: VirtualReg,
    dword: u8,
    next: Option<WriteId>,
    last_read: Option<Position>,
}

pub(super) struct Dependences {
    pub writes: Vec<Write>,
    /// By write.
    pub readers: Lists<Position>,
    /// By position, as are the others.
    pub reads: Lists<WriteId>,
    first_writes: Vec<u32>,
    pub predecessors: Lists<Position>,
    pub successors: Lists<Position>,
}

/// What is known of 32 bits of a register.
#[derive(Clone, Copy, Default)]
struct Dword {
    last: Option<WriteId>,
    is_merged: bool,
}

struct Builder<'a, 'w> {
    linear: &'a LinearCode<'w>,
    /// By register, where its dwords start.
    starts: Vec<u32>,
    dwords: Vec<Dword>,
    writes: Vec<Write>,
    reads: Lists<WriteId>,
}

impl Dependences {
    pub fn of(linear: &LinearCode) -> Self {
        let (mut builder, mut first_writes) = (Builder::new(linear), vec![0]);
        for position in 0..linear.len() {
            builder.add(position);
            first_writes.push(builder.writes.len() as u32);
        }
        builder.settle_merges();
        let Builder { writes, reads, .. } = builder;
        let pairs =
            reads.iter().zip(0..).flat_map(|(read, at)| read.iter().map(move |write| (write.index(), at)));
        let readers = Lists::grouped(writes.len(), pairs);

        let (mut edges, mut last_edge) =
            (Vec::with_capacity(reads.items().len()), vec![Position::MAX; reads.len()]);
        let mut add_edge = |from: Position, to: Position| {
            if from != to && std::mem::replace(&mut last_edge[to as usize], from) != from {
                edges.push((from, to));
            }
        };
        for (write, readers) in writes.iter().zip(readers.iter()) {
            readers.iter().for_each(|&reader| add_edge(write.position, reader));
            if let Some(next) = write.next.map(|next| writes[next.index()].position) {
                readers.iter().chain([&write.position]).for_each(|&earlier| add_edge(earlier, next));
            }
        }
        Self {
            predecessors: Lists::grouped(reads.len(), edges.iter().map(|&(from, to)| (to as usize, from))),
            successors: Lists::grouped(reads.len(), edges.iter().map(|&(from, to)| (from as usize, to))),
            writes,
            readers,
            reads,
            first_writes,
        }
    }

    #[inline]
    pub fn write(&self, id: WriteId) -> &Write {
        &self.writes[id.index()]
    }

    #[inline]
    pub fn written_at(&self, position: Position) -> impl Iterator<Item = WriteId> + use<> {
        let Range { start, end } =
            self.first_writes[position as usize]..self.first_writes[position as usize + 1];
        (start..end).map(WriteId)
    }
}

impl<'a, 'w> Builder<'a, 'w> {
    fn new(linear: &'a LinearCode<'w>) -> Self {
        let (mut starts, mut dwords) = (Vec::with_capacity(linear.uses.register_count()), Vec::new());
        for reg in (0..linear.uses.register_count() as u32).map(VirtualReg) {
            starts.push(dwords.len() as u32);
            dwords.resize(
                dwords.len() + linear.uses.class(reg).lanes().dword_indices().count(),
                Dword::default(),
            );
        }
        let mut registers = linear.world.try_query::<&VirtualRegister>();
        for register in
            registers.iter_mut().flat_map(|query| query.iter(linear.world)).filter(|it| it.is_whole_wave)
        {
            let start = starts[register.id.index()] as usize;
            register.class.lanes().dword_indices().for_each(|dword| dwords[start + dword].is_merged = true);
        }
        let count = linear.len() as usize;
        Self {
            linear,
            starts,
            dwords,
            writes: Vec::with_capacity(2 * count),
            reads: Lists::with_capacity(count, 3 * count),
        }
    }

    fn dword(&mut self, reg: VirtualReg, dword: usize) -> &mut Dword {
        &mut self.dwords[self.starts[reg.index()] as usize + dword]
    }

    fn add(&mut self, position: Position) {
        let (region, node) = self.linear.place(position);
        let code = self.linear.codes[region.index()];
        let references = &code.references[node.index()];
        for read in references.iter().filter(|reference| !reference.is_def()) {
            let register = code.registers[read.local.index()];
            let is_by_lane = purity::reads_by_lane(code, node, read.operand, register.file);
            read.lanes.dword_indices().for_each(|dword| self.read(register.reg, dword, position, is_by_lane));
        }
        let is_undef = |operand: u16| {
            let operand = self.linear.uses.operand(code.node(node).id, operand.into());
            operand.and_then(|operand| operand.register()).is_some_and(|register| register.is_undef())
        };
        let defs: smallvec::SmallVec<[_; 2]> =
            references.iter().filter(|it| it.is_def()).map(|def| (def, is_undef(def.operand))).collect();
        // A write of 16 bits passes the other 16 on.
        for &(def, _) in defs.iter().filter(|(_, is_undef)| !is_undef) {
            let register = code.registers[def.local.index()];
            for dword in def
                .lanes
                .dword_indices()
                .filter(|&dword| !def.lanes.contains(register.lanes & LaneMask(3 << (2 * dword))))
            {
                self.read(register.reg, dword, position, true);
            }
        }
        self.reads.close();
        for (def, is_undef) in defs {
            let register = code.registers[def.local.index()];
            for dword in if is_undef { register.lanes } else { def.lanes }.dword_indices() {
                let file = def.lanes.overlaps(LaneMask(3 << (2 * dword))).then_some(register.file);
                self.write(register.reg, dword, position, file);
            }
        }
    }

    fn read(&mut self, reg: VirtualReg, dword: usize, position: Position, is_by_lane: bool) {
        let id = self.dword(reg, dword).last.unwrap_or_else(|| {
            // The read must still stay before the first write, which it may see around a loop.
            self.dword(reg, dword).is_merged = true;
            self.write(reg, dword, position, None)
        });
        let (linear, write) = (self.linear, &mut self.writes[id.index()]);
        write.is_read_by_lane &= is_by_lane;
        if write.last_read.replace(position) != Some(position) {
            self.reads.push(id);
        }
        if linear.region(write.position) != linear.region(position) {
            let horizon = linear.horizon(write.position, position);
            if horizon > position {
                write.held_until = write.held_until.max(horizon);
            }
            let is_seen_alone = linear.dominates(write.position, position);
            self.dword(reg, dword).is_merged |= !is_seen_alone;
        }
    }

    fn write(&mut self, reg: VirtualReg, dword: usize, position: Position, file: Option<File>) -> WriteId {
        let (linear, id) = (self.linear, WriteId::new(self.writes.len()));
        if let Some(previous) = self.dword(reg, dword).last.replace(id) {
            let previous = &mut self.writes[previous.index()];
            let (from, masks) = (previous.position, linear.exec_masks());
            let loop_at = |position| linear.loops.innermost(linear.block(position));
            let is_replaced_whole = previous.file.is_none() && previous.last_read.is_none()
                || loop_at(from) == loop_at(position) && masks.at(from) == masks.at(position);
            previous.next = Some(id);
            self.dword(reg, dword).is_merged |= !is_replaced_whole || !linear.dominates(from, position);
        }
        self.writes.push(Write {
            position,
            file,
            held_until: position,
            is_read_by_lane: true,
            is_merged: false,
            reg,
            dword: dword as u8,
            next: None,
            last_read: None,
        });
        id
    }

    /// Tells each write whether its dword has merges. If so, only the live range says how far it lives.
    fn settle_merges(&mut self) {
        for index in 0..self.writes.len() {
            let Write { position, reg, dword, next, last_read, .. } = self.writes[index];
            if self.dword(reg, dword.into()).is_merged {
                let next = next.map_or(Position::MAX, |next| self.writes[next.index()].position);
                let end = self.linear.live_until(reg, dword, position..next);
                let write = &mut self.writes[index];
                (write.is_merged, write.held_until) =
                    (true, if Some(end) > last_read { end } else { position });
            }
        }
    }
}
