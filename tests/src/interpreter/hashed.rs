//! Opcodes without true semantics. Each result is a hash of the opcode and the lane's inputs, or of
//! all active lanes' inputs where the opcode works across lanes. Side effects go into the trace.

use ahash::AHashSet;
use wavelift::components::target::{Opcode, OpcodeFlags, OperandName, PhysReg, SubReg};
use wavelift::components::{CustomMasks, Operand};

use super::Event;
use super::program::Decoding;
use super::registers::{Kind, Place, Source, part_of};
use super::wave::{Poisoned, Wave};
use super::word::{Word, hash_text, lanes_of, low_bits, mix};

/// Parts of the names of opcodes that work across lanes, besides DPP and WMMA.
const CROSS_LANE: [&str; 7] = ["MFMA", "PERMLANE", "SWIZZLE", "PERMUTE", "_TR_B", "_REDUCE_", "SET_INACTIVE"];
const ASSEMBLY_HAS_EFFECTS: i64 = 1;

pub struct Hashed {
    name: &'static str,
    hash: u64,
    /// Each input, and whether the result is poison if all of it is.
    inputs: Vec<(Source, bool)>,
    values: Vec<Place>,
    masks: Vec<Place>,
    is_per_lane: bool,
    is_cross_lane: bool,
    effect: Option<Effect>,
    /// The 32-bit vector registers that survive, if it is a call with a mask.
    preserved: Option<AHashSet<PhysReg>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    Plain,
    /// Makes all lanes' stores visible.
    Barrier,
    /// Makes the active lanes' stores visible. Arguments may be undefined.
    Call,
}

impl Hashed {
    pub fn decode(it: &Decoding) -> Self {
        let is_cross_lane = it.has(OpcodeFlags::DPP | OpcodeFlags::WMMA)
            || CROSS_LANE.iter().any(|part| it.name.contains(part));
        let is_assembly = it.opcode == Opcode::INLINEASM;
        // Leaving out idle modifiers makes the short and long encodings agree. Assembly's immediates
        // name register classes, which a pass may change.
        let counts = |(index, source): &&(usize, Source)| match source {
            Source::Constant(_) if is_assembly => *index == 0,
            Source::Constant(0) => !it.is_modifier(*index) && it.name != "S_ENDPGM",
            _ => true,
        };
        let input = |(index, source): &(usize, Source)| {
            (
                selected_part(it, *index, source),
                !is_cross_lane && !is_assembly && it.opcode.tied_to(*index).is_none(),
            )
        };
        let is_mask = |position: usize, place: &Place| {
            it.has(OpcodeFlags::VALU)
                && place.kind != Kind::Vector
                && (position > 0 || it.name.starts_with("V_CMP"))
        };
        let results = |masks| {
            let all = it.results.iter().enumerate();
            all.filter(|(position, place)| is_mask(*position, place) == masks)
                .map(|(_, place)| place.clone())
                .collect()
        };
        Self {
            name: if it.name == "SI_CALL_ISEL" { "SI_CALL" } else { it.name },
            hash: hash_text(it.name),
            inputs: it.sources.iter().filter(counts).map(input).collect(),
            values: results(false),
            masks: results(true),
            is_per_lane: it.is_per_lane() || it.has(OpcodeFlags::CALL),
            is_cross_lane,
            effect: effect_of(it, is_cross_lane),
            preserved: it.operands.iter().find_map(|operand| preserved_by(it, operand)),
        }
    }

    pub fn run(&self, wave: &mut Wave) -> Result<(), Poisoned> {
        if let Some(effect) = self.effect {
            self.record(wave, effect)?;
        }
        let (lanes, start) = (lanes_of(wave.lanes(self.is_per_lane)), mix(wave.inputs.seed, self.hash));
        let mut hashes: Vec<_> = lanes.map(|lane| (lane, self.hash_lane(wave, start, lane))).collect();
        if self.is_cross_lane {
            let all = hashes.iter().fold(wave.exec(), |all, (_, hash)| mix(all, hash.unwrap_or(0)));
            hashes.iter_mut().for_each(|(lane, hash)| *hash = Some(mix(all, (*lane).into())));
        }
        if let Some(preserved) = &self.preserved {
            wave.clobber_vectors(|reg| !preserved.contains(&reg));
        }
        let result = |hash: Option<u64>, salt: usize| {
            hash.map_or(Word::POISON, |hash| Word::of(mix(hash, salt as u64)))
        };
        for (position, place) in self.values.iter().enumerate() {
            let bits = if place.kind == Kind::Condition { 1 } else { 32 };
            for &(lane, hash) in &hashes {
                for receiver in lanes_of(wave.receivers(place, self.is_per_lane, lane)) {
                    for dword in 0..place.cells.len() {
                        wave.write(
                            place,
                            dword,
                            receiver,
                            result(hash, position * 64 + dword).field(0, bits),
                        );
                    }
                }
            }
        }
        for place in &self.masks {
            let add =
                |mask: Word, &(lane, hash): &(u32, _)| mask.with_field(lane, 1, result(hash, usize::MAX));
            wave.write_all(place, hashes.iter().fold(Word::of(0), add));
        }
        Ok(())
    }

    /// `None` for poison. An input that is only partly poison is hashed as it is, since the opcode may
    /// well ignore that part.
    fn hash_lane(&self, wave: &Wave, mut hash: u64, lane: u32) -> Option<u64> {
        for (source, is_needed) in &self.inputs {
            let mut is_poison = *is_needed;
            for dword in 0..source.dwords() {
                let word = wave.read(source, dword, lane);
                is_poison &= word.poison == low_bits(source.bits().min(32));
                hash = word.mixed_into(hash);
            }
            if is_poison {
                return None;
            }
        }
        Some(hash)
    }

    fn record(&self, wave: &mut Wave, effect: Effect) -> Result<(), Poisoned> {
        match effect {
            Effect::Plain => {}
            Effect::Barrier => wave.memory.publish(u64::MAX, &mut wave.trace),
            Effect::Call => wave.memory.publish(wave.exec(), &mut wave.trace),
        }
        if wave.exec() == 0 && !self.is_per_lane {
            wave.record_for_wave(Event::Effect { name: self.name, inputs: Vec::new() });
        }
        for lane in lanes_of(wave.exec()) {
            let dwords =
                self.inputs.iter().flat_map(|(source, _)| (0..source.dwords()).map(move |at| (source, at)));
            let inputs: Vec<_> = dwords.map(|(source, dword)| wave.read(source, dword, lane)).collect();
            if effect != Effect::Call {
                inputs.iter().try_for_each(|&input| wave.observe(input).map(drop))?;
            }
            wave.trace.lanes[lane as usize].push(Event::Effect { name: self.name, inputs });
        }
        Ok(())
    }
}

fn preserved_by(it: &Decoding, operand: &Operand) -> Option<AHashSet<PhysReg>> {
    let &Operand::RegisterMask(mask, text) = operand else { return None };
    Some(match mask {
        Some(mask) => PhysReg::all().filter(|&reg| mask.preserves(reg) && reg.bits() == 32).collect(),
        None => it.world.resource::<CustomMasks>().preserved(text).iter().copied().collect(),
    })
}

/// The half of a packed source that both results select, or else all of it. The other half is often
/// undefined, so a scheduler may let a write to it pass.
fn selected_part(it: &Decoding, index: usize, source: &Source) -> Source {
    use OperandName::*;
    const BOTH_FROM_HIGH: i64 = 0b1100;
    let names = [(Src0, Src0Modifiers), (Src1, Src1Modifiers), (Src2, Src2Modifiers)];
    let modifiers = names.iter().find(|(name, _)| it.opcode.operand_index(*name) == Some(index));
    let half = |place: &Place, which| SubReg::covering(which * place.bits / 2, place.bits / 2);
    let part = match (source, modifiers.map(|&(_, name)| it.immediate(name) & BOTH_FROM_HIGH)) {
        (Source::Register(place), Some(selection @ (0 | BOTH_FROM_HIGH))) if it.name.starts_with("V_PK_") => {
            half(place, u32::from(selection != 0)).map(|half| part_of(place, half))
        }
        _ => None,
    };
    part.filter(|_| it.has(OpcodeFlags::VOP3P)).map_or_else(|| source.clone(), Source::Register)
}

fn effect_of(it: &Decoding, is_cross_lane: bool) -> Option<Effect> {
    let has_effects = OpcodeFlags::SIDE_EFFECTS | OpcodeFlags::MAY_STORE | OpcodeFlags::TERMINATOR;
    match it.name {
        "INLINEASM" => {
            (it.operands.get(1)?.immediate()? & ASSEMBLY_HAS_EFFECTS != 0).then_some(Effect::Plain)
        }
        name if name == "SI_RETURN" || it.has(OpcodeFlags::CALL) => Some(Effect::Call),
        name if name == "ATOMIC_FENCE" || name.contains("BARRIER") => Some(Effect::Barrier),
        _ => (it.has(has_effects) && !is_cross_lane).then_some(Effect::Plain),
    }
}
