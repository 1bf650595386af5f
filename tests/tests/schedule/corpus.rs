//! The scheduler on real kernels.

use wavelift::Pipeline;
use wavelift::systems::schedule::ScheduleOptions;
use wavelift_tests::corpus::{check_each, check_those};
use wavelift_tests::llvm;
use wavelift_tests::mir::{compare, try_optimise};

#[test]
#[ignore = "needs LLVM 22"]
fn the_checker_and_llc_accept_every_scheduled_module() {
    let finished = check_each("presched", |file| {
        let mir = try_optimise(Pipeline::schedule(ScheduleOptions::default()), file.options(), &file.text)?;
        llvm::finish(&file.gpu, &mir).map(drop)
    });
    println!("{} modules accepted", finished.len());
}

#[test]
fn the_checker_accepts_every_setting_of_the_search() {
    check_each("presched", |file| {
        let run =
            |(_, options)| try_optimise(Pipeline::schedule(options), file.options(), &file.text).map(drop);
        ScheduleOptions::search_settings().into_iter().try_for_each(run)
    });
}

#[test]
fn debug_values_change_no_schedule() {
    let without_debug = |mir: &str| {
        mir.lines().filter(|line| !line.trim_start().starts_with("DBG_")).collect::<Vec<_>>().join("\n")
    };
    check_those(
        "presched",
        |file| file.text.contains("DBG_VALUE"),
        |file| {
            let schedule =
                |mir: &str| try_optimise(Pipeline::schedule(ScheduleOptions::default()), file.options(), mir);
            compare(
                &without_debug(&schedule(&without_debug(&file.text))?),
                &without_debug(&schedule(&file.text)?),
            )
        },
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn typed_mir_from_before_the_scheduler_is_scheduled_and_verifies() {
    check_those(
        "typed",
        |file| file.is_for("machine-scheduler"),
        |file| {
            let mir =
                try_optimise(Pipeline::schedule(ScheduleOptions::default()), file.options(), &file.text)?;
            llvm::run_pass(&file.gpu, &file.features, "none", &mir).map(drop)
        },
    );
}
