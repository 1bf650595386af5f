//! The generated kernels themselves.

use wavelift_tests::generate::Recipe;
use wavelift_tests::interpreter::{self, End, Inputs};
use wavelift_tests::{llvm, mir};

/// `count` kernels, or those of the seeds in `WAVELIFT_SEEDS=FIRST..END`.
pub fn sample(count: u64) -> impl Iterator<Item = Recipe> {
    let chosen = std::env::var("WAVELIFT_SEEDS").ok().map(|range| {
        let seeds =
            range.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
        seeds.expect("WAVELIFT_SEEDS is a range, such as 0..2000")
    });
    chosen.unwrap_or(0..count).map(|seed| {
        let recipe = Recipe::for_allocation(seed, [4, 10, 20, 30, 45, 70][seed as usize % 6]);
        if seed % 5 == 0 { recipe.with_debug_values() } else { recipe }
    })
}

/// What llc's verifier, or a later pass, has against a file from the scheduling cut.
pub fn complaint_of_llc(recipe: &Recipe, text: &str) -> Option<String> {
    let arguments =
        ["-x=mir", "-start-before=machine-scheduler", "-enable-misched=false", "-verify-machineinstrs"];
    let complaint = llvm::llc(recipe.gpu, &arguments, text).err()?;
    let lines: Vec<_> = complaint[complaint.find("*** Bad").unwrap_or(0)..].lines().take(6).collect();
    Some(format!("{recipe:?}: {}", lines.join("\n")))
}

#[test]
fn they_end_and_read_nothing_undefined() {
    for recipe in sample(100) {
        let run = interpreter::run(&mir::load(recipe.gpu, &recipe.text()), &Inputs::seeded(recipe.seed));
        assert_eq!(run.end, End::Returned, "{recipe:?}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn llc_verifies_and_finishes_them() {
    let roomy = sample(42).map(|recipe| Recipe { vgpr_limit: None, ..recipe });
    let complaints: Vec<_> = roomy.filter_map(|recipe| complaint_of_llc(&recipe, &recipe.text())).collect();
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}
