//! Kernels of any size, in the shapes that make a compiler's passes quadratic.
//!
//! Each shape comes in the form that a [`Pass`] takes, with work for that pass that grows with its size.

mod kernel;
mod shapes;

use crate::Pass;
use kernel::Kernel;

/// The GPU that generated kernels are for.
pub const GPU: &str = "gfx942";

/// What a kernel has very much of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// One block of loads and stores.
    Memory,
    /// Blocks, in divergent branches and loops.
    Blocks,
    /// Uses of one register.
    Uses,
    /// Chains of cheap instructions, whose results wait across loops that are short of registers.
    Chains,
    /// Loads in one block, which wait across a branch for one tree of arithmetic.
    Sunk,
    /// Loads between hundreds of small blocks, which wait for the arithmetic after those.
    Scattered,
}

impl Shape {
    /// Every shape.
    pub const ALL: [Self; 6] =
        [Self::Memory, Self::Blocks, Self::Uses, Self::Chains, Self::Sunk, Self::Scattered];

    /// Its name in tables and file names.
    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Blocks => "blocks",
            Self::Uses => "uses",
            Self::Chains => "chains",
            Self::Sunk => "sunk",
            Self::Scattered => "scattered",
        }
    }

    /// A module of one kernel with about this many instructions.
    pub fn module(self, pass: Pass, instructions: usize) -> String {
        module(&[self.body(Kernel::begin(pass, instructions))], "")
    }

    /// As [`Self::module`] for the allocator, under a limit of 16 VGPRs that makes it spill from start to end.
    pub fn spilling_module(self, instructions: usize) -> String {
        let mut kernel = Kernel::begin(Pass::Allocate, instructions);
        kernel.is_crowded = true;
        // With one file for VGPRs and AGPRs, LLVM doubles the number.
        module(&[self.body(kernel)], r#" "amdgpu-num-vgpr"="8""#)
    }

    fn body(self, mut kernel: Kernel) -> String {
        match self {
            Self::Memory => shapes::memory(&mut kernel),
            Self::Blocks => shapes::blocks(&mut kernel),
            Self::Uses => shapes::uses(&mut kernel),
            Self::Chains => shapes::chains(&mut kernel),
            Self::Sunk => shapes::sunk(&mut kernel),
            Self::Scattered => shapes::scattered(&mut kernel),
        }
        kernel.end()
    }
}

/// A module of `count` kernels that take the shapes in turn, each with about this many instructions.
pub fn many_functions(pass: Pass, count: usize, instructions: usize) -> String {
    let shapes = Shape::ALL.iter().cycle().take(count);
    module(&shapes.map(|shape| shape.body(Kernel::begin(pass, instructions))).collect::<Vec<_>>(), "")
}

fn module(bodies: &[String], attributes: &str) -> String {
    let mut text = "--- |\n".to_owned();
    for index in 0..bodies.len() {
        text += &format!(
            "  define amdgpu_kernel void @kernel{index}(ptr addrspace(1) noalias %in, ptr addrspace(1) %out, \
             ptr addrspace(1) %other) #0 {{\n    ret void\n  }}\n\n"
        );
    }
    text += &format!(
        r#"  attributes #0 = {{ "target-cpu"="{GPU}" "amdgpu-flat-work-group-size"="1,256" "amdgpu-agpr-alloc"="0"{attributes} }}
...
"#
    );
    for (index, body) in bodies.iter().enumerate() {
        text += &format!(
            "---
name: kernel{index}
tracksRegLiveness: true
machineFunctionInfo:
  isEntryFunction: true
  stackPtrOffsetReg: '$sgpr32'
  argumentInfo:
    kernargSegmentPtr: {{ reg: '$sgpr0_sgpr1' }}
    workItemIDX: {{ reg: '$vgpr0' }}
body: |
{body}...
"
        );
    }
    text
}
