//! What no spill can free, and copies that take no more room than their readers need.

use wavelift::Pipeline;
use wavelift::components::{Diagnostics, File, Pressure, ReadFunction};
use wavelift::systems::check;
use wavelift::systems::remat::{Dependencies, Rematerialiser};
use wavelift::systems::schedule::NoRoom;
use wavelift_tests::mir::{kernel, printed_instructions};

use crate::{SMALL_GROUPS, analysed, find, repeat, scheduled};

fn shortage(gpu: &str, limit: &str, body: &str) -> Option<(File, i32)> {
    let world = scheduled(gpu, &format!("{SMALL_GROUPS} {limit}"), &format!("bb.0:\n{body}\nS_ENDPGM 0"));
    let found = world.get_resource::<NoRoom>();
    assert_eq!(world.resource::<Diagnostics>().0.len(), usize::from(found.is_some()));
    found.map(|found| (found.file, found.available))
}

fn vgprs(count: u32) -> String {
    format!(r#""amdgpu-num-vgpr"="{count}""#)
}

#[test]
fn a_tuple_counts_whole_however_little_of_it_is_live() {
    let body = "undef %t.sub3:vreg_1024 = V_MOV_B32_e32 0, implicit $exec\nS_NOP 0, implicit %t.sub3";
    // gfx908 keeps one VGPR for copies between AGPRs.
    assert_eq!(shortage("gfx908", &vgprs(32), body), Some((File::Vgpr, 31)));
    assert_eq!(shortage("gfx908", &vgprs(40), body), None);
}

#[test]
fn fixed_registers_count_while_they_are_live() {
    let (set, read) = (repeat(8, "S_NOP 0, implicit-def $vgpr#"), repeat(8, "S_NOP 0, implicit $vgpr#"));
    let (define, copy) = ("S_NOP 0, implicit-def %v:vgpr_32\n", "$vgpr8 = COPY %v\n");
    assert_eq!(shortage("gfx1030", &vgprs(8), &[define, &set, copy, &read].concat()), Some((File::Vgpr, 8)));
    assert_eq!(shortage("gfx1030", &vgprs(8), &[define, copy, &set, &read].concat()), None);
}

#[test]
fn fixed_registers_count_in_a_block_that_they_only_pass_through() {
    let (set, read) = (repeat(8, "S_NOP 0, implicit-def $vgpr#"), repeat(8, "S_NOP 0, implicit $vgpr#"));
    let live_ins = "liveins: $vgpr0_vgpr1_vgpr2_vgpr3_vgpr4_vgpr5_vgpr6_vgpr7";
    let body = format!("{set}bb.1:\n{live_ins}\nS_NOP 0, implicit-def %v:vgpr_32\nbb.2:\n{live_ins}\n{read}");
    assert_eq!(shortage("gfx1030", &vgprs(8), &body), Some((File::Vgpr, 8)));
    assert_eq!(shortage("gfx1030", &vgprs(16), &body), None);
}

#[test]
fn pressure_alone_is_no_shortage() {
    let body = repeat(60, "S_NOP 0, implicit-def %v#:vgpr_32") + &repeat(60, "S_NOP 0, implicit %v#");
    assert_eq!(shortage("gfx1030", &vgprs(8), &body), None);
}

/// The copies of the function, after what `S_NOP 1` reads has been recomputed for it.
fn recomputed_copies(body: &str) -> Vec<String> {
    let mut world = analysed("gfx90a", &kernel(SMALL_GROUPS, &format!("bb.0:\n{body}\nS_ENDPGM 0")));
    Pipeline::none().then("remember", check::remember_function).run(&mut world);
    let reader = find(&world, "S_NOP 1").1;
    let reg = world.operand(reader, 1).unwrap().register().unwrap().virtual_reg().unwrap();
    let mut plan = Rematerialiser::new(&world, Pressure::ZERO);
    plan.recompute_at(reg, reader, &[reader], Dependencies::Recompute).unwrap();
    plan.into_edits().apply(&mut world);
    Pipeline::none().then("check", check::check_function).run(&mut world);
    assert_eq!(world.resource::<Diagnostics>().0, []);
    let copies = printed_instructions(&world).into_iter().filter(|line| line.contains("COPY"));
    copies.map(|line| line.split_once(':').unwrap().1.to_owned()).collect()
}

#[test]
fn a_wide_copy_is_repeated_only_for_the_lanes_that_are_read() {
    let start = "S_NOP 0, implicit-def %a:areg_1024_align2\n%v:vreg_1024_align2 = COPY %a\n";
    let end = "\nS_NOP 0, implicit %a";
    let copies = |middle: &str| recomputed_copies(&format!("{start}{middle}{end}"));
    assert_eq!(copies("S_NOP 1, implicit %v.sub17"), ["vgpr_32 = COPY %a.sub17"]);
    assert_eq!(copies("S_NOP 1, implicit %v.sub6_sub7"), ["vreg_64_align2 = COPY %a.sub6_sub7"]);
    let chain = copies("%w:vreg_1024_align2 = COPY %v\nS_NOP 0\nS_NOP 1, implicit %w.sub5");
    assert!(chain.len() == 2 && chain.iter().all(|copy| copy.starts_with("vgpr_32 =")), "{chain:?}");
}
