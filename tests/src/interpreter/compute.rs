//! Runs the rows of the [`semantics`](super::semantics) tables, and works out where poison goes.

use wavelift::components::Reg;
use wavelift::components::target::{OpcodeFlags, OperandName, PhysReg};

use super::program::Decoding;
use super::registers::{Kind, Place, Source};
use super::semantics::{Function, Row, Spread, clamped_row_for, row_for};
use super::wave::Wave;
use super::word::{Word, lanes_of, low_bits, mix};

const NEGATE: i64 = 1;
const ABSOLUTE: i64 = 2;
const HIGH_HALF: i64 = 4;

struct Input {
    source: Source,
    bits: u32,
    modifiers: i64,
    is_lane_mask: bool,
}

pub struct Computation {
    row: Row,
    inputs: Vec<Input>,
    value: Option<Place>,
    /// Where the carry or the condition goes.
    flags: Vec<Place>,
    is_per_lane: bool,
}

impl Computation {
    /// `None` without a row, or with a modifier that rows do not know.
    pub fn decode(it: &Decoding) -> Option<Self> {
        use OperandName::*;
        let row = if it.immediate(Clamp) == 0 { row_for(it.name) } else { clamped_row_for(it.name) }?;
        if it.has(OpcodeFlags::VOP3P) || it.immediate(Omod) != 0 {
            return None;
        }
        let is_input = |index: usize| match it.operands[index].register() {
            Some(operand) if operand.is_implicit() => {
                matches!(operand.reg, Reg::Physical(PhysReg::SCC | PhysReg::VCC | PhysReg::VCC_LO))
            }
            _ => !it.is_modifier(index),
        };
        let sources = it.sources.iter().filter(|(index, _)| is_input(*index));
        let inputs = sources.zip([Src0Modifiers, Src1Modifiers, Src2Modifiers]).enumerate().map(
            |(position, ((index, source), modifiers))| {
                let declared = it.opcode.operand_type(*index).bits();
                let is_constant = matches!(source, Source::Constant(_));
                let bits = declared.unwrap_or(if is_constant { 64 } else { source.bits().min(64) });
                let modifiers = it.immediate(modifiers);
                let is_lane_mask = row.reads_lane_mask && position == 2 && it.is_per_lane();
                let known = NEGATE | ABSOLUTE | if bits == 16 { HIGH_HALF } else { 0 };
                (modifiers & !known == 0).then(|| Input {
                    source: source.clone(),
                    bits,
                    modifiers,
                    is_lane_mask,
                })
            },
        );
        let inputs = inputs.collect::<Option<_>>()?;
        let mut flags = it.results.clone();
        let has_value = !matches!(row.function, Function::Test(_) | Function::Compare(_));
        let value = (has_value && !flags.is_empty()).then(|| flags.remove(0));
        Some(Self { row, inputs, value, flags, is_per_lane: it.is_per_lane() })
    }

    pub fn run(&self, wave: &mut Wave) {
        let bits = self.value.as_ref().map_or(64, |place| match place.kind {
            Kind::Boolean => wave.program.wave_size,
            _ => place.bits,
        });
        let is_scrambled =
            wave.inputs.explores && self.is_per_lane && matches!(self.row.function, Function::Compare(_));
        let (mut mask, mut uniform) = (Word::of(0), None);
        for lane in lanes_of(wave.lanes(self.is_per_lane)) {
            let mut inputs = [Word::of(0); 3];
            inputs.iter_mut().zip(&self.inputs).for_each(|(word, input)| *word = input.read(wave, lane));
            let (value, mut flag) = evaluate(&self.row, inputs, bits);
            if is_scrambled && inputs[0] != inputs[1] {
                let hash = inputs
                    .iter()
                    .fold(mix(wave.inputs.seed, lane.into()), |hash, word| word.mixed_into(hash));
                // Three seeds in four favour one answer, so that some lanes get through deep nests.
                flag = Word::of((hash % 16 < [8, 15, 1, 14][wave.inputs.seed as usize % 4]).into());
            }
            mask = if self.is_per_lane { mask.with_field(lane, 1, flag) } else { flag.spread() };
            match &self.value {
                Some(place) if self.is_per_lane && place.is_per_lane() => wave.write_bits(place, lane, value),
                _ => uniform = uniform.or(Some(value)),
            }
        }
        if let (Some(place), Some(value)) = (&self.value, uniform) {
            wave.write_all(place, value);
        }
        self.flags.iter().for_each(|place| wave.write_all(place, mask));
    }
}

impl Input {
    #[inline]
    fn read(&self, wave: &Wave, lane: u32) -> Word {
        if self.is_lane_mask {
            return wave.read_flag(&self.source, lane);
        }
        let word = match self.modifiers & HIGH_HALF {
            HIGH_HALF if self.source.bits() > 16 => wave.read(&self.source, 0, lane).field(16, 16),
            _ => wave.read_bits(&self.source, self.bits.min(self.register_bits()), lane),
        };
        let sign = |modifier| u64::from(self.modifiers & modifier != 0) << (self.bits - 1);
        Word::new(word.value & !sign(ABSOLUTE) ^ sign(NEGATE), word.poison)
    }

    /// A wave of 32 has 32-bit masks in operands that are declared for 64.
    fn register_bits(&self) -> u32 {
        match &self.source {
            Source::Register(place) if place.kind != Kind::Boolean => place.bits,
            _ => 64,
        }
    }
}

/// The value and the flag.
#[inline]
fn evaluate(row: &Row, inputs: [Word; 3], bits: u32) -> (Word, Word) {
    let apply = |values| row.function.apply(values, low_bits(bits));
    let (value, flag) = apply(inputs.map(|input| input.value));
    let flag = flag.map_or(Word::POISON, |flag| Word::of(flag.into()));
    let any = inputs[0].poison | inputs[1].poison | inputs[2].poison;
    if any == 0 {
        return (Word::of(value), flag);
    }
    let poison = match row.spread {
        Spread::Bitwise { control } if control.is_none_or(|input| inputs[input].poison == 0) => {
            // Each bit of the result depends on one bit of each input at most, so eight trials show all.
            let trial = |choice: usize| {
                std::array::from_fn(|at| {
                    inputs[at].value | if choice >> at & 1 != 0 { inputs[at].poison } else { 0 }
                })
            };
            (1..8).fold(0, |poison, choice| poison | apply(trial(choice)).0 ^ value)
        }
        Spread::Upward => any | any.wrapping_neg(),
        _ => u64::MAX,
    };
    let value = Word::new(value, poison & low_bits(bits));
    (value, if matches!(row.function, Function::NonZero(_)) { value.any() } else { Word::POISON })
}
