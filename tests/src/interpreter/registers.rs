//! Where registers lie in the wave's array of dwords, and how operands name them.

use ahash::AHashMap;
use bevy_ecs::prelude::*;
use wavelift::components::target::{PhysReg, SubReg};
use wavelift::components::{Operand, ReadFunction, Reg, RegisterOperand, Text, VirtualReg};

use super::word::hash_text;

/// How a register holds its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Once for the wave.
    Scalar,
    /// `$scc`.
    Condition,
    /// Once for each lane.
    Vector,
    /// A bit for each lane (`vreg_1`), which scalar instructions see as a lane mask.
    Boolean,
}

/// A register, or a part of one.
#[derive(Clone, Debug)]
pub struct Place {
    /// For each dword, the cell of lane 0.
    pub cells: Vec<usize>,
    /// Where a 16-bit part starts in its dword.
    pub shift: u32,
    pub bits: u32,
    pub kind: Kind,
    /// The cells that a write leaves undefined first: the whole register, under an `undef` flag.
    pub forgets: Vec<usize>,
}

impl Place {
    pub fn is_per_lane(&self) -> bool {
        matches!(self.kind, Kind::Vector | Kind::Boolean)
    }
}

/// What an instruction reads.
#[derive(Clone, Debug)]
pub enum Source {
    Register(Place),
    Constant(i64),
    Undefined { bits: u32 },
}

impl Source {
    pub fn bits(&self) -> u32 {
        match self {
            Self::Register(place) => place.bits,
            Self::Constant(value) if i32::try_from(*value).is_ok() || u32::try_from(*value).is_ok() => 32,
            Self::Constant(_) => 64,
            Self::Undefined { bits } => *bits,
        }
    }

    pub fn dwords(&self) -> usize {
        self.bits().div_ceil(32) as usize
    }
}

/// Gives out cells as registers are met.
#[derive(Default)]
pub struct Cells {
    pub count: usize,
    virtuals: AHashMap<VirtualReg, Place>,
    /// By the text of their frame index.
    spill_slots: AHashMap<String, Place>,
    /// The cell of each physical dword. The number tells apart the dwords of a register without parts.
    pub physical: AHashMap<(PhysReg, u32), usize>,
}

impl Cells {
    pub fn allocate(&mut self, kind: Kind, bits: u32, wave_size: u32) -> Place {
        let stride = if matches!(kind, Kind::Vector | Kind::Boolean) { wave_size as usize } else { 1 };
        let cells: Vec<_> =
            (0..bits.div_ceil(32) as usize).map(|dword| self.count + dword * stride).collect();
        self.count += cells.len() * stride;
        Place { cells, shift: 0, bits, kind, forgets: Vec::new() }
    }

    pub fn physical_place(&mut self, reg: PhysReg, wave_size: u32) -> Place {
        for (suffix, shift) in [("_lo16", 0), ("_hi16", 16)] {
            if let Some(whole) = reg.name().strip_suffix(suffix).and_then(PhysReg::named) {
                return Place { shift, bits: 16, ..self.physical_place(whole, wave_size) };
            }
        }
        let kind = match reg {
            PhysReg::SCC => Kind::Condition,
            _ if reg.bank().is_vector() => Kind::Vector,
            _ => Kind::Scalar,
        };
        let bits = reg.bits().max(32);
        let cell = |dword| {
            let part = SubReg::covering(32 * dword, 32).and_then(|index| reg.sub_reg(index));
            let key = part.map_or((reg, dword), |part| (part, 0));
            let known = self.physical.get(&key).copied();
            let cell = known.unwrap_or_else(|| self.allocate(kind, 32, wave_size).cells[0]);
            self.physical.insert(key, cell);
            cell
        };
        Place { cells: (0..bits / 32).map(cell).collect(), shift: 0, bits, kind, forgets: Vec::new() }
    }

    /// The first `bits` of a spill slot. Nothing but spills can reach one, so it is kept as a register is.
    pub fn spill_slot(&mut self, name: &str, bits: u32, wave_size: u32) -> Place {
        let mut slot =
            self.spill_slots.remove(name).unwrap_or_else(|| self.allocate(Kind::Vector, 0, wave_size));
        let dwords = bits.div_ceil(32) as usize;
        let lacking = 32 * dwords.saturating_sub(slot.cells.len()) as u32;
        slot.cells.extend(self.allocate(Kind::Vector, lacking, wave_size).cells);
        let place = Place { cells: slot.cells[..dwords].to_vec(), bits, ..slot.clone() };
        self.spill_slots.insert(name.to_owned(), slot);
        place
    }

    fn virtual_place(&mut self, world: &World, reg: VirtualReg) -> Place {
        if !self.virtuals.contains_key(&reg) {
            let (class, wave_size) = (world.class_of(reg), world.target().wave_size());
            let place = match class.bits() {
                1 => self.allocate(Kind::Boolean, 32, wave_size),
                bits if class.bank().is_vector() => self.allocate(Kind::Vector, bits, wave_size),
                bits => self.allocate(Kind::Scalar, bits, wave_size),
            };
            self.virtuals.insert(reg, place);
        }
        self.virtuals[&reg].clone()
    }

    pub fn place(&mut self, world: &World, operand: RegisterOperand) -> Place {
        let target = world.target();
        let whole = match operand.reg {
            Reg::Virtual(reg) => self.virtual_place(world, reg),
            Reg::Physical(PhysReg::VCC) if operand.is_implicit() => {
                self.physical_place(target.vcc(), target.wave_size())
            }
            Reg::Physical(reg) => self.physical_place(reg, target.wave_size()),
        };
        if operand.sub.is_none() {
            return whole;
        }
        let forgets = if operand.is_def() && operand.is_undef() { whole.cells.clone() } else { Vec::new() };
        Place { forgets, ..part_of(&whole, operand.sub) }
    }

    pub fn source(&mut self, world: &World, operand: Operand) -> Source {
        let text = world.resource::<Text>();
        match operand {
            Operand::Register(register) => match register.reg {
                Reg::Physical(reg) if reg == PhysReg::NONE || reg.name().starts_with("sgpr_null") => {
                    Source::Constant(0)
                }
                _ if register.is_undef() => Source::Undefined { bits: self.place(world, register).bits },
                _ => Source::Register(self.place(world, register)),
            },
            Operand::Immediate(value) => Source::Constant(value),
            // Objects lie far apart, at addresses that follow from their names.
            Operand::FrameIndex(name) | Operand::Symbol(name) | Operand::Other(name) => {
                Source::Constant((hash_text(&text[name]) & 0x7fff_0000) as i64)
            }
            Operand::Block(_) | Operand::SubRegIndex(_) | Operand::RegisterMask(..) => Source::Constant(0),
        }
    }
}

/// The part of a place at a sub-register index.
pub fn part_of(whole: &Place, index: SubReg) -> Place {
    let cells = whole.cells.iter().skip(index.bit_offset() as usize / 32);
    Place {
        cells: cells.take(index.bits().div_ceil(32) as usize).copied().collect(),
        shift: index.bit_offset() % 32,
        bits: index.bits(),
        kind: whole.kind,
        forgets: Vec::new(),
    }
}
