//! Runs the rows of the [`semantics`](crate::interpreter::semantics) tables in each encoding: with source
//! modifiers, on halves, packed, with SDWA and with DPP.

use wavelift::components::target::{Opcode, OpcodeFlags, OperandName, PhysReg};

use super::lanes::Permutation;
use super::listing::Instruction;
use super::wave::{Register, SCC, VCC, Wave};
use super::{Kernel, Stop};
use crate::interpreter::semantics::{Function, Row, base_name, clamped_row_for, row_for, signed};
use crate::interpreter::word::{lanes_of, low_bits};

/// The bits of a source's modifiers. In a packed opcode `ABSOLUTE` negates the high element.
const NEGATE: i64 = 1;
const ABSOLUTE: i64 = 2;
const HIGH_HALF: i64 = 4;
/// In a packed opcode, the half that goes into the high element. Otherwise, on the first source, the result's.
const SECOND_HIGH_HALF: i64 = 8;
/// On an integer source with SDWA. Before LLVM 21 this is the bit of `NEGATE`.
const SIGN_EXTEND: i64 = 16;

/// The parts of a dword that SDWA selects, as an offset and a width.
const SELECTIONS: [(u32, u32); 7] = [(0, 8), (8, 8), (16, 8), (24, 8), (0, 16), (16, 16), (0, 32)];

/// Some bits of a register, extended to an operand's width.
#[derive(Clone, Copy)]
struct Input {
    register: Register,
    shift: u32,
    bits: u32,
    is_signed: bool,
    /// The operand's bits, but for the sign under `abs`.
    kept: u64,
    flipped: u64,
    /// Whether each lane takes its own bit of the register.
    is_lane_mask: bool,
}

/// What becomes of the bits of a register that a narrow result does not fill.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rest {
    Zero,
    Sign,
    Kept,
}

pub struct Computation {
    function: Function,
    /// The inputs for each element of the result: two if it is packed.
    elements: Vec<[Input; 3]>,
    /// For `V_BITOP3`, the truth table that takes the function's place.
    table: Option<i64>,
    permutation: Option<Permutation>,
    result: Option<Register>,
    /// Where an element lies in the result.
    shift: u32,
    bits: u32,
    rest: Rest,
    /// The scalar registers at which the carry or the condition goes.
    flags: Vec<usize>,
    is_vector: bool,
}

pub struct Results {
    lanes: u64,
    values: [u64; 64],
    flags: Option<u64>,
}

impl Input {
    const fn whole(register: Register, bits: u32) -> Self {
        Self {
            register,
            shift: 0,
            bits,
            is_signed: false,
            kept: low_bits(bits),
            flipped: 0,
            is_lane_mask: false,
        }
    }

    fn with_sign(self, is_absolute: bool, is_negated: bool) -> Self {
        let sign = self.kept ^ self.kept >> 1;
        Self {
            kept: self.kept & !(sign * u64::from(is_absolute)),
            flipped: sign * u64::from(is_negated),
            ..self
        }
    }

    #[inline(always)]
    fn read(&self, wave: &Wave, lane: u32) -> u64 {
        let value = wave.read(self.register, lane) >> if self.is_lane_mask { lane } else { self.shift };
        let value =
            if self.is_signed { signed(value, self.bits) as u64 } else { value & low_bits(self.bits) };
        value & self.kept ^ self.flipped
    }
}

const ABSENT: Input = Input::whole(Register::Constant(0), 32);

impl Computation {
    /// An opcode on dwords, without modifiers.
    pub fn simple(name: &str, result: Register, sources: &[Register]) -> Option<Self> {
        let row = row_for(name).filter(|row| !row.reads_lane_mask && sources.len() <= 3)?;
        let is_vector = name.starts_with("V_");
        let flags = match row.function {
            Function::Value(_) => Vec::new(),
            Function::NonZero(_) | Function::Flagged(_) if !is_vector => vec![SCC],
            _ => return None,
        };
        let inputs =
            std::array::from_fn(|at| sources.get(at).map_or(ABSENT, |&source| Input::whole(source, 32)));
        Some(Self { flags, ..Self::new(row, vec![inputs], Some(result), is_vector) })
    }

    fn new(row: Row, elements: Vec<[Input; 3]>, result: Option<Register>, is_vector: bool) -> Self {
        let bits = result.map_or(64, |result| 32 * result.dwords() as u32) / elements.len() as u32;
        let (function, flags, rest) = (row.function, Vec::new(), Rest::Zero);
        Self {
            function,
            elements,
            table: None,
            permutation: None,
            result,
            shift: 0,
            bits,
            rest,
            flags,
            is_vector,
        }
    }

    /// `None` without a row, or with a modifier that is not modelled.
    pub fn decode(it: &Instruction, kernel: &Kernel) -> Option<Self> {
        use OperandName::*;
        let opcode =
            it.opcode().filter(|opcode| opcode.flags().intersects(OpcodeFlags::SALU | OpcodeFlags::VALU))?;
        let immediate = |name| it.immediate(opcode, name);
        let mut name = base_name(opcode).to_owned();
        for encoding in ["_sdwa", "_dpp", "_nosdst", "_e64", "_t16", "_fake16"] {
            name = name.replace(encoding, "");
        }
        let is_packed = name.starts_with("V_PK_");
        let name = name.replace("V_PK_", "V_");
        let table = immediate(Bitop3);
        let row = match (immediate(Clamp).unwrap_or(0), immediate(Omod).unwrap_or(0)) {
            (0, 0) => row_for(if table.is_some() { "V_OR3_B32" } else { &name }),
            (_, 0) => clamped_row_for(&name),
            _ => None,
        }?;
        let is_vector = opcode.flags().contains(OpcodeFlags::VALU);
        let mut results =
            (0..opcode.def_count()).map(|index| it.register(index)).collect::<Option<Vec<_>>>()?;
        let has_value = !matches!(row.function, Function::Test(_) | Function::Compare(_));
        let result = (has_value && !results.is_empty()).then(|| results.remove(0));
        let elements = match is_packed {
            true => packed_inputs(it, opcode, 16 * result?.dwords() as u32, name == "V_MOV_B32")?,
            false if opcode.flags().contains(OpcodeFlags::VOP3P) && !name.starts_with("V_ACCVGPR") => {
                return None;
            }
            false => vec![inputs(it, opcode, &row)?],
        };
        let mut computation = Self { table, ..Self::new(row, elements, result, is_vector) };

        let implicit = opcode.implicit_defs().filter_map(|register| Register::named(register.name()));
        for flag in results.into_iter().chain(implicit) {
            match flag {
                Register::Scalar { first, .. } => computation.flags.push(first),
                Register::Constant(_) => {}
                _ => return None,
            }
        }
        if opcode.flags().contains(OpcodeFlags::DPP) {
            computation.permutation = Some(Permutation::decode(it, opcode)?);
        }
        if let (Some(selection), Some(unused)) = (immediate(DstSel), immediate(DstUnused)) {
            let (shift, bits) = *SELECTIONS.get(selection as usize)?;
            (computation.shift, computation.bits) = (shift, bits.min(result_bits(&name)));
            computation.rest = *[Rest::Zero, Rest::Sign, Rest::Kept].get(unused as usize)?;
        } else if !is_packed && result_bits(&name) == 16 && matches!(result, Some(Register::Vector { .. })) {
            computation.bits = 16;
            computation.shift =
                if immediate(Src0Modifiers).unwrap_or(0) & SECOND_HIGH_HALF != 0 { 16 } else { 0 };
            // On GFX9 only the opcodes with `op_sel` leave the other half alone.
            if kernel.generation() >= 10 || opcode.operand_index(OpSel).is_some() {
                computation.rest = Rest::Kept;
            }
        }
        Some(computation)
    }

    pub fn run(&self, wave: &mut Wave) -> Result<(), Stop> {
        self.commit(wave, &self.evaluate(wave)?);
        Ok(())
    }

    pub fn evaluate(&self, wave: &Wave) -> Result<Results, Stop> {
        if self.is_vector && wave.is_indexing {
            return Err(Stop::Unsupported("arithmetic under S_SET_GPR_IDX_ON".into()));
        }
        // A vector opcode with a scalar result runs once, whatever `$exec` is.
        let is_per_lane = self.is_vector && self.result.is_none_or(Register::is_vector);
        let active = if is_per_lane { wave.exec() } else { 1 };
        let mut results = Results { lanes: active, values: [0; 64], flags: Some(0) };
        for (element, [a, b, c]) in (0..).zip(&self.elements) {
            for lane in lanes_of(active) {
                let first = match &self.permutation {
                    None => a.read(wave, lane),
                    Some(permutation) => match permutation.source(lane, active) {
                        Some(source) => source.map_or(a.flipped, |source| a.read(wave, source)),
                        None => {
                            results.lanes &= !(1 << lane);
                            continue;
                        }
                    },
                };
                let inputs = [first, b.read(wave, lane), c.read(wave, lane)];
                let (value, flag) = match self.table {
                    Some(table) => (look_up_bits(table, inputs) & low_bits(self.bits), None),
                    None => self.function.apply(inputs, low_bits(self.bits)),
                };
                results.values[lane as usize] |= value << (element * self.bits);
                results.flags = results.flags.zip(flag).map(|(flags, flag)| flags | u64::from(flag) << lane);
            }
        }
        match results.flags.is_none() && !self.flags.is_empty() {
            true => Err(Stop::Unsupported("the flag of this opcode".into())),
            false => Ok(results),
        }
    }

    pub fn commit(&self, wave: &mut Wave, results: &Results) {
        if let Some(result) = self.result {
            for lane in lanes_of(results.lanes) {
                let value = results.values[lane as usize];
                let value = match self.rest {
                    Rest::Zero => value << self.shift,
                    Rest::Sign => (signed(value, self.bits) as u64) << self.shift,
                    Rest::Kept => {
                        wave.read(result, lane) & !(low_bits(self.bits) << self.shift) | value << self.shift
                    }
                };
                wave.write(result, lane, value);
            }
        }
        for (&first, flags) in self.flags.iter().zip(std::iter::repeat(results.flags.unwrap_or(0))) {
            match first {
                SCC => wave.scalars[SCC] = flags as u32,
                _ => wave.set_mask(first, flags),
            }
        }
    }
}

/// The first type in a name is the result's: `V_MAD_U32_U16` gives 32 bits.
fn result_bits(name: &str) -> u32 {
    let width = |word: &str| word.strip_prefix(['B', 'U', 'I', 'F'])?.parse().ok();
    name.split('_').find_map(width).filter(|_| !name.contains("_PK")).unwrap_or(32)
}

fn look_up_bits(table: i64, [a, b, c]: [u64; 3]) -> u64 {
    let choose = |value: u64, is_set| if is_set != 0 { value } else { !value };
    let rows = (0..8).filter(|row| table >> row & 1 != 0);
    rows.fold(0, |bits, row| bits | choose(a, row & 4) & choose(b, row & 2) & choose(c, row & 1))
}

/// The indices of the sources in order, each with its modifiers and its SDWA selection.
fn sources(it: &Instruction, opcode: Opcode) -> Vec<(usize, i64, Option<i64>)> {
    use OperandName::*;
    if opcode.flags().contains(OpcodeFlags::SALU) {
        return (opcode.def_count()..opcode.operand_count()).map(|index| (index, 0, None)).collect();
    }
    let names =
        [(Src0, Some(Src0Modifiers), Some(Src0Sel)), (Src1, Some(Src1Modifiers), Some(Src1Sel))].into_iter();
    let names = names.chain([(Src2, Some(Src2Modifiers), None), (Imm, None, None)]);
    let immediate = |name: Option<OperandName>| it.immediate(opcode, name?);
    let source = |(name, modifiers, selection)| {
        Some((opcode.operand_index(name)?, immediate(modifiers).unwrap_or(0), immediate(selection)))
    };
    let mut sources: Vec<_> = names.filter_map(source).collect();
    sources.sort_unstable();
    sources
}

fn inputs(it: &Instruction, opcode: Opcode, row: &Row) -> Option<[Input; 3]> {
    let mut inputs = Vec::new();
    for (index, modifiers, selection) in sources(it, opcode) {
        let (register, kind) = (it.source(index)?, opcode.operand_type(index));
        let mut input = Input::whole(register, kind.bits().unwrap_or(32 * register.dwords().min(2) as u32));
        let is_float = kind.is_float() || row.reads_lane_mask;
        if let Some(selection) = selection {
            (input.shift, input.bits) = *SELECTIONS.get(selection as usize)?;
            input.is_signed = modifiers & SIGN_EXTEND != 0 || !is_float && modifiers & NEGATE != 0;
        } else if modifiers & HIGH_HALF != 0 && !matches!(register, Register::Half { .. }) {
            (input.shift, input.bits) = (16, 16);
        }
        let has_sign = is_float || selection.is_none();
        inputs.push(input.with_sign(modifiers & ABSOLUTE != 0, has_sign && modifiers & NEGATE != 0));
    }
    for register in opcode.implicit_uses() {
        match register {
            PhysReg::SCC => inputs.push(Input::whole(Register::Scalar { first: SCC, dwords: 1 }, 1)),
            PhysReg::VCC | PhysReg::VCC_LO => {
                inputs.push(Input::whole(Register::Scalar { first: VCC, dwords: 2 }, 64))
            }
            _ => {}
        }
    }
    if let Some(mask) = inputs.get_mut(2).filter(|_| row.reads_lane_mask) {
        *mask = Input { is_lane_mask: true, ..Input::whole(mask.register, 1) };
    }
    (inputs.len() <= 3).then(|| std::array::from_fn(|at| inputs.get(at).copied().unwrap_or(ABSENT)))
}

/// `V_PK_MOV_B32` takes its low element from the first source, and its high one from the second.
fn packed_inputs(it: &Instruction, opcode: Opcode, bits: u32, is_move: bool) -> Option<Vec<[Input; 3]>> {
    let sources = sources(it, opcode);
    let element = |sources: &[(usize, i64, Option<i64>)], high, negate| {
        let mut inputs = [ABSENT; 3];
        for (input, &(index, modifiers, _)) in inputs.iter_mut().zip(sources) {
            let shift = if modifiers & high != 0 { bits } else { 0 };
            *input = Input { shift, ..Input::whole(it.source(index)?, bits) }
                .with_sign(false, modifiers & negate != 0);
        }
        Some(inputs)
    };
    let high = match is_move {
        true => element(sources.get(1..)?, HIGH_HALF, 0),
        false => element(&sources, SECOND_HIGH_HALF, ABSOLUTE),
    };
    Some(vec![element(&sources, HIGH_HALF, NEGATE)?, high?])
}
