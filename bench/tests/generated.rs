//! A generated kernel that a pass refused or left alone would measure nothing.

use wavelift::Engine;
use wavelift::mir::Module;
use wavelift::systems::motion::MotionLog;
use wavelift_bench::Pass;
use wavelift_bench::generate::{Shape, many_functions};

fn optimise(pass: Pass, text: &str) -> String {
    let module = Module::parse(text.to_owned()).unwrap();
    let optimised = Engine::new(pass.pipeline(), Default::default()).optimise(&module).unwrap();
    assert!(optimised.functions.iter().all(|function| !function.is_rejected()));
    optimised.text(&module)
}

#[test]
fn work_for_the_ssa_passes_grows_with_the_size() {
    for (pass, mark) in [(Pass::SgprCopies, "V_XOR_B32"), (Pass::VgprLiveRanges, "PHI")] {
        for shape in Shape::ALL {
            let [small, large] = [1000, 4000].map(|size| {
                let text = shape.module(pass, size);
                optimise(pass, &text).matches(mark).count() - text.matches(mark).count()
            });
            assert!(small >= 20 && large >= 2 * small, "{pass:?} on {shape:?}: {small} and {large}");
        }
    }
}

#[test]
fn the_allocator_takes_every_shape_and_its_reloads_grow_with_the_size() {
    for shape in Shape::ALL {
        assert!(
            !optimise(Pass::Allocate, &shape.module(Pass::Allocate, 1000)).contains(":vgpr_32"),
            "{shape:?}"
        );
        let [small, large] = [1000, 4000]
            .map(|size| optimise(Pass::Allocate, &shape.spilling_module(size)).matches("_RESTORE").count());
        assert!(small >= 20 && large >= 2 * small, "{shape:?}: {small} and {large}");
    }
}

#[test]
fn the_scheduler_takes_every_shape() {
    let text = many_functions(Pass::Schedule, Shape::ALL.len(), 1000);
    assert_eq!(optimise(Pass::Schedule, &text).matches("occupancy:").count(), Shape::ALL.len());
}

#[test]
fn work_for_motion_grows_with_the_size() {
    let engine = Engine::new(Pass::Schedule.pipeline(), Default::default());
    for shape in [Shape::Sunk, Shape::Scattered] {
        let [small, large] = [3000, 9000].map(|size| {
            let module = Module::parse(shape.module(Pass::Schedule, size)).unwrap();
            engine
                .inspect(&module, |world| world.get_resource::<MotionLog>().map_or(0, |log| log.0.len()))
                .unwrap()[0]
                .value
        });
        assert!(small >= 100 && large >= 2 * small, "{shape:?}: {small} and {large}");
    }
}
