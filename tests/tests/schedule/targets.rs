//! Pressure targets.

use wavelift::components::target::{KernelAttributes, Limits, Target};
use wavelift::components::{File, Pressure};
use wavelift::systems::pressure::PressureTarget;

fn limits(gpu: &str) -> Limits {
    let attributes = KernelAttributes {
        is_entry: true,
        flat_work_group_size: Some((1, 64)),
        agpr_alloc: Some((0, None)),
        ..KernelAttributes::default()
    };
    Limits::new(Target::new(gpu, "").expect("the GPU is known"), &attributes)
}

/// Whether saving an SGPR, a VGPR or an AGPR helps.
fn helps(target: PressureTarget, pressure: Pressure) -> [bool; 3] {
    File::ALL.map(|file| target.saving_helps(pressure, file))
}

#[test]
fn separate_files_are_each_held_to_the_occupancy() {
    let target = PressureTarget::occupancy(&limits("gfx908"), 10);
    assert!(target.is_met(Pressure::new(10, 24, 24)));
    assert_eq!(helps(target, Pressure::new(10, 25, 24)), [false, true, false]);
    assert_eq!(helps(target, Pressure::new(90, 24, 25)), [true, false, true]);
}

#[test]
fn in_a_unified_file_agprs_start_at_a_granule_and_either_saving_helps() {
    let target = PressureTarget::occupancy(&limits("gfx90a"), 8);
    assert!(target.is_met(Pressure::new(0, 32, 32)));
    assert_eq!(target.excess(Pressure::new(0, 33, 30)), Pressure::new(0, 1, 0));
    assert_eq!(helps(target, Pressure::new(0, 33, 30)), [false, true, true]);
    assert_eq!(target.limits(Pressure::new(0, 0, 30))[File::Vgpr], 32);
}

#[test]
fn room_in_one_vector_file_can_count_towards_the_other() {
    let target = PressureTarget::no_spills(&limits("gfx90a"));
    assert_eq!(helps(target, Pressure::new(0, 257, 10)), [false, true, false]);
    assert!(target.combining_vector_files().is_met(Pressure::new(0, 257, 10)));
    assert_eq!(helps(target.combining_vector_files(), Pressure::new(0, 257, 256)), [false, true, true]);
}

#[test]
fn explicit_counts() {
    let target = PressureTarget::counts(&limits("gfx1100"), 20, 30);
    assert!(target.is_met(Pressure::new(20, 30, 0)));
    assert_eq!(target.excess(Pressure::new(23, 31, 0)), Pressure::new(3, 1, 0));
}
