//! Runs MIR for one wave, so that a function can be compared with what a pass made of it.
//!
//! Every bit of every register is a value or poison. Control flow, copies, lane operations, memory
//! and the opcodes in [`semantics`] mean what they mean on the GPU; any other opcode is a hash of its
//! inputs. A run yields a [`Trace`] of each lane's stores and side effects. The simplest way to
//! observe a register is to end with `S_ENDPGM 0, implicit %register`.

mod access;
mod address;
mod compute;
mod control;
pub mod device;
mod hashed;
mod memory;
mod moves;
mod program;
mod registers;
pub mod semantics;
mod trace;
mod wave;
mod word;

use bevy_ecs::prelude::*;
use wavelift::components::target::PhysReg;

pub use program::Program;
pub use trace::{Event, Trace};
pub use word::Word;

/// What a run starts from.
#[derive(Clone, Debug)]
pub struct Inputs {
    /// Decides memory, the physical registers not set here, and the hash of unknown opcodes.
    pub seed: u64,
    /// The lanes active at the start. Bits beyond the wave's size are ignored.
    pub exec: u64,
    /// Chosen 32-bit physical registers. A vector register repeats the values across its lanes.
    pub registers: Vec<(PhysReg, Vec<u32>)>,
    /// The run ends with the block in which this many instructions have run.
    pub step_limit: u64,
    /// The run ends after this many blocks.
    pub block_limit: u64,
    /// Start as a launch would: lane numbers in `$vgpr0`, small ids in SGPRs, small kernel arguments.
    pub is_launch: bool,
    /// Record poison that reaches a store or a branch, and go on as if it were zero.
    pub tolerates_poison: bool,
    /// Go where the values would not: a scalar branch takes the way less travelled and records its
    /// condition, and a vector comparison of unequal values is a hash. Only functions with the same
    /// blocks and comparisons can agree under this.
    pub explores: bool,
}

impl Inputs {
    /// Random registers and memory, with all lanes active.
    pub fn seeded(seed: u64) -> Self {
        Self {
            seed,
            exec: u64::MAX,
            registers: Vec::new(),
            step_limit: 200_000,
            block_limit: u64::MAX,
            is_launch: false,
            tolerates_poison: false,
            explores: false,
        }
    }

    /// A short launch that explores, for comparing real kernels with [`agree_so_far`].
    pub fn exploring(seed: u64) -> Self {
        Self {
            step_limit: 50_000,
            is_launch: true,
            tolerates_poison: true,
            explores: true,
            ..Self::seeded(seed)
        }
    }

    /// The same with only these lanes active.
    pub fn with_exec(self, exec: u64) -> Self {
        Self { exec, ..self }
    }

    /// The same with a register such as `"sgpr4"` or `"vgpr0"` set.
    #[track_caller]
    pub fn with_register(mut self, name: &str, values: &[u32]) -> Self {
        let reg = PhysReg::named(name).filter(|reg| reg.bits() <= 32).expect("a 32-bit register's name");
        assert!(!values.is_empty(), "a register needs a value");
        self.registers.push((reg, values.to_vec()));
        self
    }
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    /// The function returned.
    Returned,
    /// A limit was reached.
    Limit,
    /// Poison reached a store, a side effect or a branch, in the instruction given as text.
    Poison(String),
}

/// The result of a run.
#[derive(Clone, Debug)]
pub struct Run {
    /// What could be observed.
    pub trace: Trace,
    /// How it ended.
    pub end: End,
    /// For each instruction in layout order, whether it ran with some lane active.
    pub reached: Vec<bool>,
    /// How many blocks ran.
    pub blocks: u64,
}

/// Runs the function in `world`. For many runs of one function, keep a [`Program`].
pub fn run(world: &World, inputs: &Inputs) -> Run {
    Program::of(world).run(inputs)
}

/// Whether both functions return, with the same stores and side effects, on random inputs.
pub fn agree(before: &World, after: &World, seed: u64) -> Result<(), String> {
    agree_on(before, after, &Inputs::seeded(seed))
}

/// Whether both functions return, with the same stores and side effects.
pub fn agree_on(before: &World, after: &World, inputs: &Inputs) -> Result<(), String> {
    let finish = |world, which| match run(world, inputs) {
        Run { end: End::Returned, trace, .. } => Ok(trace),
        Run { end: End::Limit, .. } => Err(format!("{which}: the step limit was reached")),
        Run { end: End::Poison(instruction), .. } => Err(format!("{which}: poison reaches {instruction}")),
    };
    finish(before, "before")?.allows(&finish(after, "after")?)
}

/// Whether two functions with the same blocks agree as far as the first gets within its limits.
/// Returns the first one's run.
pub fn agree_so_far(before: &Program, after: &Program, inputs: &Inputs) -> Result<Run, String> {
    let first = before.run(inputs);
    let second = after.run(&Inputs { step_limit: u64::MAX, block_limit: first.blocks, ..inputs.clone() });
    match (&first.end, &second.end) {
        (End::Poison(instruction), _) => Err(format!("before: poison reaches {instruction}")),
        (one, other) if one != other => Err(format!("before ends with {one:?}, after with {other:?}")),
        _ => first.trace.allows(&second.trace).map(|()| first),
    }
}
