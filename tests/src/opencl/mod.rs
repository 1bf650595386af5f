//! Seeded OpenCL kernels that are free of races and of undefined behaviour, with their results.
//!
//! A [`Program`] is a syntax tree. It can be printed as source, and evaluated on the host by code that shares
//! nothing with the interpreter or with LLVM. The source is the same for every GPU and wave size.

mod evaluate;
mod expressions;
mod generate;
mod memory;
mod operations;
mod print;
mod syntax;

pub use syntax::Program;

use crate::generate::Random;
use crate::interpreter::device::{Argument, Launch};

/// The kernel's name.
pub const KERNEL: &str = "kernel_main";

impl Program {
    /// The launch that the program is written for. Its buffers are the output and the input.
    pub fn launch(&self) -> Launch {
        let buffers = self.initial_buffers().map(|words| Argument::Buffer(bytes(&words)));
        let values = self.arguments.iter().map(|&value| Argument::Value(bytes(&[value])));
        Launch {
            kernel: KERNEL.to_owned(),
            groups: self.groups,
            group_size: self.group_size,
            arguments: buffers.into_iter().chain(values).collect(),
            dynamic_lds: 0,
            seed: self.seed,
        }
    }

    /// What the launch must leave in its buffers.
    ///
    /// # Panics
    ///
    /// If two work-items race, or one reads what nothing has written. That is a fault of the generator.
    pub fn expected(&self) -> Vec<Vec<u8>> {
        evaluate::run(self).iter().map(|words| bytes(words)).collect()
    }

    fn initial_buffers(&self) -> [Vec<u32>; 2] {
        let mut random = Random(!self.seed);
        [self.output_words(), memory::INPUT_WORDS]
            .map(|count| (0..count).map(|_| random.below(1 << 32) as u32).collect())
    }
}

fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}
