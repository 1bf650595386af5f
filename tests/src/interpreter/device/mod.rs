//! Launches finished kernels: the last MIR before emission, under the descriptor in the assembly.
//!
//! Nothing here is hashed or poison. Registers and memory that nothing has set hold seeded garbage, as on
//! a GPU, and an instruction without true semantics ends the launch with [`Stop::Unsupported`]. Of the
//! engine only the opcode tables are used, so a fault in its MIR reader cannot hide one in its output.

mod access;
mod arithmetic;
mod code;
mod descriptor;
mod expression;
mod group;
mod inline_asm;
mod lanes;
mod listing;
mod memory;
mod start;
mod wave;

use std::collections::BTreeSet;

use code::Code;
pub use descriptor::{Kernel, Parameter};
use group::Group;
use memory::Global;

/// Makes llc print each function to standard error as it is about to be emitted.
pub const PRINT_FINAL_MIR: &str = "-print-after=stack-frame-layout";

/// What one run of llc made of a module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Build {
    /// Its standard error under [`PRINT_FINAL_MIR`].
    pub listing: String,
    /// Its output.
    pub assembly: String,
}

/// A value for a kernel's parameter.
#[derive(Clone, Debug)]
pub enum Argument {
    /// A pointer to global memory with these bytes.
    Buffer(Vec<u8>),
    /// The parameter's own bytes.
    Value(Vec<u8>),
    /// A pointer to this many bytes of LDS.
    Local(u32),
}

/// A dispatch of one kernel.
#[derive(Clone, Debug)]
pub struct Launch {
    /// The kernel's name.
    pub kernel: String,
    /// Work-groups in each dimension.
    pub groups: [u32; 3],
    /// Work-items of a group in each dimension.
    pub group_size: [u32; 3],
    /// One for each parameter that is not hidden.
    pub arguments: Vec<Argument>,
    /// Bytes of LDS behind the kernel's own.
    pub dynamic_lds: u32,
    /// Decides the garbage, and the order in which waves run.
    pub seed: u64,
}

/// A launch that ran to its end.
#[derive(Clone, Debug)]
pub struct Finished {
    /// The bytes of each [`Argument::Buffer`].
    pub buffers: Vec<Vec<u8>>,
    /// The opcodes that ran.
    pub opcodes: BTreeSet<String>,
    /// How many instructions the kernel and the other functions that are not kernels have.
    pub instructions: usize,
    /// How many of them ran.
    pub reached: usize,
}

/// Why a launch did not finish.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    /// The interpreter does not know what the GPU would do.
    #[error("not supported: {0}")]
    Unsupported(String),
    /// The code did what no right kernel does.
    #[error("{0}")]
    Fault(String),
}

impl Stop {
    fn at(self, place: &str) -> Self {
        match self {
            Self::Unsupported(what) => Self::Unsupported(format!("{what}, in {place}")),
            Self::Fault(what) => Self::Fault(format!("{what}, in {place}")),
        }
    }
}

impl Build {
    /// The kernels that the assembly describes.
    pub fn kernels(&self) -> Result<Vec<Kernel>, Stop> {
        descriptor::read(&self.assembly)
    }

    /// Runs every work-group of a launch, one after another.
    pub fn run(&self, launch: &Launch) -> Result<Finished, Stop> {
        let (mut wanted, others): (Vec<_>, Vec<_>) =
            self.kernels()?.into_iter().partition(|kernel| kernel.name == launch.kernel);
        let kernel = wanted.pop().ok_or_else(|| Stop::Fault(format!("no kernel `{}`", launch.kernel)))?;
        let mut functions = listing::read(&self.listing);
        functions.retain(|function| others.iter().all(|other| other.name != function.name));
        let code = Code::new(&functions, &kernel)?;

        let mut global = Global::default();
        global.place(code::OFFSET_TABLE, code.offset_table(), false);
        let dispatch = start::Dispatch::new(&kernel, launch, &mut global)?;
        let mut reached = vec![false; code.steps.len()];
        for id in start::coordinates(launch.groups) {
            Group::new(&code, &dispatch, id).run(&mut global, &mut reached)?;
        }
        let ran = || code.steps.iter().zip(&reached).filter(|(_, reached)| **reached);
        let opcodes: BTreeSet<_> = ran().map(|(step, _)| step.instruction.name).collect();
        Ok(Finished {
            buffers: dispatch.buffers.iter().map(|&address| global.take(address)).collect(),
            opcodes: opcodes.into_iter().map(str::to_owned).collect(),
            instructions: code.steps.len(),
            reached: ran().count(),
        })
    }
}
