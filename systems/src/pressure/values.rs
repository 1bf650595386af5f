//! A region as single-assignment values.
//!
//! Each register is cut into *atoms*: runs of 32-bit registers that the region always reads and writes together.
//! Every write of an atom makes a value, which is live from there to its last reader in whatever order.
//! So pressure can be tracked with one counter for each value, and no lane masks. A write of 16 bits
//! takes over the value in the other half, so that the two count as one register.

use bevy_ecs::prelude::*;
use wavelift_components::target::LaneMask;
use wavelift_components::{File, Pressure, RegisterFlags};

use super::Peak;
use crate::ids::index_type;
use crate::lists::Lists;

use crate::region::{LocalReg, NodeId, Reference, RegionCode, RegionLiveness};

index_type! {
    /// A value of one region.
    pub ValueId
}

/// The first of the two lanes of each 32-bit register.
const FIRST_HALVES: u64 = 0x5555_5555_5555_5555;

/// Both lanes of each 32-bit register that `lanes` touch.
#[inline]
fn whole_dwords(lanes: LaneMask) -> LaneMask {
    LaneMask(((lanes.0 | lanes.0 >> 1) & FIRST_HALVES) * 3)
}

/// What some lanes of a register hold between one write and the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    /// The instruction that writes it; `None` if it comes into the region.
    pub def: Option<NodeId>,
    /// The value that it overwrites.
    pub replaces: Option<ValueId>,
    /// The register that holds it.
    pub local: LocalReg,
    /// That register's file.
    pub file: File,
    /// The first 32 bits of the register that it lies in.
    pub first_dword: u8,
    /// How many 32-bit registers it takes.
    pub dwords: u8,
    /// Whether it is read after the region.
    pub is_live_out: bool,
    /// Whether it is written while its instruction's inputs are still needed.
    pub is_early_clobber: bool,
}

impl Value {
    /// The pressure that it adds.
    #[inline]
    pub fn size(&self) -> Pressure {
        self.size_if(true)
    }

    /// That, or nothing. It takes no branch, which the processor could not predict.
    #[inline]
    fn size_if(&self, condition: bool) -> Pressure {
        Pressure::of(self.file, std::hint::select_unpredictable(condition, self.dwords.into(), 0))
    }
}

/// A region's values, and who reads and writes them.
#[derive(Component, Clone, Debug, Default, PartialEq, Eq)]
#[require(Peak)]
pub struct Values {
    /// Those that come in, then those of each node in turn.
    values: Vec<Value>,
    /// Where each node's values start, and after them where the last node's end.
    first_written: Vec<u32>,
    reads: Lists<ValueId>,
    readers: Lists<NodeId>,
    read_counts: Vec<u32>,
    at_entry: Pressure,
    at_exit: Pressure,
}

impl std::ops::Index<ValueId> for Values {
    type Output = Value;

    #[inline]
    fn index(&self, value: ValueId) -> &Value {
        &self.values[value.index()]
    }
}

impl Values {
    /// The values of a gathered region.
    pub fn of(code: &RegionCode, liveness: &RegionLiveness) -> Self {
        let mut builder = Builder::new(code, liveness);
        for (references, node) in code.references.iter().zip((0..).map(NodeId)) {
            builder.add(node, references);
        }
        builder.finish(liveness)
    }

    /// All values.
    pub fn all(&self) -> &[Value] {
        &self.values
    }

    /// The values that come into the region.
    pub fn live_in(&self) -> impl Iterator<Item = ValueId> + use<> {
        (0..self.first_written.first().copied().unwrap_or(0)).map(ValueId)
    }

    /// The pressure of those values.
    pub fn at_entry(&self) -> Pressure {
        self.at_entry
    }

    /// The pressure of the values that leave the region.
    pub fn at_exit(&self) -> Pressure {
        self.at_exit
    }

    /// The values that a node writes.
    #[inline]
    pub fn written_by(&self, node: NodeId) -> impl Iterator<Item = ValueId> + Clone + use<> {
        (self.first_written[node.index()]..self.first_written[node.index() + 1]).map(ValueId)
    }

    /// The values that a node reads, each once.
    #[inline]
    pub fn read_by(&self, node: NodeId) -> &[ValueId] {
        &self.reads[node.index()]
    }

    /// The nodes that read a value, in the gathered order.
    #[inline]
    pub fn readers(&self, value: ValueId) -> &[NodeId] {
        &self.readers[value.index()]
    }

    /// For each value, how many reads keep it alive. Leaving the region counts as one.
    pub fn pending_reads(&self) -> Vec<u32> {
        self.read_counts.clone()
    }

    /// Follows `order`, and calls `visit` with the pressure at each node.
    #[inline]
    pub fn walk(&self, order: &[NodeId], mut visit: impl FnMut(Pressure)) {
        let mut pending = self.pending_reads();
        let mut pressure = self.at_entry;
        for &node in order {
            let mut before = pressure;
            for &value in self.read_by(node) {
                pending[value.index()] -= 1;
                pressure -= self[value].size_if(pending[value.index()] == 0);
            }
            let mut with_results = pressure;
            for id in self.written_by(node) {
                let value = &self[id];
                with_results += value.size();
                if pending[id.index()] > 0 {
                    pressure += value.size();
                }
                if value.is_early_clobber {
                    before += value.size();
                }
            }
            visit(before.max(with_results));
        }
    }

    /// The highest pressure in each file along `order`.
    pub fn peak(&self, order: &[NodeId]) -> Pressure {
        let mut peak = self.at_entry;
        self.walk(order, |pressure| peak = peak.max(pressure));
        peak
    }
}

/// How one register is cut.
#[derive(Clone, Copy)]
struct Cuts {
    /// The first lane of each atom.
    starts: u64,
    first_atom: u32,
    /// Lanes that hold a value at the point reached.
    defined: LaneMask,
}

impl Cuts {
    #[inline]
    fn cut_around(&mut self, lanes: LaneMask) {
        let lanes = whole_dwords(lanes);
        self.starts |= lanes.0 ^ lanes.0 << 1;
    }

    /// The index and the lanes of each atom within `lanes`.
    #[inline]
    fn atoms(self, lanes: LaneMask) -> impl Iterator<Item = (usize, LaneMask)> {
        let lanes = whole_dwords(lanes);
        let mut starts = self.starts & lanes.0;
        std::iter::from_fn(move || {
            let start = starts & starts.wrapping_neg();
            starts ^= start;
            (start != 0).then(|| {
                let below = self.starts & (start - 1);
                let above = self.starts ^ below ^ start;
                let next = above & above.wrapping_neg();
                let index = if below == 0 { 0 } else { below.count_ones() };
                ((self.first_atom + index) as usize, LaneMask(next.wrapping_sub(start) & lanes.0))
            })
        })
    }
}

struct Builder<'a> {
    code: &'a RegionCode,
    cuts: Vec<Cuts>,
    /// The last value of each atom.
    current: Vec<Option<ValueId>>,
    /// The last node that read each value.
    last_reader: Vec<Option<NodeId>>,
    built: Values,
}

impl<'a> Builder<'a> {
    fn new(code: &'a RegionCode, RegionLiveness { lanes: ends, .. }: &RegionLiveness) -> Self {
        let mut cuts: Vec<Cuts> =
            ends.iter().map(|lanes| Cuts { starts: 1, first_atom: 0, defined: lanes.entry }).collect();
        for reference in code.references.items() {
            cuts[reference.local.index()].cut_around(reference.lanes);
        }
        let mut atom_count = 0;
        for ((cuts, lanes), register) in cuts.iter_mut().zip(ends).zip(&code.registers) {
            cuts.cut_around(lanes.entry);
            cuts.cut_around(lanes.exit);
            cuts.starts &= register.lanes.0;
            cuts.first_atom = atom_count;
            atom_count += if cuts.starts == 1 { 1 } else { cuts.starts.count_ones() };
        }
        let nodes = code.nodes.len();
        let built = Values {
            values: Vec::with_capacity(atom_count as usize + nodes / 4),
            first_written: Vec::with_capacity(nodes + 1),
            reads: Lists::with_capacity(nodes, code.references.items().len()),
            ..Values::default()
        };
        let last_reader = Vec::with_capacity(built.values.capacity());
        let mut builder = Self { code, cuts, current: vec![None; atom_count as usize], last_reader, built };
        for (lanes, local) in ends.iter().zip((0..).map(LocalReg)).filter(|(lanes, _)| lanes.entry.any()) {
            builder.write(None, local, lanes.entry, false);
        }
        builder.built.at_entry =
            builder.built.values.iter().fold(Pressure::ZERO, |sum, value| sum + value.size());
        builder
    }

    #[inline]
    fn write(&mut self, def: Option<NodeId>, local: LocalReg, lanes: LaneMask, is_early_clobber: bool) {
        let file = self.code.registers[local.index()].file;
        for (atom, lanes) in self.cuts[local.index()].atoms(lanes) {
            let replaces = self.current[atom].replace(ValueId::new(self.built.values.len()));
            let first_dword = lanes.0.trailing_zeros() as u8 / 2;
            let dwords = (64 - lanes.0.leading_zeros() as u8) / 2 - first_dword;
            self.built.values.push(Value {
                def,
                replaces,
                local,
                file,
                first_dword,
                dwords,
                is_live_out: false,
                is_early_clobber,
            });
            self.last_reader.push(None);
        }
    }

    #[inline]
    fn read(&mut self, node: NodeId, local: LocalReg, lanes: LaneMask) {
        for value in self.cuts[local.index()].atoms(lanes).filter_map(|(atom, _)| self.current[atom]) {
            if self.last_reader[value.index()].replace(node) != Some(node) {
                self.built.reads.push(value);
            }
        }
    }

    fn add(&mut self, node: NodeId, references: &[Reference]) {
        self.built.first_written.push(self.built.values.len() as u32);
        let (reads, defs) =
            references.split_at(references.iter().take_while(|reference| !reference.is_def()).count());
        for read in reads {
            let defined = self.cuts[read.local.index()].defined;
            // A read of nothing but undefined lanes must still follow a write of its register.
            self.read(
                node,
                read.local,
                if defined.overlaps(read.lanes) { read.lanes & defined } else { defined },
            );
        }
        for def in defs.iter().filter(|def| !def.flags.contains(RegisterFlags::UNDEF)) {
            let other_halves = whole_dwords(def.lanes) & !def.lanes & self.cuts[def.local.index()].defined;
            if other_halves.any() {
                self.read(node, def.local, other_halves);
            }
        }
        self.built.reads.close();
        for def in defs.iter().filter(|def| def.flags.contains(RegisterFlags::UNDEF)) {
            self.cuts[def.local.index()].defined = LaneMask::NONE;
        }
        for def in defs {
            self.cuts[def.local.index()].defined |= def.lanes;
            self.write(Some(node), def.local, def.lanes, def.flags.contains(RegisterFlags::EARLY_CLOBBER));
        }
    }

    fn finish(mut self, RegionLiveness { lanes: ends, .. }: &RegionLiveness) -> Values {
        self.built.first_written.push(self.built.values.len() as u32);
        for (cuts, lanes) in self.cuts.iter().zip(ends).filter(|(_, lanes)| lanes.exit.any()) {
            for value in cuts.atoms(lanes.exit & cuts.defined).filter_map(|(atom, _)| self.current[atom]) {
                self.built.values[value.index()].is_live_out = true;
                self.built.at_exit += self.built.values[value.index()].size();
            }
        }
        let reads = self.built.reads.iter().zip((0..).map(NodeId));
        let pairs = reads.flat_map(|(values, node)| values.iter().map(move |value| (value.index(), node)));
        self.built.readers = Lists::grouped(self.built.values.len(), pairs);
        let counts = self.built.readers.iter().zip(&self.built.values);
        self.built.read_counts =
            counts.map(|(readers, value)| readers.len() as u32 + u32::from(value.is_live_out)).collect();
        self.built
    }
}
