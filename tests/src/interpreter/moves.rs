//! Copies, the assembling of tuples, and moves between lanes.

use wavelift::components::Operand;
use wavelift::components::target::SubReg;

use super::program::Decoding;
use super::registers::{Kind, Place, Source, part_of};
use super::wave::Wave;
use super::word::{Word, lanes_of, low_bits};

pub enum Move {
    /// Copies, one after another.
    Copies(Vec<(Place, Source)>),
    ReadLane {
        result: Place,
        source: Source,
        lane: Source,
    },
    WriteLane {
        result: Place,
        source: Source,
        lane: Source,
        old: Source,
    },
    /// `V_MBCNT_*`: counts the bits of one half of a mask that lie below the lane.
    CountBelow {
        result: Place,
        mask: Source,
        addend: Source,
        first_lane: u32,
    },
}

impl Move {
    pub fn decode(it: &Decoding) -> Option<Self> {
        let result = it.results.first()?.clone();
        let index = |operand: usize| match *it.operands.get(operand)? {
            Operand::SubRegIndex(index) => Some(index),
            other => Some(SubReg(other.immediate()? as u16)),
        };
        let part = |operand| Some(part_of(&result, index(operand)?));
        let undefined = (result.clone(), Source::Undefined { bits: result.bits });
        Some(match it.name {
            "IMPLICIT_DEF" => Self::Copies(vec![undefined]),
            "COPY"
            | "WQM"
            | "SOFT_WQM"
            | "STRICT_WQM"
            | "STRICT_WWM"
            | "V_READFIRSTLANE_B32"
            | "SI_INIT_M0"
            | "V_ACCVGPR_READ_B32"
            | "V_ACCVGPR_WRITE_B32"
            | "V_ACCVGPR_MOV_B32" => Self::Copies(vec![(result, it.source(0)?)]),
            "REG_SEQUENCE" => {
                let pieces =
                    it.sources.iter().step_by(2).map(|(at, source)| Some((part(at + 1)?, source.clone())));
                Self::Copies([Some(undefined)].into_iter().chain(pieces).collect::<Option<_>>()?)
            }
            "INSERT_SUBREG" | "SUBREG_TO_REG" => {
                Self::Copies(vec![(result.clone(), it.source(0)?), (part(3)?, it.source(1)?)])
            }
            "V_READLANE_B32" => Self::ReadLane { result, source: it.source(0)?, lane: it.source(1)? },
            "V_WRITELANE_B32" => {
                Self::WriteLane { result, source: it.source(0)?, lane: it.source(1)?, old: it.source(2)? }
            }
            "V_MBCNT_LO_U32_B32" | "V_MBCNT_HI_U32_B32" => {
                let first_lane = if it.name.contains("_HI_") { 32 } else { 0 };
                Self::CountBelow { result, mask: it.source(0)?, addend: it.source(1)?, first_lane }
            }
            _ => return None,
        })
    }

    pub fn run(&self, wave: &mut Wave) {
        let (first, size) = (wave.first_lane(), wave.program.wave_size);
        let chosen = |wave: &Wave, lane| wave.read_bits(lane, size.ilog2(), first);
        match self {
            Self::Copies(copies) => copies.iter().for_each(|(result, source)| wave.copy(result, source)),
            Self::ReadLane { result, source, lane } => {
                let lane = chosen(wave, lane);
                let word =
                    if lane.poison == 0 { wave.read(source, 0, lane.value as u32) } else { Word::POISON };
                wave.write_all(result, word);
            }
            Self::WriteLane { result, source, lane, old } => {
                let (chosen, new) = (chosen(wave, lane), wave.read(source, 0, first));
                for lane in 0..size {
                    let word = if chosen.value == u64::from(lane) { new } else { wave.read(old, 0, lane) };
                    wave.write(result, 0, lane, if chosen.poison == 0 { word } else { Word::POISON });
                }
            }
            Self::CountBelow { result, mask, addend, first_lane } => {
                for lane in lanes_of(wave.exec()) {
                    let below = wave.read(mask, 0, lane).and(low_bits(lane.saturating_sub(*first_lane)));
                    let addend = wave.read(addend, 0, lane);
                    let sum = Word::of(addend.value + u64::from(below.value.count_ones()));
                    wave.write(
                        result,
                        0,
                        lane,
                        if below.poison | addend.poison == 0 { sum } else { Word::POISON },
                    );
                }
            }
        }
    }
}

impl Wave<'_> {
    /// A `COPY`. A scalar takes a vector's first active lane; `$scc` becomes all ones or zero, and is
    /// set by a lane mask with an active lane in it.
    pub fn copy(&mut self, result: &Place, source: &Source) {
        let is_condition = matches!(source, Source::Register(place) if place.kind == Kind::Condition);
        match result.kind {
            _ if is_condition => self.write_all(result, self.read(source, 0, 0).spread()),
            Kind::Condition => self.write_all(result, self.read_mask(source).and(self.exec()).any()),
            Kind::Boolean => {
                lanes_of(self.exec())
                    .for_each(|lane| self.write(result, 0, lane, self.read_flag(source, lane)));
            }
            Kind::Scalar | Kind::Vector => {
                // The two may overlap, so a lane is read whole before it is written.
                let mut words = Vec::with_capacity(result.cells.len());
                for lane in lanes_of(self.lanes(result.is_per_lane())) {
                    words.clear();
                    words.extend((0..result.cells.len()).map(|dword| self.read(source, dword, lane)));
                    words.iter().enumerate().for_each(|(dword, &word)| self.write(result, dword, lane, word));
                }
            }
        }
    }
}
