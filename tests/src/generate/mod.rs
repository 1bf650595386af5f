//! Seeded kernels as non-SSA MIR at the scheduling cut, for property tests.
//!
//! A kernel makes some cheap values that live long, runs a random nest of branches and loops, and stores
//! whatever nothing has read. It reads no undefined value, its loops end, and what its memory operands
//! claim is true, so that it can be run as well as compiled.

mod allocation;
mod arithmetic;
mod builder;
mod control;
mod memory;
mod misplaced;
mod module;

use proptest::prelude::*;
use wavelift::components::target::Target;

use builder::Builder;
pub(crate) use builder::Random;

/// The GPUs that kernels are made for, with their features.
pub const TARGETS: [(&str, &str); 7] = [
    ("gfx908", ""),
    ("gfx90a", ""),
    ("gfx942", ""),
    ("gfx1030", "+wavefrontsize32"),
    ("gfx1100", "+wavefrontsize32"),
    ("gfx1100", "+wavefrontsize64"),
    ("gfx1201", "+wavefrontsize32"),
];

/// All that decides a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Recipe {
    /// Decides every choice that the other fields leave open.
    pub seed: u64,
    /// How many statements there are. A statement takes about three instructions.
    pub size: usize,
    /// The `"target-cpu"`.
    pub gpu: &'static str,
    /// The `"target-features"`.
    pub features: &'static str,
    /// How deep branches and loops may nest. With 0 the kernel is one block.
    pub depth: u32,
    /// How many cheap values are made at the start and read at the end.
    pub long_lived: usize,
    /// The `"amdgpu-num-vgpr"`.
    pub vgpr_limit: Option<u32>,
    /// The `"amdgpu-num-sgpr"`.
    pub sgpr_limit: Option<u32>,
    /// Whether to add `DBG_VALUE`s. They change nothing else in the function.
    pub has_debug_values: bool,
    /// Whether to add what constrains a register allocator: AGPRs, wide tuples, halves, calls, waterfall loops.
    pub has_constraints: bool,
    /// Whether values often wait across a branch or a loop for the arithmetic that combines them.
    pub has_misplaced_work: bool,
}

impl Recipe {
    /// A recipe whose target, depth and limits follow from the seed, without debug values.
    pub fn new(seed: u64, size: usize) -> Self {
        let mut random = Random(!seed);
        let (gpu, features) = random.pick(&TARGETS);
        Self {
            seed,
            size,
            gpu,
            features,
            depth: random.pick(&[0, 1, 2, 3, 3]),
            long_lived: random.below(size.min(48) + 1),
            vgpr_limit: random.pick(&[None, Some(16), Some(24), Some(32)]),
            sgpr_limit: random.pick(&[None, None, Some(40), Some(48)]),
            has_debug_values: false,
            has_constraints: false,
            has_misplaced_work: false,
        }
    }

    /// A kernel for a register allocator, with limits so low that it often spills.
    pub fn for_allocation(seed: u64, size: usize) -> Self {
        let (recipe, mut random) = (Self::new(seed, size), Random(seed.rotate_left(17)));
        let has_halves = recipe.gpu == "gfx1100" && random.one_in(2);
        Self {
            features: if has_halves { "+wavefrontsize32,+real-true16" } else { recipe.features },
            vgpr_limit: random.pick(&[None, Some(12), Some(16), Some(24), Some(24), Some(32), Some(48)]),
            has_constraints: true,
            ..recipe
        }
    }

    /// A recipe with control flow, and with work on the wrong side of it.
    pub fn misplaced(seed: u64, size: usize) -> Self {
        let recipe = Self::new(seed, size);
        Self {
            depth: recipe.depth.max(1),
            long_lived: recipe.long_lived / 2,
            has_misplaced_work: true,
            ..recipe
        }
    }

    /// The same kernel with debug values.
    pub fn with_debug_values(self) -> Self {
        Self { has_debug_values: true, ..self }
    }

    /// The target.
    pub fn target(&self) -> Target {
        Target::new(self.gpu, self.features).expect("a recipe names a known GPU")
    }

    /// A MIR file with the one kernel `@kernel`, which names its own GPU.
    pub fn text(&self) -> String {
        let mut builder = Builder::new(self);
        builder.begin();
        (0..self.long_lived).for_each(|_| builder.cheap_value());
        let long_lived = builder.everything();
        builder.statements(self.size, self.depth);
        builder.store_all(long_lived);
        builder.store_unread(0);
        builder.emit("S_ENDPGM 0".into());
        module::file(self, &builder)
    }
}

/// Recipes of up to `max_size` statements. They shrink towards fewer.
pub fn recipes(max_size: usize) -> impl Strategy<Value = Recipe> {
    let recipe =
        |(seed, size)| if seed % 3 == 0 { Recipe::misplaced(seed, size) } else { Recipe::new(seed, size) };
    (any::<u64>().no_shrink(), 0..=max_size).prop_map(recipe)
}
