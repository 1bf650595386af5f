//! What rematerialisation gains, and where it holds back.
//!
//! Each kernel defines some values, then has a stretch in which ballast that cannot be recomputed is
//! live too, and then reads the values.

use bevy_ecs::world::World;
use wavelift::components::target::RegisterCounts;
use wavelift::systems::pressure::max_pressure;
use wavelift::systems::remat::{Outcome, RematLog};
use wavelift::systems::schedule::{ScheduleOptions, ScheduleSummary};
use wavelift_tests::llvm;
use wavelift_tests::mir::{kernel, load, printed_instructions};

use crate::properties::rewritten;
use crate::{SMALL_GROUPS, analysed, find, repeat, scheduled_with};

const CONSTANT: &str = "%x#:vgpr_32 = V_MOV_B32_e32 #, implicit $exec";
const READ: &str = "S_NOP 0, implicit %x#";
const OPAQUE: &str = "S_NOP 0, implicit-def %base:vgpr_32\n";

/// So many registers of a class, live at once amid enough work for a copy to be worth a wave.
fn ballast(class: &str, count: usize) -> String {
    let (define, read) =
        (format!("S_NOP 0, implicit-def %{class}_#:{class}"), format!("S_NOP 0, implicit %{class}_#"));
    repeat(count, &define) + "MIDDLE" + &repeat(count, &read)
}

fn vgprs(count: usize) -> String {
    ballast("vgpr_32", count)
}

fn three_blocks(attributes: &str, before: &str, ballast: &str, after: &str) -> String {
    let middle = ballast.replace("MIDDLE", &repeat(300, "S_NOP 0"));
    kernel(
        &format!("{SMALL_GROUPS} {attributes}"),
        &format!("bb.0:\n{before}\nbb.1:\n{middle}bb.2:\n{after}\nS_ENDPGM 0"),
    )
}

#[track_caller]
fn run(gpu: &str, mir: &str) -> World {
    let world = scheduled_with(ScheduleOptions::default(), gpu, mir);
    llvm::run_pass(gpu, "", "none", &rewritten(mir, &world)).unwrap_or_else(|error| panic!("{error}"));
    world
}

fn waves(world: &World) -> (u32, u32) {
    let summary = world.resource::<ScheduleSummary>();
    (summary.before.occupancy.waves, summary.after.occupancy.waves)
}

fn registers(world: &World) -> RegisterCounts {
    world.resource::<ScheduleSummary>().after.registers
}

fn is_unchanged(gpu: &str, mir: &str, world: &World) -> bool {
    printed_instructions(world) == printed_instructions(&load(gpu, mir))
}

/// llc prints no class for a named register that is only written implicitly, so it is given numbers.
fn numbered(mir: &str) -> String {
    let mut names = Vec::new();
    let mut pieces = mir.split('%');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| {
        let (name, rest) = piece
            .split_at(piece.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(0));
        names.push(name);
        format!("{text}%{}{rest}", names.iter().position(|&known| known == name).unwrap_or(0))
    })
}

/// The pressure that llc's own scheduler leaves.
fn llcs_pressure(gpu: &str, mir: &str) -> RegisterCounts {
    let scheduled = llvm::run_pass(gpu, "", "machine-scheduler", &numbered(mir));
    max_pressure(&analysed(gpu, &scheduled.unwrap_or_else(|error| panic!("{error}"))))
}

/// On gfx908 we get to the 24 VGPRs that ten waves may have, and llc does not.
#[track_caller]
fn beats_llc(mir: &str) -> World {
    let world = run("gfx908", mir);
    assert_eq!(waves(&world).1, 10, "{:?}", world.resource::<RematLog>());
    assert!(llcs_pressure("gfx908", mir).vgpr > 24);
    world
}

#[test]
#[ignore = "needs LLVM 22"]
fn one_wave_is_gained() {
    for (gpu, limit, expected) in [("gfx908", 24, (9, 10)), ("gfx90a", 64, (7, 8))] {
        let world = run(gpu, &three_blocks("", &repeat(1, CONSTANT), &vgprs(limit), &repeat(1, READ)));
        assert_eq!(waves(&world), expected, "{gpu}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn agprs_are_recomputed_too() {
    let constant = "%x0:agpr_32 = V_ACCVGPR_WRITE_B32_e64 0, implicit $exec";
    let world = run("gfx908", &three_blocks("", constant, &ballast("agpr_32", 24), &repeat(1, READ)));
    assert_eq!(waves(&world), (9, 10));
}

#[test]
#[ignore = "needs LLVM 22"]
fn spills_are_removed_under_a_limit_on_vgprs() {
    for (gpu, attribute) in [
        ("gfx908", r#""amdgpu-num-vgpr"="28""#),
        ("gfx90a", r#""amdgpu-num-vgpr"="14" "amdgpu-agpr-alloc"="0""#),
    ] {
        let before = repeat(40, CONSTANT);
        let world = run(gpu, &three_blocks(attribute, &before, &vgprs(22), &repeat(40, READ)));
        assert!(registers(&world).vgpr <= 28, "{gpu}: {:?}", registers(&world));
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn spills_are_removed_under_a_limit_on_sgprs() {
    for gpu in ["gfx908", "gfx90a"] {
        let before = repeat(30, "%x#:sgpr_32 = S_MOV_B32 #");
        let world = run(
            gpu,
            &three_blocks(r#""amdgpu-num-sgpr"="48""#, &before, &ballast("sgpr_32", 28), &repeat(30, READ)),
        );
        assert!(registers(&world).sgpr <= 35, "{gpu}: {:?}", registers(&world));
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn nothing_is_done_where_no_more_waves_are_allowed() {
    for (gpu, most, count) in [("gfx908", 9, 24), ("gfx90a", 7, 64)] {
        let attribute = format!(r#""amdgpu-waves-per-eu"="1,{most}""#);
        let mir = three_blocks(&attribute, &repeat(1, CONSTANT), &vgprs(count), &repeat(1, READ));
        assert!(is_unchanged(gpu, &mir, &run(gpu, &mir)), "{gpu}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn one_of_257_vgprs_is_recomputed_rather_than_moved_to_a_free_agpr() {
    for (gpu, most) in [("gfx908", 255), ("gfx90a", 256)] {
        let count = 257 - most;
        let mir = three_blocks(
            r#""amdgpu-agpr-alloc"="0,256""#,
            &repeat(count, CONSTANT),
            &vgprs(most),
            &repeat(count, READ),
        );
        assert_eq!(registers(&run(gpu, &mir)).vgpr, most as u32, "{gpu}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_granule_of_the_unified_file_counts() {
    // 33 VGPRs take 36 places, so with 30 AGPRs they exceed the 64 of eight waves.
    let both = vgprs(32).replace("MIDDLE", &ballast("agpr_32", 30));
    let world = run("gfx90a", &three_blocks("", &repeat(1, CONSTANT), &both, &repeat(1, READ)));
    assert_eq!(waves(&world), (7, 8));
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_missed_target_leaves_nothing_behind() {
    for (gpu, count) in [("gfx908", 25), ("gfx90a", 65)] {
        let mir = three_blocks("", &repeat(2, CONSTANT), &vgprs(count), &repeat(2, READ));
        let world = run(gpu, &mir);
        assert!(is_unchanged(gpu, &mir, &world), "{gpu}");
        assert_eq!(world.resource::<RematLog>().0[0].outcome, Outcome::Missed);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn edits_are_rolled_back_when_the_saving_was_too_optimistic() {
    // Recomputing lowers the pressure, but each half-used pair leaves a hole that no aligned pair can fill.
    let half_used = repeat(21, "S_NOP 0, implicit-def %t#:vreg_64_align2");
    let pairs = ballast("vreg_64_align2", 21) + &repeat(21, "S_NOP 0, implicit %t#.sub0");
    let mir = three_blocks("", &(half_used + &repeat(12, CONSTANT)), &pairs, &repeat(12, READ));
    let world = run("gfx90a", &mir);
    let attempt = &world.resource::<RematLog>().0[0];
    assert!(attempt.outcome == Outcome::Missed && !attempt.recomputed.is_empty(), "{attempt:?}");
    assert!(is_unchanged("gfx90a", &mir, &world));
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_value_that_moves_into_the_colder_block_is_chosen() {
    let after = "S_NOP 0, implicit %x0\nbb.3:\nS_NOP 0, implicit %x1\n$exec = S_MOV_B64 -1\nS_CBRANCH_SCC1 %bb.3, implicit undef $scc\nbb.4:";
    let world = run("gfx908", &three_blocks("", &repeat(2, CONSTANT), &vgprs(23), after));
    assert_eq!(waves(&world), (9, 10));
    assert!(
        find(&world, "V_MOV_B32_e32 1").0 < find(&world, "S_NOP").0
            && find(&world, "V_MOV_B32_e32 0").0 > 300
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_wave_that_costs_too_many_instructions_is_not_bought() {
    let hot = format!(
        "{}S_NOP 0, implicit %x0\nS_CBRANCH_SCC1 %bb.1, implicit undef $scc\n",
        vgprs(24).replace("MIDDLE", "")
    );
    let slow = "%x0:vgpr_32 = V_MUL_LO_U32_e64 3, 5, implicit $exec";
    let mir = three_blocks("", slow, &hot, "");
    assert!(is_unchanged("gfx908", &mir, &run("gfx908", &mir)));
}

#[test]
#[ignore = "needs LLVM 22"]
fn beyond_llc_many_users_in_many_regions() {
    let reads = "S_NOP 0, implicit %x0\nS_NOP 1, implicit %x0\n$exec = S_MOV_B64 1\n%y:vgpr_32 = V_NOT_B32_e32 %x0, implicit $exec\nbb.3:\n%z:vgpr_32 = V_XOR_B32_e32 %x0, %y, implicit $exec\nS_NOP 2, implicit %z";
    beats_llc(&three_blocks("", &repeat(1, CONSTANT), &vgprs(24), reads));
}

#[test]
#[ignore = "needs LLVM 22"]
fn beyond_llc_chains() {
    let chain = "%a:vgpr_32 = V_MOV_B32_e32 5, implicit $exec\n%b:vgpr_32 = V_NOT_B32_e32 %a, implicit $exec\n%x0:vgpr_32 = V_BFREV_B32_e32 %b, implicit $exec";
    let world = beats_llc(&three_blocks("", chain, &vgprs(24), &repeat(1, READ)));
    assert_eq!(printed_instructions(&world).iter().filter(|line| line.contains("V_")).count(), 3);
}

#[test]
#[ignore = "needs LLVM 22"]
fn beyond_llc_within_one_region() {
    let body = format!(
        "bb.0:\n{}{}{}{}S_ENDPGM 0",
        repeat(1, CONSTANT),
        repeat(1, READ),
        vgprs(24),
        repeat(1, READ)
    );
    beats_llc(&kernel(SMALL_GROUPS, &body.replace("MIDDLE", &repeat(300, "S_NOP 0"))));
}

#[test]
#[ignore = "needs LLVM 22"]
fn beyond_llc_registers_built_in_parts_and_only_the_lanes_needed() {
    let parts = repeat(4, "%x0.sub#:vreg_128 = V_MOV_B32_e32 #, implicit $exec");
    let world = beats_llc(&three_blocks(
        "",
        &format!("undef {parts}S_NOP 0, implicit %x0"),
        &vgprs(24),
        "S_NOP 0, implicit %x0.sub2_sub3",
    ));
    let copies: Vec<_> =
        printed_instructions(&world).into_iter().skip(300).filter(|line| line.contains("V_MOV")).collect();
    assert!(copies.len() == 2 && copies.iter().all(|copy| copy.contains(":vreg_64 ")), "{copies:?}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn beyond_llc_address_arithmetic_with_a_carry() {
    let address = "S_NOP 0, implicit-def %base:sgpr_64
        undef %x0.sub0:vreg_64, %carry:sreg_64_xexec = V_ADD_CO_U32_e64 %base.sub0, 16, 0, implicit $exec
        %high:vgpr_32 = COPY %base.sub1
        %x0.sub1:vreg_64, dead %unused:sreg_64_xexec = V_ADDC_U32_e64 %high, 0, %carry, 0, implicit $exec";
    beats_llc(&three_blocks("", address, &vgprs(24), &repeat(1, READ)));
}

#[test]
#[ignore = "needs LLVM 22"]
fn beyond_llc_a_wide_invariant_load_with_several_users_is_loaded_in_parts() {
    let load = "S_NOP 0, implicit-def %base:sgpr_64
        %x0:sgpr_512 = S_LOAD_DWORDX16_IMM %base, 64, 0 :: (dereferenceable invariant load (s512), addrspace 4)
        S_NOP 0, implicit %x0";
    let apart = "S_NOP 0, implicit %x0.sub4_sub5_sub6_sub7\nS_NOP 0, implicit %x0.sub14_sub15";
    let neighbours = format!("{apart}\nS_NOP 0, implicit %x0.sub8_sub9_sub10_sub11");
    for (reads, last_part) in
        [(apart, "S_LOAD_DWORDX2_IMM %base, 120"), (&neighbours, "S_LOAD_DWORDX8_IMM %base, 96")]
    {
        let mir = three_blocks(r#""amdgpu-num-sgpr"="80""#, load, &ballast("sgpr_32", 64), reads);
        let world = run("gfx908", &mir);
        assert!(registers(&world).sgpr <= 67, "{:?}", world.resource::<RematLog>());
        assert!(llcs_pressure("gfx908", &mir).sgpr > 67);
        find(&world, "S_LOAD_DWORDX4_IMM %base, 80");
        find(&world, last_part);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn beyond_llc_one_operand_is_kept_to_free_several_results() {
    let offsets = OPAQUE.to_owned() + &repeat(4, "%x#:vgpr_32 = V_ADD_U32_e32 #, %base, implicit $exec");
    beats_llc(&three_blocks("", &offsets, &vgprs(23), &repeat(4, READ)));
}

#[test]
#[ignore = "needs LLVM 22"]
fn beyond_llc_several_waves_at_once() {
    let world = beats_llc(&three_blocks("", &repeat(14, CONSTANT), &vgprs(24), &repeat(14, READ)));
    assert_eq!(waves(&world), (6, 10));
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_region_may_be_left_empty_and_its_debug_value_loses_its_location() {
    let before = repeat(1, CONSTANT) + "DBG_VALUE %x0, $noreg";
    let world = run("gfx908", &three_blocks("", &before, &vgprs(24), &repeat(1, READ)));
    assert_eq!(printed_instructions(&world)[0], "DBG_VALUE $noreg, $noreg");
}

#[test]
fn the_stage_can_be_turned_off() {
    let mir = three_blocks("", &repeat(1, CONSTANT), &vgprs(24), &repeat(1, READ));
    let world = scheduled_with(
        ScheduleOptions { motion: false, rematerialise: false, ..ScheduleOptions::default() },
        "gfx908",
        &mir,
    );
    assert!(is_unchanged("gfx908", &mir, &world));
}

#[test]
fn a_peak_in_unreachable_blocks_is_relieved_too() {
    let (constant, read) = (repeat(1, CONSTANT), repeat(1, READ));
    let middle = vgprs(24).replace("MIDDLE", &repeat(3, "S_NOP 0"));
    let branch = "S_CBRANCH_SCC1 %bb.3, implicit undef $scc";
    for body in
        [format!("{constant}{middle}{read}"), format!("{constant}{branch}\nbb.2:\n{middle}bb.3:\n{read}")]
    {
        let mir = kernel(SMALL_GROUPS, &format!("bb.0:\nS_ENDPGM 0\nbb.1:\n{body}S_ENDPGM 0"));
        assert_eq!(waves(&scheduled_with(ScheduleOptions::default(), "gfx908", &mir)).1, 10, "{body}");
    }
}
