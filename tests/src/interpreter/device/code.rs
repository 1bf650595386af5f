//! Links a module's functions into one list of steps, and decodes each.

use ahash::AHashMap;
use wavelift::components::target::{Opcode, OpcodeFlags};

use super::access::Access;
use super::arithmetic::Computation;
use super::lanes::Transfer;
use super::listing::{Function, Instruction, Operand};
use super::wave::{AGPR, EXEC, FLAT_SCRATCH, Register, SCC, SGPRS, VCC};
use super::{Kernel, Stop, inline_asm};
use crate::interpreter::semantics::base_name;

/// Where the code lies, and the table with each function's address.
const TEXT: u64 = 0x10_ffff_f000;
pub const OFFSET_TABLE: u64 = 0x10_f000_0000;

/// The starts of opcodes that only wait, hint or manage caches. Here every instruction ends before the next begins.
const NO_EFFECT: [&str; 17] = [
    "S_WAIT",
    "S_NOP",
    "V_NOP",
    "S_DELAY_ALU",
    // MIR names a VGPR beyond the first 256 by its whole number.
    "S_SET_VGPR_MSB",
    "S_CLAUSE",
    "S_SETPRIO",
    "S_SLEEP",
    "S_INST_PREFETCH",
    "S_SET_INST_PREFETCH",
    "BUFFER_WBINVL1",
    "BUFFER_WBL2",
    "BUFFER_INV",
    "BUFFER_GL0_INV",
    "BUFFER_GL1_INV",
    "GLOBAL_INV",
    "GLOBAL_WB",
];

/// The message that gives a finished wave's VGPRs back.
const DEALLOCATE_VGPRS: i64 = 3;
/// `S_SETREG`'s operands for all 32 bits of either half of the flat scratch address, on GFX10.
const FLAT_SCRATCH_HALVES: [u16; 2] = [31 << 11 | 20, 31 << 11 | 21];
/// That for the bit of `MODE` which says how gfx1250 repeats an access after a page fault.
const REPLAY_MODE: i64 = 25 << 6 | 1;

pub struct Code<'a> {
    pub steps: Vec<Step<'a>>,
    /// The kernel's first step.
    pub entry: usize,
    /// The address of each function.
    functions: Vec<(&'a str, u64)>,
}

pub struct Step<'a> {
    pub function: &'a str,
    pub instruction: &'a Instruction<'a>,
    pub address: u64,
    pub action: Action,
}

pub enum Action {
    Nothing,
    Compute(Computation),
    /// The halves of a VOPD, which both read before either writes.
    Dual(Box<[Computation; 2]>),
    /// Inline assembly.
    Sequence(Vec<Computation>),
    Transfer(Transfer),
    Access(Access),
    /// Taken if whether the lane mask at `on`, or `$scc`, has a bit set is `when`.
    Branch {
        on: usize,
        when: bool,
        target: usize,
    },
    Jump(usize),
    /// Saves the next instruction's address, goes to the address in a register, or both.
    Link {
        saved: Option<Register>,
        target: Option<Register>,
    },
    Barrier {
        signals: bool,
        waits: bool,
    },
    End,
    Stop(Stop),
}

impl<'a> Code<'a> {
    pub fn new(functions: &'a [Function<'a>], kernel: &Kernel) -> Result<Self, Stop> {
        let mut code = Self { steps: Vec::new(), entry: 0, functions: Vec::new() };
        let (mut address, mut blocks) = (TEXT, AHashMap::new());
        for function in functions {
            code.functions.push((function.name, address));
            let mut starts = function.blocks.iter().peekable();
            for (index, instruction) in function.instructions.iter().enumerate() {
                while let Some((number, _)) = starts.next_if(|(_, start)| *start == index) {
                    blocks.insert((function.name, *number), code.steps.len());
                }
                if !emits_nothing(instruction) {
                    code.steps.push(Step {
                        function: function.name,
                        instruction,
                        address,
                        action: Action::Nothing,
                    });
                    // True sizes matter only between `S_GETPC_B64` and the literals that count from it.
                    let has_symbol =
                        instruction.operands.iter().any(|it| matches!(it, Operand::Symbol { .. }));
                    address += if has_symbol { 8 } else { 4 };
                }
            }
        }
        let entry = code.steps.iter().position(|step| step.function == kernel.name);
        code.entry = entry.ok_or_else(|| Stop::Unsupported(format!("no listing of `{}`", kernel.name)))?;
        for index in 0..code.steps.len() {
            let step = &code.steps[index];
            let block = |number| blocks.get(&(step.function, number)).copied();
            let action = code.relocated(step).and_then(|instruction| {
                check_registers(&instruction, kernel)?;
                decode(&instruction, kernel, block).ok_or_else(|| Stop::Unsupported(instruction.name.into()))
            });
            code.steps[index].action = action.unwrap_or_else(Action::Stop);
        }
        Ok(code)
    }

    pub fn offset_table(&self) -> Vec<u8> {
        self.functions.iter().flat_map(|(_, address)| address.to_le_bytes()).collect()
    }

    pub fn step_at(&self, address: u64) -> Result<usize, Stop> {
        let found = self.steps.binary_search_by_key(&address, |step| step.address);
        found.map_err(|_| Stop::Fault(format!("there is no instruction at {address:#x}")))
    }

    /// The instruction with numbers for its symbols, as the linker would leave it.
    fn relocated(&self, step: &Step<'a>) -> Result<Instruction<'a>, Stop> {
        let mut instruction = step.instruction.clone();
        for operand in &mut instruction.operands {
            let Operand::Symbol { relocation, name, addend } = *operand else { continue };
            let unknown = || Stop::Unsupported(format!("the address of `{name}`"));
            let index = self.functions.iter().position(|(known, _)| *known == name).ok_or_else(unknown)?;
            let (kind, half) = relocation.rsplit_once('-').ok_or_else(unknown)?;
            let target = match kind {
                "amdgpu-rel32" => self.functions[index].1,
                "amdgpu-gotprel32" => OFFSET_TABLE + 8 * index as u64,
                _ => return Err(unknown()),
            };
            let distance = target as i64 + addend - (step.address + 4) as i64;
            *operand =
                Operand::Immediate(if half == "hi" { distance >> 32 } else { (distance as i32).into() });
        }
        Ok(instruction)
    }
}

fn emits_nothing(instruction: &Instruction) -> bool {
    let silent = OpcodeFlags::META | OpcodeFlags::DEBUG | OpcodeFlags::LABEL;
    Opcode::named(instruction.name)
        .is_some_and(|opcode| opcode == Opcode::BUNDLE || opcode.flags().intersects(silent))
}

/// A register beyond those that the descriptor asks for belongs to another wave.
fn check_registers(instruction: &Instruction, kernel: &Kernel) -> Result<(), Stop> {
    let all = kernel.field("next_free_vgpr") as usize;
    let (vgprs, agprs) = match kernel.field("accum_offset") as usize {
        0 => (all, all),
        offset => (offset.min(all), all.saturating_sub(offset)),
    };
    let sgprs = if kernel.generation() < 10 { kernel.field("next_free_sgpr") as usize } else { SGPRS };
    let is_allocated = |register| match register {
        Register::Vector { first: first @ AGPR.., dwords } => first + dwords <= AGPR + agprs,
        Register::Vector { first, dwords } => first + dwords <= vgprs,
        Register::Half { index, .. } => index < vgprs,
        Register::Scalar { first, dwords } => first >= SGPRS || first + dwords <= sgprs,
        Register::Constant(_) => true,
    };
    match (0..instruction.operands.len()).filter_map(|index| instruction.register(index)).all(is_allocated) {
        true => Ok(()),
        false => Err(Stop::Fault("a register lies beyond those of the descriptor".into())),
    }
}

fn decode(it: &Instruction, kernel: &Kernel, block: impl Fn(u32) -> Option<usize>) -> Option<Action> {
    if NO_EFFECT.iter().any(|start| it.name.starts_with(start)) {
        return Some(Action::Nothing);
    } else if it.name.starts_with("V_DUAL_") {
        return dual(it, kernel);
    }
    let target = || match it.operands.first()? {
        Operand::Block(number) => block(*number),
        _ => None,
    };
    let branch = |on, when| Some(Action::Branch { on, when, target: target()? });
    Some(match (base_name(Opcode::named(it.name)?), it.source(0)) {
        ("INLINEASM", _) => inline_asm::decode(it)?,
        ("S_BRANCH", _) => Action::Jump(target()?),
        ("S_CBRANCH_SCC0", _) => branch(SCC, false)?,
        ("S_CBRANCH_SCC1", _) => branch(SCC, true)?,
        ("S_CBRANCH_VCCZ", _) => branch(VCC, false)?,
        ("S_CBRANCH_VCCNZ", _) => branch(VCC, true)?,
        ("S_CBRANCH_EXECZ", _) => branch(EXEC, false)?,
        ("S_CBRANCH_EXECNZ", _) => branch(EXEC, true)?,
        ("S_GETPC_B64", saved @ Some(_)) => Action::Link { saved, target: None },
        ("SI_CALL", saved @ Some(_)) => Action::Link { saved, target: Some(it.register(1)?) },
        ("S_SETPC_B64" | "S_SETPC_B64_return" | "SI_TCRETURN", target @ Some(_)) => {
            Action::Link { saved: None, target }
        }
        ("S_BARRIER", _) => Action::Barrier { signals: true, waits: true },
        ("S_BARRIER_SIGNAL_IMM", Some(Register::Constant(-1))) => {
            Action::Barrier { signals: true, waits: false }
        }
        ("S_BARRIER_WAIT", Some(Register::Constant(-1))) => Action::Barrier { signals: false, waits: true },
        ("S_SENDMSG", Some(Register::Constant(DEALLOCATE_VGPRS))) if kernel.generation() >= 11 => {
            Action::Nothing
        }
        ("S_SETREG_B32", Some(source)) if kernel.generation() == 10 => {
            let Register::Constant(field) = it.source(1)? else { return None };
            let half = FLAT_SCRATCH_HALVES.iter().position(|&known| known == field as u16)?;
            let result = Register::Scalar { first: FLAT_SCRATCH + half, dwords: 1 };
            Action::Compute(Computation::simple("S_MOV_B32", result, &[source])?)
        }
        ("S_SETREG_IMM32_B32", _) if it.source(1)? == Register::Constant(REPLAY_MODE) => Action::Nothing,
        ("S_ENDPGM", _) => Action::End,
        ("S_TRAP", _) => Action::Stop(Stop::Fault("the kernel traps".into())),
        _ => (Transfer::decode(it, kernel).map(Action::Transfer))
            .or_else(|| Access::decode(it).map(Action::Access))
            .or_else(|| Computation::decode(it, kernel).map(Action::Compute))?,
    })
}

/// `V_DUAL_{X}_X_{Y}_{generation}` has both results, then the sources of X, then those of Y.
fn dual(it: &Instruction, kernel: &Kernel) -> Option<Action> {
    let names = it.name.strip_prefix("V_DUAL_")?.rsplit_once("_gfx")?.0;
    let is_long = names.ends_with("_e96");
    let (x, y) = names.trim_end_matches("_e96").split_once("_X_")?;
    let (results, sources) = it.operands.split_at_checked(2)?;
    let mut sources = sources.iter().copied();
    let mut half = |name: &str, result| {
        use wavelift::components::target::OperandName::*;
        // A half of the long form is a VOP3 without what follows its sources. `BITOP2` has no third one.
        let long = name.replace("_e32", "_e64").replace("BITOP2", "BITOP3");
        let opcode = Opcode::named(&format!("V_{}", if is_long { &long } else { name }))?;
        let left_out = [
            Some(Clamp),
            Some(Omod),
            name.contains("BITOP2").then_some(Src2),
            name.contains("FMAC").then_some(Src2Modifiers),
        ];
        let is_left_out =
            |slot| left_out.into_iter().flatten().any(|name| opcode.operand_index(name) == Some(slot));
        let operand = |slot| if is_left_out(slot) { Some(Operand::Immediate(0)) } else { sources.next() };
        let operands = [Some(result)]
            .into_iter()
            .chain((1..opcode.operand_count()).map(operand))
            .collect::<Option<_>>()?;
        Computation::decode(&Instruction { text: it.text, name: opcode.name(), operands }, kernel)
    };
    let halves = [half(x, results[0])?, half(y, results[1])?];
    sources.next().is_none().then(|| Action::Dual(Box::new(halves)))
}
