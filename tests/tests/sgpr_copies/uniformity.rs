//! Generated nests of uniform and divergent control flow, whose values end in descriptors and offsets.
//!
//! Each function is written twice: as selected, and with every register that stands for a vector value in
//! VGPRs, which is what it means. No chain wins its score, so each first lane that is read rests on a proof.

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, RngSeed, TestRng};
use wavelift::Pipeline;
use wavelift::systems::cost::Tuning;
use wavelift_tests::interpreter::{Inputs, agree_on};
use wavelift_tests::mir::try_optimise;

use crate::support::{GFX900, GFX942, GFX1030, Gpu, no_illegal_copy, opcodes};

const GPUS: [Gpu; 3] = [GFX900, GFX942, GFX1030];
const EXEC: &str = "implicit-def dead $exec, SCC, implicit $exec";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Scalar,
    Vector,
    /// Scalar as selected, and vector in meaning.
    Carrier,
}

struct Generator {
    rng: TestRng,
    wave_size: u32,
    /// The lines as selected, and as meant.
    lines: Vec<[String; 2]>,
    /// The registers whose definitions dominate the next line.
    values: Vec<(String, Kind)>,
    names: usize,
    block: usize,
    blocks: usize,
}

impl Generator {
    fn below(&mut self, limit: usize) -> usize {
        self.rng.next_u32() as usize % limit
    }

    fn line(&mut self, line: String) {
        self.lines.push([line.clone(), line]);
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("%r{}", self.names)
    }

    fn label(&mut self) -> usize {
        self.blocks += 1;
        self.blocks
    }

    fn start(&mut self, block: usize) {
        self.block = block;
        self.line(format!("bb.{block}:"));
    }

    fn temporary(&mut self, class: &str, instruction: String) -> String {
        let name = self.name();
        self.line(format!("{name}:{class} = {instruction}"));
        name
    }

    fn define_as(&mut self, kind: Kind, selected: String, meant: String) -> String {
        let name = self.name();
        let class = |is_scalar| if is_scalar { "sreg_32" } else { "vgpr_32" };
        self.lines.push([
            format!("{name}:{} = {selected}", class(kind != Kind::Vector)),
            format!("{name}:{} = {meant}", class(kind == Kind::Scalar)),
        ]);
        self.values.push((name.clone(), kind));
        name
    }

    fn define(&mut self, kind: Kind, instruction: String) -> String {
        self.define_as(kind, instruction.clone(), instruction)
    }

    /// Most often a recent value.
    fn pick(&mut self, kind: Kind) -> String {
        let known: Vec<_> = self.values.iter().filter(|it| it.1 == kind).map(|it| it.0.clone()).collect();
        let reach = [1, 2, 4, known.len()][self.below(4)].min(known.len());
        known[known.len() - 1 - self.below(reach)].clone()
    }

    fn pick_per_lane(&mut self) -> (String, Kind) {
        let kind = [Kind::Vector, Kind::Carrier][self.below(2)];
        (self.pick(kind), kind)
    }

    /// A mask of the lanes in which a bit of `value` is clear.
    fn test(&mut self, value: &str) -> String {
        let bit = 1 << self.below(3);
        let bit = self.temporary("vgpr_32", format!("V_AND_B32_e64 {bit}, {value}, implicit $exec"));
        self.temporary("MASK", format!("V_CMP_EQ_U32_e64 0, {bit}, implicit $exec"))
    }

    fn computation(&mut self) {
        let [scalar, vector, carrier] =
            [Kind::Scalar, Kind::Vector, Kind::Carrier].map(|kind| self.pick(kind));
        let xor = |left: &str, right: &str| format!("V_XOR_B32_e64 {left}, {right}, implicit $exec");
        let (kind, instruction) = match self.below(14) {
            0 => (Kind::Scalar, format!("S_ADD_I32 {scalar}, 5, SCC")),
            1 | 2 => (Kind::Vector, xor(&scalar, "3")),
            3 => (Kind::Vector, xor(&scalar, &vector)),
            4 => (Kind::Vector, format!("COPY {carrier}")),
            5..=7 => (Kind::Carrier, format!("COPY {vector}")),
            8 => {
                let selected = format!("S_XOR_B32 {scalar}, {carrier}, SCC");
                self.define_as(Kind::Carrier, selected, xor(&scalar, &carrier));
                return;
            }
            9 => return self.select_by_scc(&carrier, &scalar),
            10 => {
                let (first, other) = (self.test(&vector), self.pick(Kind::Vector));
                let (second, size) = (self.test(&other), self.wave_size);
                let mask = self.temporary("MASK", format!("S_XOR_B{size} {first}, {second}, SCC"));
                (Kind::Vector, format!("V_CNDMASK_B32_e64 0, 12, 0, 21, {mask}, implicit $exec"))
            }
            11 => (Kind::Vector, format!("GLOBAL_LOAD_DWORD_SADDR %base, {vector}, 0, 0, implicit $exec")),
            12 => (Kind::Vector, "V_MBCNT_LO_U32_B32_e64 -1, 0, implicit $exec".to_owned()),
            _ => (Kind::Vector, xor("%lane", &vector)),
        };
        self.define(kind, instruction);
    }

    fn select_by_scc(&mut self, carrier: &str, scalar: &str) {
        let mask = self.name();
        self.lines.push([
            format!("S_CMP_LT_U32 {carrier}, {scalar}, implicit-def $scc"),
            format!("{mask}:MASK = V_CMP_LT_U32_e64 {carrier}, {scalar}, implicit $exec"),
        ]);
        let meant = format!("V_CNDMASK_B32_e64 0, 8, 0, 36, {mask}, implicit $exec");
        self.define_as(Kind::Carrier, "S_CSELECT_B32 36, 8, implicit $scc".to_owned(), meant);
    }

    /// A buffer load whose result each lane shows.
    fn access(&mut self) {
        let (descriptor, (base, _), offset) = (self.name(), self.pick_per_lane(), self.pick(Kind::Carrier));
        let parts = format!(
            "REG_SEQUENCE {base}, %subreg.sub0, %s, %subreg.sub1, %s, %subreg.sub2, %s, %subreg.sub3"
        );
        self.lines.push(["sgpr_128", "V128"].map(|class| format!("{descriptor}:{class} = {parts}")));
        let offset = [offset.as_str(), "0"][self.below(2)];
        let load = format!("BUFFER_LOAD_DWORD_OFFSET {descriptor}, {offset}, 0, 0, 0, implicit $exec");
        let loaded = self.temporary("vgpr_32", load);
        self.line(format!("INLINEASM &\"\", 1, 9, {loaded}"));
    }

    fn statements(&mut self, depth: usize) {
        for _ in 0..2 + self.below(5) {
            match self.below(if depth < 3 { 14 } else { 9 }) {
                0..=5 => self.computation(),
                6..=8 => self.access(),
                9 => self.branch(depth, false),
                10 => self.branch(depth, true),
                11 => self.repeat(depth, false),
                12 => self.repeat(depth, true),
                _ => self.narrow_by_hand(),
            }
        }
    }

    /// Runs one side of a branch, and returns a value of it and its last block.
    fn side(&mut self, depth: usize, kind: Kind) -> String {
        let known = self.values.len();
        self.statements(depth + 1);
        let input = format!("{}, %bb.{}", self.pick(kind), self.block);
        self.values.truncate(known);
        input
    }

    fn branch(&mut self, depth: usize, is_divergent: bool) {
        let ((before, kind), tested) = (self.pick_per_lane(), self.pick(Kind::Vector));
        let (skipping, then, mut join) =
            (format!("{before}, %bb.{}", self.block), self.label(), self.label());
        let mut saved = String::new();
        if is_divergent {
            let tested = ["%lane", &tested][self.below(2)];
            let mask = self.test(tested);
            saved = self.temporary("MASK", format!("SI_IF {mask}, %bb.{join}, {EXEC}"));
        } else {
            let scalar = self.pick(Kind::Scalar);
            self.line(format!(
                "S_CMP_LT_I32 {scalar}, 0, implicit-def $scc\nS_CBRANCH_SCC1 %bb.{join}, implicit $scc"
            ));
        }
        self.start(then);
        let taken = self.side(depth, kind);
        self.start(join);
        let merged = self.define(kind, format!("PHI {skipping}, {taken}"));
        if is_divergent && self.below(2) == 0 {
            let (skipping, otherwise) = (format!("{merged}, %bb.{join}"), self.label());
            join = self.label();
            saved = self.temporary("MASK", format!("SI_ELSE {saved}, %bb.{join}, {EXEC}"));
            self.start(otherwise);
            let taken = self.side(depth, kind);
            self.start(join);
            self.define(kind, format!("PHI {skipping}, {taken}"));
        }
        if is_divergent {
            self.line(format!("SI_END_CF {saved}, {EXEC}"));
        }
    }

    /// A loop of up to four turns. Its values stay in reach after it.
    fn repeat(&mut self, depth: usize, is_divergent: bool) {
        let ((first, kind), entry, header) = (self.pick_per_lane(), self.block, self.label());
        let (zero, nobody) = (self.temporary("sreg_32", "S_MOV_B32 0".to_owned()), self.name());
        self.line(format!("{nobody}:MASK = S_MOV_B{} 0", self.wave_size));
        self.start(header);
        let (phis, gone) = (self.lines.len(), self.name());
        let turn = self.define(Kind::Scalar, format!("PHI {zero}, %bb.{entry}"));
        self.define(kind, format!("PHI {first}, %bb.{entry}"));
        self.line(format!("{gone}:MASK = PHI {nobody}, %bb.{entry}"));
        self.define(Kind::Vector, format!("V_LSHLREV_B32_e64 2, {turn}, implicit $exec"));
        self.statements(depth + 1);
        let (again, latch, exit) = (self.pick(kind), self.block, self.label());
        let next = self.temporary("sreg_32", format!("S_ADD_I32 {turn}, 1, SCC"));
        let mut leaving = nobody;
        if is_divergent {
            let last = self.temporary("vgpr_32", "V_AND_B32_e64 3, %lane, implicit $exec".to_owned());
            let done = self.temporary("MASK", format!("V_CMP_GE_U32_e64 {turn}, {last}, implicit $exec"));
            leaving = self.temporary("MASK", format!("SI_IF_BREAK {done}, {gone}, SCC"));
            self.line(format!("SI_LOOP {leaving}, %bb.{header}, {EXEC}"));
        } else {
            self.line(format!(
                "S_CMP_LT_U32 {turn}, 2, implicit-def $scc\nS_CBRANCH_SCC1 %bb.{header}, implicit $scc"
            ));
        }
        for (phi, input) in self.lines[phis..].iter_mut().zip([&next, &again, &leaving]) {
            phi.iter_mut().for_each(|line| *line += &format!(", {input}, %bb.{latch}"));
        }
        self.start(exit);
        if is_divergent {
            self.line(format!("SI_END_CF {leaving}, {EXEC}"));
        }
    }

    /// An access by some of the lanes, under a mask that no pseudo-instruction sets.
    fn narrow_by_hand(&mut self) {
        let (mask, size) = (self.test("%lane"), self.wave_size);
        let narrow = format!("S_AND_SAVEEXEC_B{size} {mask}, implicit-def $exec, SCC, implicit $exec");
        let all = self.temporary("MASK", narrow);
        let (skip, inside, join) = (self.values.len(), self.label(), self.label());
        self.line(format!("S_CBRANCH_EXECZ %bb.{join}, implicit $exec"));
        self.start(inside);
        self.computation();
        self.access();
        self.values.truncate(skip);
        self.start(join);
        self.line(format!("{} = S_MOV_B{size} {all}", if size == 32 { "$exec_lo" } else { "$exec" }));
    }

    fn bodies(mut self) -> [String; 2] {
        self.line("%lane:vgpr_32 = COPY $vgpr0\n%s:sreg_32 = COPY $sgpr0".to_owned());
        self.line("%base:sreg_64_xexec_xnull = COPY $sgpr2_sgpr3".to_owned());
        let scalar = self.define(Kind::Scalar, "COPY $sgpr1".to_owned());
        let vector = self.define(Kind::Vector, format!("V_NOT_B32_e32 {scalar}, implicit $exec"));
        self.define(Kind::Carrier, format!("COPY {vector}"));
        self.statements(0);
        self.access();
        self.line("S_ENDPGM 0".to_owned());
        [0, 1].map(|form| self.lines.iter().map(|line| format!("{}\n", line[form])).collect())
    }
}

/// A function as selected, and as meant.
fn functions(gpu: Gpu, seed: u64) -> [String; 2] {
    let rng = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let wave_size = gpu.target().wave_size();
    let generator =
        Generator { rng, wave_size, lines: Vec::new(), values: Vec::new(), names: 0, block: 0, blocks: 0 };
    generator.bodies().map(|body| gpu.function(&format!("nest{seed}"), &body))
}

fn fix_by_proofs(gpu: Gpu, mir: &str) -> Result<String, String> {
    let mut tuning = Tuning::DEFAULT;
    tuning.sgpr_copies.margin = 1 << 20;
    try_optimise(Pipeline::fix_sgpr_copies().with_resource(tuning), gpu.options(), mir)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0, ..Default::default() })]

    #[test]
    fn each_lane_keeps_its_own_descriptor(seed: u64, gpu in 0..GPUS.len(), lanes: [u64; 2]) {
        let (gpu, [selected, meant]) = (GPUS[gpu], functions(GPUS[gpu], seed));
        let after = fix_by_proofs(gpu, &selected).map_err(|error| TestCaseError::fail(format!("{error}\n{selected}")))?;
        let worlds = [&meant, &after].map(|mir| gpu.load(mir).remove(0));
        let numbers: Vec<_> = (0..64).collect();
        let inputs = |exec: u64| Inputs::seeded(seed ^ exec).with_exec(exec & 0xf0ff_0000_0ffe | 0x20).with_register("vgpr0", &numbers);
        let agrees = lanes.into_iter().try_for_each(|exec| agree_on(&worlds[0], &worlds[1], &inputs(exec)));
        agrees.and(no_illegal_copy(&worlds[1])).map_err(|error| TestCaseError::fail(format!("{error}\n{selected}\n{after}")))?;
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn nests_verify_and_have_accesses_with_and_without_loops() {
    for gpu in GPUS {
        let module: String = (0..40).map(|seed| functions(gpu, seed)[0].clone()).collect();
        let fixed = fix_by_proofs(gpu, &module).unwrap();
        gpu.verify(&fixed);
        let all: Vec<_> = gpu.load(&fixed).iter().flat_map(opcodes).collect();
        let [accesses, loops] = ["BUFFER_LOAD_DWORD_OFFSET", "SI_WATERFALL_LOOP"]
            .map(|name| all.iter().filter(|&&opcode| opcode == name).count());
        assert!((accesses / 5..accesses * 4 / 5).contains(&loops), "{loops} loops for {accesses} accesses");
    }
}
