//! Writing a kernel's body, in the form that one pass takes.

use std::fmt::{self, Display};

use crate::Pass;

const CLOBBERS_EXEC: &str = "implicit-def dead $exec, implicit-def dead $scc, implicit $exec";

/// A virtual register.
#[derive(Clone, Copy, Default)]
pub struct Reg(u32);

impl Display for Reg {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "%{}", self.0)
    }
}

/// A kernel argument. `Out` and `Other` may alias.
#[derive(Clone, Copy)]
pub enum Buffer {
    In,
    Out,
    Other,
}

const BUFFER_NAMES: [&str; 3] = ["in", "out", "other"];

#[derive(Default)]
pub struct Kernel {
    is_ssa: bool,
    has_illegal_copies: bool,
    text: String,
    registers: u32,
    block: u32,
    written: usize,
    pub size: usize,
    /// Whether more values must stay live than its limit has room for.
    pub is_crowded: bool,
    buffers: [Reg; 3],
    pub lane: Reg,
    offset: Reg,
    pub uniform: Reg,
}

impl Kernel {
    pub fn begin(pass: Pass, size: usize) -> Self {
        let mut kernel = Self {
            is_ssa: pass.takes_ssa(),
            has_illegal_copies: pass == Pass::SgprCopies,
            text: "  bb.0:\n    liveins: $vgpr0, $sgpr0_sgpr1\n\n".to_owned(),
            size,
            ..Self::default()
        };
        let lane = kernel.define("vgpr_32", "COPY $vgpr0");
        let arguments = kernel.define("sgpr_64", "COPY $sgpr0_sgpr1");
        let mut argument = |class, opcode, bits, at| {
            let access = format!("(dereferenceable invariant load (s{bits}), addrspace 4)");
            kernel.define(class, format!("{opcode} {arguments}, {at}, 0 :: {access}"))
        };
        let buffers = [0, 8, 16].map(|at| argument("sreg_64_xexec_xnull", "S_LOAD_DWORDX2_IMM", 64, at));
        let uniform = argument("sreg_32_xm0_xexec", "S_LOAD_DWORD_IMM", 32, 24);
        let offset = kernel.vector("V_LSHLREV_B32", 2, lane);
        Self { buffers, lane, offset, uniform, ..kernel }
    }

    pub fn end(mut self) -> String {
        self.emit("S_ENDPGM 0");
        self.text
    }

    pub fn is_ssa(&self) -> bool {
        self.is_ssa
    }

    pub fn is_full(&self) -> bool {
        self.written >= self.size
    }

    fn emit(&mut self, instruction: impl Display) {
        self.text += &format!("    {instruction}\n");
        self.written += 1;
    }

    fn define(&mut self, class: &str, instruction: impl Display) -> Reg {
        let reg = Reg(self.registers);
        self.registers += 1;
        self.emit(format!("{reg}:{class} = {instruction}"));
        reg
    }

    fn start_block(&mut self) -> u32 {
        self.block += 1;
        self.text += &format!("\n  bb.{}:\n", self.block);
        self.block
    }

    pub fn vector(&mut self, opcode: &str, left: impl Display, right: Reg) -> Reg {
        self.define("vgpr_32", format!("{opcode}_e32 {left}, {right}, implicit $exec"))
    }

    /// `value` as an operand of [`Self::xor`]: in an SGPR, where the fix-up has yet to run.
    pub fn operand(&mut self, value: Reg) -> Reg {
        if self.has_illegal_copies { self.define("sreg_32", format!("COPY {value}")) } else { value }
    }

    /// An operation that is still on the scalar unit where the fix-up has yet to run.
    pub fn xor(&mut self, constant: usize, operand: Reg) -> Reg {
        if !self.has_illegal_copies {
            return self.vector("V_XOR_B32", constant, operand);
        }
        let result =
            self.define("sreg_32", format!("S_XOR_B32 {constant}, {operand}, implicit-def dead $scc"));
        // Unless results are needed in VGPRs, the fix-up reads one lane and has nothing to move.
        let copy = self.define("vgpr_32", format!("COPY {result}"));
        self.store(copy, constant);
        result
    }

    /// Adds a result of [`Self::xor`], or any VGPR, to a VGPR.
    pub fn add(&mut self, operand: Reg, sum: Reg) -> Reg {
        self.vector("V_ADD_U32", operand, sum)
    }

    fn address(&self, buffer: Buffer, slot: usize) -> (Reg, usize, String) {
        let at = slot % 1024 * 4;
        let pointer = format!("%ir.{} + {at}, addrspace 1", BUFFER_NAMES[buffer as usize]);
        (self.buffers[buffer as usize], at, pointer)
    }

    pub fn load(&mut self, buffer: Buffer, slot: usize) -> Reg {
        let ((base, at, pointer), offset) = (self.address(buffer, slot), self.offset);
        let operands = format!("{base}, {offset}, {at}, 0, implicit $exec :: (load (s32) from {pointer})");
        self.define("vgpr_32", format!("GLOBAL_LOAD_DWORD_SADDR {operands}"))
    }

    pub fn store(&mut self, value: Reg, slot: usize) {
        let ((base, at, pointer), offset) = (self.address(Buffer::Out, slot), self.offset);
        let operands = format!("{base}, {at}, 0, implicit $exec :: (store (s32) into {pointer})");
        self.emit(format!("GLOBAL_STORE_DWORD_SADDR {offset}, {value}, {operands}"));
    }

    /// A uniform loop around one block.
    pub fn repeat(&mut self, body: impl FnOnce(&mut Self)) {
        let (start, before) = (self.define("sreg_32", "S_MOV_B32 0"), self.block);
        let header = self.start_block();
        let step = |counter| format!("S_ADD_I32 {counter}, 1, implicit-def dead $scc");
        let counter = if self.is_ssa {
            let next = Reg(self.registers + 1);
            let counter = self.define("sreg_32", format!("PHI {start}, %bb.{before}, {next}, %bb.{header}"));
            self.define("sreg_32", step(counter))
        } else {
            self.emit(format!("{start}:sreg_32 = {}", step(start)));
            start
        };
        body(self);
        self.emit(format!("S_CMP_LT_U32 {counter}, {}, implicit-def $scc", self.uniform));
        self.emit(format!("S_CBRANCH_SCC1 %bb.{header}, implicit $scc"));
        self.emit(format!("S_BRANCH %bb.{}", header + 1));
        self.start_block();
    }

    /// A divergent if/else. The first arm stores `condition`; the second is `otherwise`, of one block.
    pub fn if_else(&mut self, condition: Reg, otherwise: impl FnOnce(&mut Self)) {
        let (flow, join) = (self.block + 2, self.block + 4);
        let mask = self.define("sreg_64", format!("V_CMP_GT_I32_e64 7, {condition}, implicit $exec"));
        let others = self.enter_first_arm(mask, flow);
        self.fall_through();
        self.store(condition, 0);
        self.fall_through();
        let waiting = self.enter_second_arm(others, join);
        self.fall_through();
        otherwise(self);
        self.fall_through();
        if self.is_ssa {
            self.emit(format!("SI_END_CF {waiting}, {CLOBBERS_EXEC}"));
        } else {
            self.emit(format!("$exec = S_OR_B64 $exec, {waiting}, implicit-def $scc"));
        }
    }

    fn fall_through(&mut self) {
        self.emit(format!("S_BRANCH %bb.{}", self.block + 1));
        self.start_block();
    }

    fn enter_first_arm(&mut self, mask: Reg, flow: u32) -> Reg {
        if self.is_ssa {
            return self.define("sreg_64", format!("SI_IF {mask}, %bb.{flow}, {CLOBBERS_EXEC}"));
        }
        let saved = self.define("sreg_64", "COPY $exec, implicit-def $exec");
        let taken = self.define("sreg_64", format!("S_AND_B64 {saved}, {mask}, implicit-def dead $scc"));
        let others = self.define("sreg_64", format!("S_XOR_B64 {taken}, {saved}, implicit-def dead $scc"));
        self.emit(format!("$exec = S_MOV_B64_term {taken}"));
        self.emit(format!("S_CBRANCH_EXECZ %bb.{flow}, implicit $exec"));
        others
    }

    fn enter_second_arm(&mut self, others: Reg, join: u32) -> Reg {
        if self.is_ssa {
            return self.define("sreg_64", format!("SI_ELSE {others}, %bb.{join}, {CLOBBERS_EXEC}"));
        }
        let effects = "implicit-def $exec, implicit-def $scc, implicit $exec";
        let first = self.define("sreg_64", format!("S_OR_SAVEEXEC_B64 {others}, {effects}"));
        let done = self.define("sreg_64", format!("S_AND_B64 $exec, {first}, implicit-def $scc"));
        self.emit(format!("$exec = S_XOR_B64_term $exec, {done}, implicit-def $scc"));
        self.emit(format!("S_CBRANCH_EXECZ %bb.{join}, implicit $exec"));
        done
    }
}
