//! The code that each route finally emits computes what the source says.

mod device;
mod undone;

use rayon::prelude::*;
use wavelift::components::target::Release;
use wavelift::llc::LLVM_VERSION;
use wavelift_tests::final_code::{Gpu, Outcome, Problem, Route, Setting, Summary, Tools};
use wavelift_tests::opencl::Program;
use wavelift_tests::{command, llvm};

fn llvm_alone() -> Tools {
    Tools { llvm: LLVM_VERSION, wavelift: None, options: Vec::new(), verify: false, plugin: None }
}

fn all_routes() -> Tools {
    let wavelift = command::wavelift(env!("CARGO_CRATE_NAME")).to_owned();
    Tools { wavelift: Some(wavelift), plugin: Some(llvm::plugin().into()), ..llvm_alone() }
}

#[test]
#[ignore = "needs LLVM 22"]
fn generated_kernels_are_right_on_every_route() {
    let (tools, gpus) = (all_routes(), Gpu::all(LLVM_VERSION));
    let test = |seed: usize| tools.test_seed(seed as u64, &gpus[seed % gpus.len()]);
    let outcomes: Vec<Outcome> = (0..gpus.len()).into_par_iter().map(test).collect();
    let mut summary = Summary::default();
    for (seed, outcome) in outcomes.iter().enumerate() {
        assert_eq!(outcome.problems().collect::<Vec<_>>(), [""; 0], "seed {seed}");
        summary.add(outcome);
    }
    for route in [Route::Llc, Route::Engine, Route::Compile, Route::Plugin] {
        assert_eq!(summary.untested(route), [""; 0], "{route}\n{summary}");
    }
}

#[test]
#[ignore = "needs LLVM 19"]
fn generated_kernels_are_right_from_older_releases() {
    for llvm in llvm::releases().into_iter().map(Release::number).filter(|&number| number != LLVM_VERSION) {
        let (tools, gpus) = (Tools { llvm, verify: true, plugin: None, ..all_routes() }, Gpu::all(llvm));
        gpus.par_iter().enumerate().filter(|(index, _)| index % 3 == 0).for_each(|(seed, gpu)| {
            let problems: Vec<_> = tools.test_seed(seed as u64, gpu).problems().collect();
            assert_eq!(problems, [""; 0], "seed {seed} on {gpu} in LLVM {llvm}");
        });
    }
}

/// The evaluator panics on a race, on a read of what was never written, and on an access out of bounds.
#[test]
fn generated_programs_are_well_defined_and_depend_on_their_seed() {
    let results: ahash::AHashSet<_> = (0..100).map(|seed| Program::new(seed).expected()).collect();
    assert_eq!(results.len(), 100);
    assert_eq!(Program::new(7).to_string(), Program::new(7).to_string());
}

fn given(tools: &Tools, body: &str) -> Outcome {
    let source = format!(
        "kernel void k(global int *data, local int *shared, int n) {{
            int item = __builtin_amdgcn_workitem_id_x(), group = __builtin_amdgcn_workgroup_id_x();
            {body}
        }}"
    );
    let gpu = "gfx1100".parse().unwrap();
    let setting = Setting { groups: 2, items: 128, buffer: 4096, local: 1024, scalar: 8, floats: false };
    tools.test_module(tools.clang(&source, &gpu, &["-cl-no-stdinc"]), &gpu, &setting)
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_given_kernel_is_held_to_plain_llc_unless_it_races() {
    let exchange = |barrier| {
        format!(
            "shared[item] = data[512 + item] * n; {barrier} data[128 * group + item] = shared[127 - item];"
        )
    };
    let barrier = r#"__builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup"); __builtin_amdgcn_s_barrier();"#;
    let outcome = given(&all_routes(), &exchange(barrier));
    assert_eq!((outcome.verdicts.len(), outcome.problems().next()), (4, None));
    let racing = given(&llvm_alone(), &exchange(""));
    assert_eq!(racing.verdicts[0].result.as_ref().err(), Some(&Problem::NoReference));
}

#[test]
#[ignore = "needs LLVM 22"]
fn an_opcode_without_semantics_is_reported() {
    let outcome = given(&llvm_alone(), "data[128 * group + item] = __builtin_amdgcn_lerp(item, n, group);");
    let problem = outcome.problems().next().unwrap();
    assert!(problem.starts_with("llc: not supported: V_LERP_U8_e64"), "{problem}");
}

/// llc must find VGPRs for the scalars, and registers for offsets that no instruction can encode.
#[test]
#[ignore = "needs LLVM 19 and 22"]
fn spills_of_both_kinds_are_right_far_into_scratch() {
    let setting = Setting { groups: 1, items: 64, buffer: 4096, local: 0, scalar: 0, floats: false };
    for llvm in llvm::releases().into_iter().map(Release::number) {
        let plugin = all_routes().plugin.filter(|_| llvm == LLVM_VERSION);
        let tools = Tools { llvm, verify: true, plugin, ..all_routes() };
        ["gfx908", "gfx90a", "gfx1030", "gfx1100"].par_iter().for_each(|name| {
            let gpu = name.parse().unwrap();
            let ir = tools.clang(include_str!("../../kernels/far.cl"), &gpu, &["-cl-no-stdinc"]);
            let problems: Vec<_> = tools.test_module(ir, &gpu, &setting).problems().collect();
            assert_eq!(problems, [""; 0], "{name} in LLVM {llvm}");
        });
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn shuffled_tuples_keep_their_lanes() {
    let setting = Setting { groups: 4, items: 64, buffer: 16384, local: 0, scalar: 8, floats: false };
    let (tools, gpu) = (all_routes(), "gfx942".parse().unwrap());
    let outcome =
        tools.test_module(tools.clang(include_str!("../../kernels/swizzles.cl"), &gpu, &[]), &gpu, &setting);
    assert_eq!((outcome.verdicts.len(), outcome.problems().next()), (4, None));
}
