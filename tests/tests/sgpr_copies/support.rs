//! Runs the pass on small functions, and checks what must hold for all of them.

use bevy_ecs::world::World;
use wavelift::Pipeline;
use wavelift::components::target::{Bank, Opcode, RegClass, Target};
use wavelift::components::{Operand, ReadFunction, Reg};
use wavelift::mir::{ReadOptions, print_instruction};
use wavelift_tests::interpreter::{Inputs, agree_on};
use wavelift_tests::llvm;
use wavelift_tests::mir::{functions, printed_instructions, try_optimise};

#[derive(Clone, Copy, Debug)]
pub struct Gpu(pub &'static str, pub &'static str);

pub const GFX900: Gpu = Gpu("gfx900", "");
pub const GFX908: Gpu = Gpu("gfx908", "");
pub const GFX942: Gpu = Gpu("gfx942", "");
pub const GFX1030: Gpu = Gpu("gfx1030", "");
pub const TRUE16: Gpu = Gpu("gfx1201", "+real-true16");
pub const FAKE16: Gpu = Gpu("gfx1201", "-real-true16,+wavefrontsize64");
/// One of each kind of constant bus, alignment, wave size and 16-bit register.
pub const GPUS: [Gpu; 5] = [GFX900, GFX942, GFX1030, TRUE16, FAKE16];

pub const ARGUMENTS: &str =
    "liveins: $vgpr0, $vgpr1, $vgpr2, $vgpr3, $vgpr4, $vgpr5, $sgpr0, $sgpr1, $sgpr2, $sgpr3, $sgpr4, $sgpr5";

impl Gpu {
    pub fn target(self) -> Target {
        Target::new(self.0, self.1).unwrap()
    }

    pub fn options(self) -> ReadOptions {
        ReadOptions { gpu: Some(self.0.to_owned()), features: self.1.to_owned(), ..ReadOptions::default() }
    }

    pub fn fix(self, mir: &str) -> Result<String, String> {
        try_optimise(Pipeline::fix_sgpr_copies(), self.options(), mir)
    }

    pub fn load(self, mir: &str) -> Vec<World> {
        functions(&self.options(), mir)
    }

    /// Has llc verify `mir`.
    #[track_caller]
    pub fn verify(self, mir: &str) {
        if let Err(error) = llvm::run_pass(self.0, self.1, "none", mir) {
            panic!("{self:?}: {}", error.split("PLEASE").next().unwrap_or_default());
        }
    }

    /// A function whose entry block has the [`ARGUMENTS`]. In `body`, `MASK` is the class of a lane mask,
    /// `V64` and `V128` are vector classes, and `SCC` is a write of `$scc` that nothing reads.
    pub fn function(self, name: &str, body: &str) -> String {
        let target = self.target();
        let vector = |bits| target.class_for(Bank::Vgpr, bits).unwrap().name();
        let body = body
            .replace(":MASK", &format!(":{}", target.wave_mask_class().name()))
            .replace(", SCC", ", implicit-def dead $scc");
        let body =
            body.replace(":V64", &format!(":{}", vector(64))).replace(":V128", &format!(":{}", vector(128)));
        let lines: String = body.trim().lines().map(|line| format!("  {}\n", line.trim())).collect();
        format!("---\nname: {name}\ntracksRegLiveness: true\nbody: |\n  bb.0:\n  {ARGUMENTS}\n{lines}...\n")
    }

    /// The function after the pass, which is legal and does the same when all lanes have the same arguments.
    #[track_caller]
    pub fn check(self, body: &str) -> Fixed {
        self.check_against(body, body, |seed| {
            uniform(std::array::from_fn(|at| (seed as u32 + 3).wrapping_pow(at as u32 + 1) % 29))
        })
    }

    /// As [`Self::check`], where `meaning` says what `body` is to do.
    #[track_caller]
    pub fn check_against(self, body: &str, meaning: &str, inputs: impl Fn(u64) -> Inputs) -> Fixed {
        let text = self.fix(&self.function("f", body)).unwrap_or_else(|error| panic!("{self:?}: {error}"));
        let (before, after) = (&self.load(&self.function("f", meaning))[0], &self.load(&text)[0]);
        let agrees = (0..12).try_for_each(|seed| agree_on(before, after, &inputs(seed)));
        agrees.and(no_illegal_copy(after)).unwrap_or_else(|error| panic!("{self:?}: {error}\n{text}"));
        self.verify(&text);
        Fixed { lines: printed_instructions(after), opcodes: opcodes(after), text }
    }

    /// Why the pass refuses a function.
    #[track_caller]
    pub fn refusal(self, body: &str) -> String {
        self.fix(&self.function("f", body)).expect_err("the pass refuses")
    }
}

pub struct Fixed {
    pub text: String,
    pub lines: Vec<String>,
    pub opcodes: Vec<&'static str>,
}

impl Fixed {
    #[track_caller]
    pub fn has(&self, count: usize, text: &str) -> &Self {
        let found = self.lines.iter().filter(|line| line.contains(text)).count();
        assert_eq!(found, count, "lines with `{text}` in\n{}", self.text);
        self
    }

    /// Asserts that these opcodes follow each other somewhere.
    #[track_caller]
    pub fn has_run(&self, run: &[&str]) -> &Self {
        assert!(self.opcodes.windows(run.len()).any(|found| found == run), "no {run:?} in\n{}", self.text);
        self
    }
}

pub fn opcodes(world: &World) -> Vec<&'static str> {
    world.instructions().map(|instruction| world.opcode(instruction).name()).collect()
}

/// A few active lanes, not the first, that share six arguments. Both banks have them, and the other
/// lanes hold something else.
pub fn uniform(values: [u32; 6]) -> Inputs {
    let inputs = Inputs::seeded(1).with_exec(0b1010);
    values.into_iter().zip(0..).fold(inputs, |inputs, (value, at)| {
        inputs
            .with_register(&format!("vgpr{at}"), &[!value, value])
            .with_register(&format!("sgpr{at}"), &[value])
    })
}

/// Checks that no vector register is copied to a scalar one, or stands where only a scalar one may.
pub fn no_illegal_copy(world: &World) -> Result<(), String> {
    let class = |operand: Operand| match operand.register().filter(|register| !register.is_implicit())?.reg {
        Reg::Virtual(reg) => Some(world.class_of(reg)),
        Reg::Physical(reg) => reg.base_class(),
    };
    let is_scalar = |class: Option<RegClass>| class.is_some_and(|class| class.bank() == Bank::Sgpr);
    let is_vector =
        |class: Option<RegClass>| class.is_some_and(|class| class.bank().is_vector() && class.bits() > 1);
    for instruction in world.instructions() {
        let opcode = world.opcode(instruction);
        let copies = [Opcode::COPY, Opcode::PHI, Opcode::REG_SEQUENCE, Opcode::INSERT_SUBREG]
            .contains(&opcode)
            || opcode.name().ends_with("WQM")
            || opcode.name().ends_with("WWM");
        let copies_to_scalar = copies && is_scalar(world.operand(instruction, 0).and_then(class));
        for (slot, operand) in world.operands(instruction).enumerate() {
            if is_vector(class(operand))
                && (copies_to_scalar || is_scalar(world.target().operand_class(opcode, slot)))
            {
                return Err(format!("illegal: {}", print_instruction(world, instruction)));
            }
        }
    }
    Ok(())
}
