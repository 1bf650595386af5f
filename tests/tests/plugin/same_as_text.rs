//! The bridge must lose nothing and invent nothing: a pass gives inside llc what it gives on llc's MIR.

use wavelift::mir::{Module, ReadOptions};
use wavelift::{Pipeline, compare_modules};
use wavelift_tests::generate::Recipe;
use wavelift_tests::{corpus, llvm, mir};

use crate::{BLUR, WATERFALL, llc_with};

/// A pass, and the stretch of llc's pipeline around it.
struct Cut {
    pipeline: fn() -> Pipeline,
    start: &'static str,
    stop: &'static str,
    /// The options that run the stretch without the pass.
    without: &'static [&'static str],
    /// The plugin's name for it.
    name: &'static str,
}

const SGPR_COPIES: Cut = Cut {
    pipeline: Pipeline::fix_sgpr_copies,
    start: "si-fix-sgpr-copies",
    stop: "si-i1-copies",
    without: &["-start-after=si-fix-sgpr-copies"],
    name: "fix-sgpr-copies",
};
const LIVE_RANGES: Cut = Cut {
    pipeline: Pipeline::vgpr_live_ranges,
    start: "livevars",
    stop: "phi-node-elimination",
    without: &["-start-before=livevars", "-amdgpu-opt-vgpr-liverange=false"],
    name: "vgpr-liverange",
};
const SCHEDULE: Cut = Cut {
    pipeline: || Pipeline::schedule(Default::default()),
    start: "machine-scheduler",
    stop: "amdgpu-pre-ra-optimizations",
    without: &["-start-before=machine-scheduler", "-enable-misched=false"],
    name: "schedule",
};
const ALLOCATE: Cut =
    Cut { pipeline: || Pipeline::allocate(Default::default()), name: "allocate", ..SCHEDULE };

/// The bodies of the functions, without what depends on the numbering of virtual registers and blocks.
///
/// After scheduling, LLVM gives each connected part of a register its own name. So there all registers
/// are written alike, and the checker compares the flow of values.
fn bodies(mir: &str, hides_registers: bool) -> String {
    let mut out = String::new();
    for document in mir.split("\nbody:").skip(1) {
        let mut names = ahash::AHashMap::new();
        let body = document.split("\n...").next().unwrap().replace("  bb.", "  %bb.");
        for piece in body.split('%').skip(1) {
            let prefix = if piece.starts_with("bb.") { 3 } else { 0 };
            let (name, rest) =
                piece.split_at(prefix + piece[prefix..].bytes().take_while(u8::is_ascii_digit).count());
            let name = if hides_registers && prefix == 0 { "" } else { name };
            let next = names.len();
            out += &format!("%{}{rest}", names.entry(name).or_insert(next));
        }
    }
    out
}

impl Cut {
    /// Returns whether the pass has changed anything.
    fn check(&self, plugin: &str, options: ReadOptions, input: &str) -> Result<bool, String> {
        let gpu = options.gpu.clone().unwrap();
        let (start, stop) = (format!("-start-before={}", self.start), format!("-stop-before={}", self.stop));
        // Both sides get the repairs of the hand-off, which decide the order of the functions.
        let input = mir::try_optimise(Pipeline::none(), options.clone(), input)?;
        let inside = llc_with(
            plugin,
            &gpu,
            &["-x=mir", &start, &stop, &format!("-wavelift-passes={}", self.name)],
            &input,
        )?;
        if !inside.diagnostics.is_empty() {
            return Err(inside.diagnostics);
        }
        let outside = mir::try_optimise((self.pipeline)(), options.clone(), &input)?;
        let expected = llvm::llc(&gpu, &[&["-x=mir", &stop], self.without].concat(), &outside)?;
        let splits_registers = self.start == SCHEDULE.start;
        mir::compare(&bodies(&expected, splits_registers), &bodies(&inside.output, splits_registers))?;
        if self.name == SCHEDULE.name {
            let [before, after] = [expected, inside.output].map(|text| Module::parse(text).unwrap());
            assert_eq!(compare_modules(&before, &after, &options), Ok(Vec::new()));
        }
        Ok(outside != input)
    }

    fn check_ir(&self, plugin: &str, gpu: &str, ir: &str) -> Result<bool, String> {
        let input = llvm::llc(gpu, &[&format!("-stop-before={}", self.start)], ir)?;
        self.check(plugin, mir::options(gpu), &input)
    }
}

#[test]
#[ignore = "needs LLVM 22 and the plugin"]
fn on_waterfall_loops_and_debug_locations() {
    let plugin = llvm::plugin();
    for gpu in ["gfx942", "gfx1100"] {
        for cut in [SGPR_COPIES, LIVE_RANGES, SCHEDULE, ALLOCATE] {
            let changes =
                cut.check_ir(&plugin, gpu, WATERFALL).unwrap_or_else(|error| panic!("{gpu}: {error}"));
            assert!(changes, "{} on {gpu}", cut.start);
        }
    }
    assert_eq!(SCHEDULE.check_ir(&plugin, "gfx942", BLUR), Ok(true));
}

#[test]
#[ignore = "needs LLVM 22 and the plugin"]
fn on_generated_kernels_with_rematerialisation_and_debug_values() {
    let plugin = llvm::plugin();
    for seed in 0..24 {
        let recipe = Recipe::new(seed, 60).with_debug_values();
        // llc fills in the weights of edges, and prints metadata loadably only if the module refers to it.
        let typed = recipe
            .text()
            .replace("!llvm.dbg.cu", "!kept = !{!3, !4, !5, !11, !12, !13, !24}\n  !llvm.dbg.cu");
        let printed = llvm::run_pass(recipe.gpu, "", "none", &typed).unwrap();
        let result = SCHEDULE.check(&plugin, mir::options(recipe.gpu), &printed);
        result.unwrap_or_else(|error| panic!("{recipe:?}: {error}"));
    }
}

#[test]
#[ignore = "needs LLVM 22 and the plugin"]
fn on_spills_calls_and_accumulators() {
    for gpu in ["gfx908", "gfx942", "gfx1100"] {
        let ir = llvm::crowded_kernels(Default::default(), gpu);
        ALLOCATE.check_ir(&llvm::plugin(), gpu, &ir).unwrap_or_else(|error| panic!("{gpu}: {error}"));
    }
}

#[test]
#[ignore = "needs LLVM 22 and the plugin"]
fn on_the_corpus_in_ssa_form() {
    let plugin = llvm::plugin();
    corpus::check_each("ssa", |file| LIVE_RANGES.check(&plugin, file.options(), &file.text));
}
