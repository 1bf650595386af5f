//! Random SSA functions of nested ifs, loops and waterfall loops, as llc's structuriser shapes them.

use proptest::prelude::Rng as _;
use proptest::test_runner::{RngAlgorithm, TestRng};

const MASKS: &str = "implicit-def dead $exec, implicit-def dead $scc, implicit $exec";

#[derive(Clone, Copy)]
struct Value {
    number: usize,
    class: &'static str,
}

pub struct Nest {
    random: TestRng,
    wave_size: u32,
    /// Each block's successors and lines. Blocks lie in the order in which they were entered.
    blocks: Vec<(Vec<usize>, Vec<String>)>,
    order: Vec<usize>,
    registers: usize,
    /// The vector values whose definitions dominate the current block.
    values: Vec<Value>,
}

/// The GPU that a seed's function is for.
pub fn gpu(seed: u64) -> &'static str {
    if seed.is_multiple_of(2) { "gfx908" } else { "gfx1030" }
}

/// A function's body.
pub fn generate(seed: u64) -> String {
    let random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let wave_size = if gpu(seed) == "gfx908" { 64 } else { 32 };
    let mut nest = Nest { random, wave_size, blocks: vec![], order: vec![], registers: 0, values: vec![] };
    let entry = nest.block();
    nest.order.push(entry);
    nest.line("liveins: $vgpr0, $vgpr1, $vgpr2".into());
    for input in 0..3 {
        nest.value("vgpr_32", format!("COPY $vgpr{input}"));
    }
    // Some functions have more values than the pass handles in one batch.
    for _ in 0..if seed.is_multiple_of(8) { 12 } else { 2 } {
        nest.statements(3);
    }
    nest.store();
    nest.line("S_ENDPGM 0".into());
    nest.text()
}

impl Nest {
    fn below(&mut self, count: usize) -> usize {
        self.random.next_u32() as usize % count
    }

    fn block(&mut self) -> usize {
        self.blocks.push(Default::default());
        self.blocks.len() - 1
    }

    fn current(&self) -> usize {
        self.order[self.order.len() - 1]
    }

    fn line(&mut self, line: String) {
        let block = self.current();
        self.blocks[block].1.push(line);
    }

    /// Ends the current block with a jump to the first of `successors`, goes on in `next`, and returns
    /// the block that was ended.
    fn leave(&mut self, successors: &[usize], next: usize) -> usize {
        self.line(format!("S_BRANCH %bb.{}", successors[0]));
        let block = self.current();
        self.blocks[block].0 = successors.to_vec();
        self.order.push(next);
        block
    }

    fn register(&mut self) -> usize {
        self.registers += 1;
        self.registers - 1
    }

    fn define(&mut self, class: &str, operation: String) -> usize {
        let number = self.register();
        self.line(format!("%{number}:{class} = {operation}"));
        number
    }

    fn value(&mut self, class: &'static str, operation: String) {
        let number = self.define(class, operation);
        self.values.push(Value { number, class });
    }

    fn mask(&mut self, operation: String) -> usize {
        self.define(&format!("sreg_{}", self.wave_size), operation)
    }

    /// A dword of some value, mostly a recent one, so that many values die early.
    fn pick(&mut self) -> String {
        let reach = if self.below(6) == 0 { self.values.len() } else { self.values.len().min(4) };
        let back = self.below(reach);
        match self.values[self.values.len() - 1 - back] {
            Value { number, class: "vreg_64" } => format!("%{number}.sub{}", self.below(2)),
            Value { number, .. } => format!("%{number}"),
        }
    }

    /// The same in a VGPR.
    fn input(&mut self) -> String {
        let picked = self.pick();
        format!("%{}", self.define("vgpr_32", format!("COPY {picked}")))
    }

    fn condition(&mut self) -> usize {
        let (left, right) = (self.input(), self.input());
        let mixed = self.define("vgpr_32", format!("V_MUL_HI_U32_e64 {left}, {right}, implicit $exec"));
        let bit = self.define("vgpr_32", format!("V_AND_B32_e32 1, %{mixed}, implicit $exec"));
        self.mask(format!("V_CMP_EQ_U32_e64 0, %{bit}, implicit $exec"))
    }

    fn store(&mut self) {
        let (address, data) = (self.input(), self.input());
        self.line(format!("DS_WRITE_B32_gfx9 {address}, {data}, 0, 0, implicit $exec"));
    }

    fn statements(&mut self, depth: u32) {
        for _ in 0..=self.below(3) {
            match self.below(if depth == 0 { 6 } else { 14 }) {
                0..5 => self.simple(),
                5 => self.waterfall(),
                6..11 => self.if_else(depth - 1),
                11 => self.if_then(depth - 1),
                12 => self.uniform_if_else(depth - 1),
                _ => self.divergent_loop(depth - 1),
            }
        }
    }

    fn simple(&mut self) {
        let (first, second) = (self.pick(), self.pick());
        let has_agprs = self.wave_size == 64;
        match self.below(8) {
            0 if has_agprs => self.value("agpr_32", format!("COPY {first}")),
            1 if has_agprs => self.value("av_32", format!("COPY {first}")),
            2 => self.value("vreg_64", format!("REG_SEQUENCE {first}, %subreg.sub0, {second}, %subreg.sub1")),
            3 => self.line(format!("KILL undef {first}")),
            4 => self.store(),
            _ => {
                let (first, second) = (self.input(), self.input());
                self.value("vgpr_32", format!("V_ADD3_U32_e64 {first}, {second}, 7, implicit $exec"));
            }
        }
    }

    /// Some statements, and a value from their end.
    fn side(&mut self, depth: u32) -> String {
        let outer = self.values.len();
        self.statements(depth);
        let result = self.pick();
        self.values.truncate(outer);
        result
    }

    fn if_else(&mut self, depth: u32) {
        let [then, flow, otherwise, end] = [(); 4].map(|()| self.block());
        let condition = self.condition();
        let saved = self.mask(format!("SI_IF %{condition}, %bb.{flow}, {MASKS}"));
        let start = self.leave(&[then, flow], then);
        let from_then = self.side(depth);
        let then_end = self.leave(&[flow], flow);
        let nothing = self.register();
        let phi = format!("PHI undef %{nothing}:vgpr_32, %bb.{start}, {from_then}, %bb.{then_end}");
        let merged = self.define("vgpr_32", phi);
        if self.below(5) == 0 {
            self.store();
        }
        let passing = if self.below(5) == 0 { self.pick() } else { format!("%{merged}") };
        let saved = self.mask(format!("SI_ELSE %{saved}, %bb.{end}, {MASKS}"));
        self.leave(&[otherwise, end], otherwise);
        let from_else = self.side(depth);
        let else_end = self.leave(&[end], end);
        self.join(format!("PHI {passing}, %bb.{flow}, {from_else}, %bb.{else_end}"));
        self.line(format!("SI_END_CF %{saved}, {MASKS}"));
    }

    /// Defines the result of a construct. Listing it several times crowds older values out, so they die.
    fn join(&mut self, phi: String) {
        let value = Value { number: self.define("vgpr_32", phi), class: "vgpr_32" };
        let count = 1 + self.below(4);
        self.values.extend(std::iter::repeat_n(value, count));
    }

    fn if_then(&mut self, depth: u32) {
        let [then, end] = [(); 2].map(|()| self.block());
        let (condition, before) = (self.condition(), self.pick());
        let saved = self.mask(format!("SI_IF %{condition}, %bb.{end}, {MASKS}"));
        let start = self.leave(&[then, end], then);
        let result = self.side(depth);
        let last = self.leave(&[end], end);
        self.join(format!("PHI {before}, %bb.{start}, {result}, %bb.{last}"));
        self.line(format!("SI_END_CF %{saved}, {MASKS}"));
    }

    fn uniform_if_else(&mut self, depth: u32) {
        let [then, otherwise, end] = [(); 3].map(|()| self.block());
        let input = self.input();
        let scalar = self.define("sreg_32_xm0", format!("V_READFIRSTLANE_B32 {input}, implicit $exec"));
        self.line(format!("S_BITCMP1_B32 %{scalar}, 3, implicit-def $scc"));
        self.line(format!("S_CBRANCH_SCC1 %bb.{otherwise}, implicit $scc"));
        self.leave(&[then, otherwise], then);
        let (first, first_end) = (self.side(depth), self.leave(&[end], otherwise));
        let (second, second_end) = (self.side(depth), self.leave(&[end], end));
        self.join(format!("PHI {first}, %bb.{first_end}, {second}, %bb.{second_end}"));
    }

    /// Each lane makes up to four turns.
    fn divergent_loop(&mut self, depth: u32) {
        let [header, end] = [(); 2].map(|()| self.block());
        let (seed, initial, size) = (self.input(), self.pick(), self.wave_size);
        let turns = self.define("vgpr_32", format!("V_AND_B32_e32 3, {seed}, implicit $exec"));
        let none = self.mask(format!("S_MOV_B{size} 0"));
        let start = self.leave(&[header], header);
        let [done, left, carried] = [(); 3].map(|()| self.register());
        self.values.push(Value { number: carried, class: "vgpr_32" });
        self.statements(depth);
        let result = self.pick();
        let fewer = self.define("vgpr_32", format!("V_ADD_U32_e32 -1, %{left}, implicit $exec"));
        let is_last = self.mask(format!("V_CMP_EQ_U32_e64 0, %{left}, implicit $exec"));
        let all = self.mask(format!("SI_IF_BREAK %{is_last}, %{done}, implicit-def dead $scc"));
        self.line(format!("SI_LOOP %{all}, %bb.{header}, {MASKS}"));
        let latch = self.leave(&[end, header], end);
        let phis = [
            format!("%{done}:sreg_{size} = PHI %{none}, %bb.{start}, %{all}, %bb.{latch}"),
            format!("%{left}:vgpr_32 = PHI %{turns}, %bb.{start}, %{fewer}, %bb.{latch}"),
            format!("%{carried}:vgpr_32 = PHI {initial}, %bb.{start}, {result}, %bb.{latch}"),
        ];
        self.blocks[header].1.splice(0..0, phis);
        self.line(format!("SI_END_CF %{all}, {MASKS}"));
    }

    fn waterfall(&mut self) {
        let [header, end] = [(); 2].map(|()| self.block());
        let (seed, size) = (self.input(), self.wave_size);
        let exec = if size == 32 { "$exec_lo" } else { "$exec" };
        let key = self.define("vgpr_32", format!("V_AND_B32_e32 3, {seed}, implicit $exec"));
        let entered = self.mask(format!("S_MOV_B{size} {exec}"));
        self.leave(&[header], header);
        let scalar = self.define("sreg_32_xm0", format!("V_READFIRSTLANE_B32 %{key}, implicit $exec"));
        let same = self.mask(format!("V_CMP_EQ_U32_e64 %{scalar}, %{key}, implicit $exec"));
        let effects = "implicit-def $exec, implicit-def $scc, implicit $exec";
        let saved = self.mask(format!("S_AND_SAVEEXEC_B{size} %{same}, {effects}"));
        for _ in 0..self.below(3) {
            let next = self.block();
            self.leave(&[next], next);
            self.simple();
        }
        let input = self.input();
        self.value("vgpr_32", format!("V_XOR_B32_e32 %{scalar}, {input}, implicit $exec"));
        self.line(format!("{exec} = S_XOR_B{size}_term {exec}, %{saved}, implicit-def $scc"));
        self.line(format!("SI_WATERFALL_LOOP %bb.{header}, implicit $exec"));
        self.leave(&[end, header], end);
        self.line(format!("{exec} = S_MOV_B{size} %{entered}"));
    }

    fn text(&self) -> String {
        let block = |&block: &usize| {
            let (successors, lines) = &self.blocks[block];
            let names: Vec<_> = successors.iter().map(|next| format!("%bb.{next}")).collect();
            format!("bb.{block}:\nsuccessors: {}\n{}\n", names.join(", "), lines.join("\n"))
        };
        self.order.iter().map(block).collect()
    }
}
