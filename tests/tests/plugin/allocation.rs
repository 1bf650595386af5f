//! The allocator inside llc.

use wavelift::stats::{Assigned, Record};
use wavelift_tests::llvm;

use crate::{BLUR, Ran, llc_with};

fn crowded(gpu: &str, arguments: &[&str]) -> Ran {
    let ir = llvm::crowded_kernels(Default::default(), gpu);
    llc_with(&llvm::plugin(), gpu, &[&["-O3"], arguments].concat(), &ir).unwrap()
}

fn assigned(ran: &Ran, function: &str) -> Assigned {
    ran.records.iter().find(|record| record.function == function).unwrap().assigned.unwrap()
}

#[test]
#[ignore = "needs LLVM 22 and the plugin"]
fn spills_calls_and_accumulators_verify_and_each_spill_reaches_memory() {
    for gpu in ["gfx908", "gfx942", "gfx1100"] {
        let ran = crowded(gpu, &[]);
        assert!(ran.records.iter().all(Record::is_allocated_by_engine), "{gpu}: {}", ran.diagnostics);
        let spills = assigned(&ran, "spills").vgpr_spills;
        assert!(spills > 0 && ran.output.contains(&format!(".vgpr_spill_count: {spills}\n")), "{gpu}");
        assert!(ran.output.contains("Folded Spill") && ran.output.contains("Folded Reload"), "{gpu}");
    }
}

#[test]
#[ignore = "needs LLVM 22 and the plugin"]
fn values_stay_in_the_registers_that_a_known_callee_leaves_alone() {
    const FIRST_CALLEE_SAVED: u32 = 40;
    let [known, unknown] = ["-enable-ipra=true", "-enable-ipra=false"]
        .map(|option| assigned(&crowded("gfx1100", &[option]), "calls"));
    assert!(known.vgpr <= FIRST_CALLEE_SAVED && known.vgpr_spills == 0, "{known:?}");
    assert!(unknown.vgpr > FIRST_CALLEE_SAVED, "{unknown:?}");
}

#[test]
#[ignore = "needs LLVM 22 and the plugin"]
fn it_allocates_unless_it_is_told_not_to() {
    for (option, allocates) in [
        ("-O3", true),
        ("-wavelift-passes=allocate", true),
        ("-wavelift-passes=schedule", false),
        ("-wavelift-no-allocate", false),
    ] {
        let arguments = [option, "-stop-before=amdgpu-pre-ra-optimizations"];
        let ran = llc_with(&llvm::plugin(), "gfx942", &arguments, BLUR).unwrap();
        assert_eq!(ran.output.contains(":vreg_64_align2 = "), !allocates, "{option}");
        let record = &ran.records[0];
        assert_eq!((record.is_allocated_by_engine(), record.why_llc.is_none()), (allocates, allocates));
        assert_eq!(record.built_by.as_deref(), Some("plugin"));
    }
}
