//! Generated scalar chains, through a loop and a branch, fed by copies from vector registers.

use std::fmt::Write;

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, RngSeed, TestRng};
use wavelift::components::target::{Opcode, PhysReg};
use wavelift_tests::interpreter::agree_on;

use crate::rows::{bits, class, has_flag, implicit_operands, movable, source_slots};
use crate::support::{GPUS, Gpu, no_illegal_copy, opcodes, uniform};

struct Generator {
    rng: TestRng,
    gpu: Gpu,
    opcodes: Vec<Opcode>,
    text: String,
    /// The scalar registers in scope, with their widths.
    values: Vec<(String, u32)>,
    count: usize,
    is_scc_set: bool,
    /// Of 16, how often a source is a fresh copy from a vector register.
    copy_rate: usize,
}

impl Generator {
    fn below(&mut self, limit: usize) -> usize {
        self.rng.next_u32() as usize % limit
    }

    fn define(&mut self, class: &str, instruction: &str) -> String {
        self.count += 1;
        _ = writeln!(self.text, "%{}:{class} = {instruction}", self.count);
        format!("%{}", self.count)
    }

    fn scalar(&mut self, bits: u32, instruction: &str) -> String {
        let name = self.define(class(bits), instruction);
        self.values.push((name.clone(), bits));
        name
    }

    /// A recent value, or one that has been through a vector register.
    fn register(&mut self, bits: u32) -> String {
        let known: Vec<_> =
            self.values.iter().filter(|value| value.1 == bits).map(|value| value.0.clone()).collect();
        let reach = if self.below(4) == 0 { known.len() } else { 2 };
        let value = known[known.len() - 1 - self.below(reach.min(known.len()))].clone();
        if self.below(16) >= self.copy_rate {
            return value;
        }
        let vector = match bits {
            32 => {
                let copy = self.define("vgpr_32", &format!("COPY {value}"));
                self.define("vgpr_32", &format!("V_XOR_B32_e64 {copy}, %lanes, implicit $exec"))
            }
            _ => self.define("V64", &format!("V_LSHRREV_B64_e64 %lanes, {value}, implicit $exec")),
        };
        self.scalar(bits, &format!("COPY {vector}"))
    }

    fn instruction(&mut self) {
        match self.below(12) {
            0 => {
                let (low, high) = (self.register(32), self.register(32));
                self.scalar(64, &format!("REG_SEQUENCE {low}, %subreg.sub0, {high}, %subreg.sub1"));
            }
            1 => {
                let (wide, part) = (self.register(64), self.below(2));
                self.scalar(32, &format!("COPY {wide}.sub{part}"));
            }
            2 if self.is_scc_set => {
                let (mask, value) = (self.define("MASK", "COPY $scc"), self.register(32));
                let value = self.define("vgpr_32", &format!("COPY {value}"));
                let chosen = self.define(
                    "vgpr_32",
                    &format!("V_CNDMASK_B32_e64 0, 5, 0, {value}, {mask}, implicit $exec"),
                );
                self.scalar(32, &format!("COPY {chosen}"));
            }
            3 if self.is_scc_set => {
                let (first, second) = (self.register(32), self.register(32));
                self.scalar(32, &format!("S_CSELECT_B32 {first}, {second}, implicit $scc"));
            }
            _ => self.computation(),
        }
    }

    fn computation(&mut self) {
        let (choice, target) = (self.below(self.opcodes.len()), self.gpu.target());
        let opcode = self.opcodes[choice];
        if !self.is_scc_set && opcode.implicit_uses().any(|reg| reg == PhysReg::SCC) {
            return;
        }
        let (slots, constant) = (source_slots(opcode), self.below(6));
        let sources = slots.iter().enumerate().map(|(number, &slot)| match number {
            1 if opcode.name().starts_with("S_BFE") => (self.below(40) << 16 | self.below(64)).to_string(),
            _ if number == constant
                && !opcode.name().starts_with("S_BFE")
                && opcode.tied_to(slot).is_none() =>
            {
                [-1, 0, 17, 4660][self.below(4)].to_string()
            }
            _ => self.register(bits(target, opcode, slot)),
        });
        let instruction = format!(
            "{} {}{}",
            opcode.name(),
            sources.collect::<Vec<_>>().join(", "),
            implicit_operands(opcode)
        );
        match opcode.def_count() {
            0 => _ = writeln!(self.text, "{instruction}"),
            _ => _ = self.scalar(bits(target, opcode, 0), &instruction),
        }
        if opcode.implicit_defs().any(|reg| reg == PhysReg::SCC) {
            self.is_scc_set = has_flag(opcode);
        }
    }

    fn stretch(&mut self) {
        self.is_scc_set = false;
        (0..self.below(14)).for_each(|_| self.instruction());
    }

    /// A loop of a few turns, whose body has an optional part.
    fn body(mut self) -> String {
        self.text +=
            "%lanes:vgpr_32 = COPY $vgpr0\n%start:vgpr_32 = COPY $vgpr1\n%wide:V64 = COPY $vgpr2_vgpr3\n";
        for (bits, source) in [(32, "$sgpr4"), (64, "$sgpr4_sgpr5"), (32, "%start"), (64, "%wide")] {
            self.scalar(bits, &format!("COPY {source}"));
        }
        self.stretch();
        let [narrow, wide, turns] = [32, 64, 32].map(|bits| self.register(bits));
        _ = writeln!(
            self.text,
            "%turns:sreg_32 = S_AND_B32 {turns}, 3, SCC\nbb.1:\n%left:sreg_32 = PHI %turns, %bb.0, %less, %bb.3"
        );
        let first = ["%start", &narrow][self.below(2)];
        self.scalar(32, &format!("PHI {first}, %bb.0, %narrow, %bb.3"));
        self.scalar(64, &format!("PHI {wide}, %bb.0, %again, %bb.3"));
        self.stretch();
        let ([skipped, tested], polarity) = ([32, 32].map(|bits| self.register(bits)), self.below(2));
        _ = writeln!(
            self.text,
            "S_CMP_LT_I32 {tested}, 0, implicit-def $scc\nS_CBRANCH_SCC{polarity} %bb.3, implicit $scc\nbb.2:"
        );
        let in_scope = self.values.len();
        self.stretch();
        let taken = self.register(32);
        self.values.truncate(in_scope);
        self.text += "bb.3:\n";
        self.scalar(32, &format!("PHI {skipped}, %bb.1, {taken}, %bb.2"));
        self.stretch();
        let [narrow, wide] = [32, 64].map(|bits| self.register(bits));
        _ = writeln!(
            self.text,
            "%narrow:sreg_32 = COPY {narrow}\n%again:sreg_64 = COPY {wide}\n%less:sreg_32 = S_SUB_I32 %left, 1, SCC"
        );
        self.text += "S_CMP_GT_I32 %left, 0, implicit-def $scc\nS_CBRANCH_SCC1 %bb.1, implicit $scc\nbb.4:\nS_ENDPGM 0";
        self.values.iter().fold(self.text, |text, value| text + ", implicit " + &value.0)
    }
}

fn function(gpu: Gpu, seed: u64) -> String {
    let is_plain = |opcode: &Opcode| {
        let is_special =
            ["F16", "FMAM", "FMAA", "V_S_", "32_PSEUDO"].iter().any(|part| opcode.name().contains(part));
        !is_special && opcode.def_count() < 2
    };
    let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let (copy_rate, opcodes) =
        ([0, 1, 1, 5][rng.next_u32() as usize % 4], movable(gpu.target()).filter(is_plain).collect());
    let generator = Generator {
        rng,
        gpu,
        opcodes,
        text: String::new(),
        values: Vec::new(),
        count: 0,
        is_scc_set: false,
        copy_rate,
    };
    gpu.function(&format!("chain{seed}"), &generator.body())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0, ..Default::default() })]

    #[test]
    fn chains_keep_their_results(seed: u64, gpu in 0..GPUS.len(), arguments: [[u32; 6]; 4]) {
        let (gpu, before) = (GPUS[gpu], function(GPUS[gpu], seed));
        let after = gpu.fix(&before).map_err(|error| TestCaseError::fail(format!("{error}\n{before}")))?;
        let worlds = [&before, &after].map(|mir| gpu.load(mir).remove(0));
        let agrees = arguments.into_iter().try_for_each(|values| agree_on(&worlds[0], &worlds[1], &uniform(values)));
        agrees.and(no_illegal_copy(&worlds[1])).map_err(|error| TestCaseError::fail(format!("{error}\n{before}\n{after}")))?;
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn chains_verify_and_take_both_ways() {
    for gpu in GPUS {
        let module: String = (0..60).map(|seed| function(gpu, seed)).collect();
        let fixed = gpu.fix(&module).unwrap();
        gpu.verify(&fixed);
        let all: Vec<_> = gpu.load(&fixed).iter().map(opcodes).collect();
        for opcode in ["V_READFIRSTLANE_B32", "S_CBRANCH_VCCZ", "S_CBRANCH_SCC0"] {
            assert!(
                all.iter().filter(|function| function.contains(&opcode)).count() >= 3,
                "{gpu:?}: {opcode} is rare"
            );
        }
        // One worker has served all functions in turn, and its history must not show.
        assert_eq!(fixed, (0..60).map(|seed| gpu.fix(&function(gpu, seed)).unwrap()).collect::<String>());
    }
}
