//! The bridge must lose nothing and invent nothing: a pass gives inside llc what it gives on llc's MIR.

use wavelift::Pipeline;
use wavelift::mir::ReadOptions;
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
}

const SGPR_COPIES: Cut = Cut {
    pipeline: Pipeline::fix_sgpr_copies,
    start: "si-fix-sgpr-copies",
    stop: "si-i1-copies",
    without: &["-start-after=si-fix-sgpr-copies"],
};
const LIVE_RANGES: Cut = Cut {
    pipeline: Pipeline::vgpr_live_ranges,
    start: "livevars",
    stop: "phi-node-elimination",
    without: &["-start-before=livevars", "-amdgpu-opt-vgpr-liverange=false"],
};
const SCHEDULE: Cut = Cut {
    pipeline: || Pipeline::schedule(Default::default()),
    start: "machine-scheduler",
    stop: "amdgpu-pre-ra-optimizations",
    without: &["-start-before=machine-scheduler", "-enable-misched=false"],
};

/// The bodies of the functions, without what depends on the numbering of virtual registers and blocks.
fn bodies(mir: &str) -> String {
    let mut out = String::new();
    for document in mir.split("\nbody:").skip(1) {
        let mut names = ahash::AHashMap::new();
        let body = document.split("\n...").next().unwrap().replace("  bb.", "  %bb.");
        for piece in body.split('%').skip(1) {
            let prefix = if piece.starts_with("bb.") { 3 } else { 0 };
            let (name, rest) =
                piece.split_at(prefix + piece[prefix..].bytes().take_while(u8::is_ascii_digit).count());
            let next = names.len();
            out += &format!("%{}{rest}", names.entry(name).or_insert(next));
        }
    }
    // Metadata that is in no module is printed as its address.
    let mut pieces = out.split("<0x");
    let first = pieces.next().unwrap_or_default();
    [first].into_iter().chain(pieces.map(|piece| piece.trim_start_matches(char::is_alphanumeric))).collect()
}

impl Cut {
    /// Returns whether the pass has changed anything.
    fn check(&self, plugin: &str, options: ReadOptions, input: &str) -> Result<bool, String> {
        let gpu = options.gpu.clone().unwrap();
        let (start, stop) = (format!("-start-before={}", self.start), format!("-stop-before={}", self.stop));
        let input = llvm::loadable(input);
        let inside = llc_with(plugin, &gpu, &["-x=mir", &start, &stop], &input)?;
        if !inside.diagnostics.is_empty() {
            return Err(inside.diagnostics);
        }
        let outside = mir::try_optimise((self.pipeline)(), options, &input)?;
        let expected = llvm::llc(&gpu, &[&["-x=mir", &stop], self.without].concat(), &outside)?;
        mir::compare(&bodies(&expected), &bodies(&inside.output))?;
        Ok(outside != input)
    }

    fn check_ir(&self, plugin: &str, gpu: &str, ir: &str) -> Result<bool, String> {
        let input = llvm::llc(gpu, &[&format!("-stop-before={}", self.start)], ir)?;
        self.check(plugin, mir::options(gpu), &input)
    }
}

#[test]
fn on_waterfall_loops_and_debug_locations() {
    let Some(plugin) = llvm::plugin() else { return };
    for gpu in ["gfx942", "gfx1100"] {
        for cut in [SGPR_COPIES, LIVE_RANGES, SCHEDULE] {
            let changes =
                cut.check_ir(&plugin, gpu, WATERFALL).unwrap_or_else(|error| panic!("{gpu}: {error}"));
            assert!(changes, "{} on {gpu}", cut.start);
        }
    }
    assert_eq!(SCHEDULE.check_ir(&plugin, "gfx942", BLUR), Ok(true));
}

#[test]
fn on_generated_kernels_with_rematerialisation_and_debug_values() {
    let Some(plugin) = llvm::plugin() else { return };
    for seed in 0..24 {
        let recipe = Recipe::new(seed, 60).with_debug_values();
        let result = SCHEDULE.check(&plugin, mir::options(recipe.gpu), &recipe.text());
        result.unwrap_or_else(|error| panic!("{recipe:?}: {error}"));
    }
}

#[test]
fn on_the_corpus_in_ssa_form() {
    let Some(plugin) = llvm::plugin() else { return };
    corpus::check_each("ssa", |file| LIVE_RANGES.check(&plugin, file.options(), &file.text));
}
