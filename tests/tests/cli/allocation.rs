//! The allocator under `opt` and `compile`, and the way back to llc's.

use std::time::Duration;

use bevy_ecs::system::ResMut;
use wavelift::Pipeline;
use wavelift::components::{Diagnostics, Severity};
use wavelift::llc::{Compiler, Emit, Interface, Source, Toolchain};
use wavelift::stats::{Record, SWITCHED_OFF, read_records};
use wavelift_tests::llvm;

use crate::sandbox::{BLUR, Sandbox};

fn records(sandbox: &Sandbox) -> Vec<Record> {
    read_records(&sandbox.read("run.jsonl")).unwrap()
}

/// Who scheduled a function, and who allocated it.
fn makers(record: &Record) -> (&str, &str) {
    (record.built_by.as_deref().unwrap_or_default(), record.allocated_by.as_deref().unwrap_or_default())
}

#[test]
fn opt_allocates_only_when_asked() {
    let sandbox = Sandbox::new();
    let scheduled = sandbox.run(&format!("opt {BLUR} -o - --stats run.jsonl")).succeeds().stdout;
    assert!(scheduled.contains(":vreg_64_align2 = ") && !sandbox.read("run.jsonl").contains("allocated_by"));

    let ran = sandbox.run(&format!("opt --pass allocate {BLUR} -o - --stats run.jsonl")).succeeds();
    assert!(!ran.stdout.contains(":vreg_64_align2 = "));
    let record = records(&sandbox).remove(0);
    assert_eq!((makers(&record), &record.why_llc), (("", "wavelift"), &None));
    ran.says(&format!("; allocated {} VGPRs, with 0 spilled", record.assigned.unwrap().vgpr));
    sandbox.run("opt --pass allocate mir -o out").succeeds().says("5 allocated by wavelift");
}

#[test]
fn no_check_drops_both_checkers_and_changes_no_output() {
    let sandbox = Sandbox::new();
    let [checked, unchecked] = ["", " --no-check"].map(|option| {
        sandbox.run(&format!("opt --pass allocate {BLUR} -o - --time-passes{option}")).succeeds()
    });
    assert!(checked.stdout == unchecked.stdout);
    for step in
        ["remember", "check", "remember-schedule", "check-allocation"].map(|step| format!("%  {step}\n"))
    {
        assert!(checked.stderr.contains(&step) && !unchecked.stderr.contains(&step), "{step}");
    }
}

const WHOLE_WAVE: &str = "define amdgpu_kernel void @whole(ptr addrspace(1) %p) {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %filled = call i32 @llvm.amdgcn.set.inactive.i32(i32 %id, i32 0)
  %next = call i32 @llvm.amdgcn.update.dpp.i32(i32 0, i32 %filled, i32 273, i32 15, i32 15, i1 false)
  %result = call i32 @llvm.amdgcn.strict.wwm.i32(i32 %next)
  store i32 %result, ptr addrspace(1) %p
  ret void
}";

#[test]
#[ignore = "needs LLVM 22"]
fn what_is_not_allocated_says_why() {
    let sandbox = Sandbox::new();
    sandbox.write("in/whole.ll", WHOLE_WAVE);
    sandbox.write("in/blur.ll", sandbox.read("ir/blur.gfx942.ll"));
    let ran = sandbox.run("compile in -o out --mcpu gfx942 --stats run.jsonl").succeeds();
    ran.says("(llc's allocator: it has whole-wave")
        .says("1 allocated by wavelift, 1 left to llc's allocator");
    let [blur, whole] = &records(&sandbox)[..] else { panic!("each kernel has a record") };
    assert_eq!([blur, whole].map(makers), [("default", "wavelift"), ("default", "llc")]);
    assert!(whole.why_llc.as_ref().unwrap().contains("whole-wave") && whole.assigned.is_none());
}

/// What llc makes of our schedule of the example.
fn with_llcs_allocator(sandbox: &Sandbox) -> String {
    llvm::finish("gfx942", &sandbox.run(&format!("opt {BLUR} -o -")).succeeds().stdout).unwrap()
}

#[test]
#[ignore = "needs LLVM 22"]
fn no_allocate_leaves_the_registers_to_llc_and_counts_for_resume() {
    let sandbox = Sandbox::new();
    let compile = format!("compile {BLUR} -o out/ --resume --stats run.jsonl");
    sandbox.run(&compile).succeeds();
    assert_eq!(makers(&records(&sandbox)[0]), ("default", "wavelift"));
    sandbox.run(&compile).succeeds().says("1 finished earlier");
    sandbox.run(&format!("{compile} --no-allocate")).succeeds();
    assert_eq!(records(&sandbox)[0].why_llc.as_deref(), Some(SWITCHED_OFF));
    assert_eq!(makers(&records(&sandbox)[0]), ("default", "llc"));
    assert!(sandbox.read("out/blur.gfx942.s") == with_llcs_allocator(&sandbox));
}

/// Makes `./llc`, whose output for allocated MIR goes through the shell command `filter`.
fn spoil_allocations(sandbox: &Sandbox, filter: &str) {
    let run = "llc-22 \"$@\" <input.$$";
    let resumed = format!(
        "cat >input.$$; if grep -q 'renamable .vgpr' input.$$; then {run} | {filter}; else {run}; fi"
    );
    sandbox.script(
        "llc",
        &format!("case \"$*\" in *-enable-misched=false*) {resumed};; *) exec llc-22 \"$@\";; esac"),
    );
}

const MORE_SPILLS: &str = "sed 's/.vgpr_spill_count: 0/.vgpr_spill_count: 3/'";
const FAILURE: &str = "{ echo 'error: planted' >&2; exit 1; }";

#[test]
#[ignore = "needs LLVM 22"]
fn the_schedule_outlives_an_allocation_that_is_worse_or_that_llc_cannot_finish() {
    let sandbox = Sandbox::new();
    for (filter, option, level, cause) in [
        (MORE_SPILLS, "", "note", "spills 3 VGPRs, not 0"),
        (FAILURE, "", "warning", "planted"),
        (FAILURE, " --no-guard", "warning", "planted"),
        (FAILURE, " --search", "warning", "planted"),
    ] {
        spoil_allocations(&sandbox, filter);
        let ran =
            sandbox.run(&format!("compile {BLUR} -o - --llc ./llc --stats run.jsonl{option}")).succeeds();
        let ran = ran.says(&format!("{level}: {BLUR}: `blur` went to llc's allocator")).says(cause);
        assert!(ran.stdout == with_llcs_allocator(&sandbox));
        let record = records(&sandbox).remove(0);
        assert_eq!((makers(&record), record.assigned), (("default", "llc"), None));
        assert!(record.why_llc.unwrap().contains(cause));
    }

    spoil_allocations(&sandbox, MORE_SPILLS);
    sandbox.run(&format!("compile {BLUR} -o - --llc ./llc --stats run.jsonl --search")).succeeds();
    assert_eq!(makers(&records(&sandbox)[0]), ("no-allocate", "llc"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_schedule_outlives_a_rejected_allocation_and_a_panic() {
    fn reject(mut diagnostics: ResMut<Diagnostics>) {
        diagnostics.report(Severity::Rejected, Default::default(), "planted");
    }
    fn explode() {
        panic!("planted");
    }
    let (sandbox, allocate) = (Sandbox::new(), Pipeline::allocate(Default::default()));
    for faulty in [allocate.clone().then("reject", reject), allocate.then("explode", explode)] {
        let compiler = Compiler {
            tools: Toolchain::find(None, Duration::from_secs(600)).unwrap(),
            emit: Emit::Asm,
            read: Default::default(),
            pipelines: vec![("faulty".to_owned(), faulty)],
            fallback: Some(Pipeline::schedule(Default::default())),
            tries_plain_llc: false,
            reads_allocations: false,
        };
        let compiled = compiler.compile(&Source::Mir(sandbox.read(BLUR).into())).unwrap();
        assert!(compiled.code == with_llcs_allocator(&sandbox).as_bytes());
        let record = compiled.records("blur").remove(0);
        assert_eq!((makers(&record), record.rejected), (("faulty", "llc"), true));
        assert!(compiled.messages[0].is_error() && compiled.messages[0].text.contains("planted"));
    }
}

#[test]
#[ignore = "needs LLVM 19"]
fn each_release_finishes_spills_calls_and_accumulators() {
    let sandbox = Sandbox::new();
    for release in llvm::releases() {
        for gpu in ["gfx908", "gfx942", "gfx1100"] {
            let ir = llvm::crowded_kernels(release, gpu);
            sandbox.write("k.ll", &ir);
            let options = format!("--no-guard --stats run.jsonl --llc llc-{}", release.number());
            let ran =
                sandbox.run(&format!("compile k.ll -o - {options} -- -verify-machineinstrs")).succeeds();
            let records: Vec<_> = records(&sandbox).into_iter().filter(|record| record.gpu == gpu).collect();
            assert!(records.iter().all(Record::is_allocated_by_engine), "{release}, {gpu}: {}", ran.stderr);
            let spilling = records.iter().find(|record| record.function == "spills").unwrap();
            let spills = spilling.assigned.unwrap().vgpr_spills;
            assert!(spills > 0 && spills == spilling.allocation.unwrap().vgpr_spills, "{spilling:?}");
            let plain = llvm::llc_of(release, gpu, &["-O3"], &ir).unwrap();
            assert_eq!(
                Interface::of(&ran.stdout).difference(&Interface::of(&plain)),
                None,
                "{release}, {gpu}"
            );
        }
    }
}

#[test]
#[ignore = "needs LLVM 22 and the plugin"]
fn the_switch_reaches_the_plugin() {
    let sandbox = Sandbox::new();
    for (option, allocator) in [("", "wavelift"), (" --no-allocate", "llc")] {
        sandbox
            .run(&format!("compile {BLUR} -o k.s --stats run.jsonl --plugin {}{option}", llvm::plugin()))
            .succeeds();
        assert_eq!(makers(&records(&sandbox)[0]), ("plugin", allocator));
    }
}
