//! Which copies read the first lane, which chains move, and what becomes of copies the other way.

use bevy_ecs::prelude::*;
use wavelift::Pipeline;
use wavelift::components::{Annotations, ReadFunction};

use crate::support::{GFX900, GFX908, GFX942, GFX1030, GPUS, TRUE16};

const FIRST_LANE: &str = "V_READFIRSTLANE_B32";

/// `length` additions from `%c0` to `%end`.
fn chain(length: usize) -> String {
    let steps: String =
        (0..length).map(|at| format!("%c{}:sreg_32 = S_ADD_I32 %c{at}, 1, SCC\n", at + 1)).collect();
    format!("{steps}%end:sreg_32 = COPY %c{length}\n")
}

fn copied(number: usize, name: &str) -> String {
    format!("%v{name}:vgpr_32 = COPY $vgpr{number}\n%{name}:sreg_32 = COPY %v{name}\n")
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_chain_stays_scalar_from_four_instructions_on() {
    for (length, reads) in [(0, 0), (2, 0), (3, 1)] {
        // The `S_ENDPGM` is the last of the chain.
        let body = format!("{}{}S_ENDPGM 0, implicit %end", copied(0, "c0"), chain(length));
        GFX900.check(&body).has(reads, FIRST_LANE).has(reads * length, "S_ADD_I32");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_copy_back_counts_against_the_chain_unless_it_can_go() {
    for (user, length, reads) in
        [("V_NOT_B32_e32", 4, 1), ("V_ADD_U32_e32 1,", 4, 0), ("V_ADD_U32_e32 1,", 5, 1)]
    {
        let back = format!("%back:vgpr_32 = COPY %end\n%r:vgpr_32 = {user} %back, implicit $exec");
        GFX900
            .check(&format!("{}{}{back}\nS_ENDPGM 0, implicit %r", copied(0, "c0"), chain(length)))
            .has(reads, FIRST_LANE);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn siblings_count_once_for_each_source() {
    // Four copies feed one chain of six. That pays for two siblings, and not for three.
    for (sources, reads) in [([0, 0, 1, 1], 4), ([0, 1, 2, 3], 0)] {
        let vectors: String = (0..4).map(|at| format!("%v{at}:vgpr_32 = COPY $vgpr{at}\n")).collect();
        let parts: String =
            sources.iter().zip(0..).map(|(source, at)| format!(", %v{source}, %subreg.sub{at}")).collect();
        let join = format!("%all:sgpr_128 = REG_SEQUENCE {}\n%c0:sreg_32 = COPY %all.sub2\n", &parts[2..]);
        GFX900.check(&format!("{vectors}{join}{}S_ENDPGM 0, implicit %end", chain(5))).has(reads, FIRST_LANE);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_sibling_is_scored_again_when_the_shared_chain_moves() {
    // `%a` has the shared chain and `own` instructions before it; `%b` has only the short shared one.
    for (own, reads) in [(3, 0), (4, 1)] {
        let join = "%sum:sreg_32 = S_ADD_I32 %end, %b, SCC\n%more:sreg_32 = S_NOT_B32 %sum, SCC\nS_ENDPGM 0, implicit %more";
        GFX900
            .check(&format!("{}{}{}{join}", copied(0, "c0"), copied(1, "b"), chain(own)))
            .has(reads, FIRST_LANE)
            .has(1, "V_NOT");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn wide_and_half_values_read_the_first_lane() {
    let wide = format!(
        "%v:V128 = COPY $vgpr0_vgpr1_vgpr2_vgpr3\n%s:sreg_64 = COPY %v.sub2_sub3\n%c0:sreg_32 = S_BCNT1_I32_B64 %s, SCC\n{}S_ENDPGM 0, implicit %end",
        chain(4)
    );
    GFX942.check(&wide).has(2, FIRST_LANE);
    for (definition, source) in [("%h:vgpr_16 = COPY %v.hi16", "%h"), ("", "%v.hi16")] {
        for (length, reads) in [(4, 1), (0, 0)] {
            let start = format!(
                "%v:vgpr_32 = COPY $vgpr3\n{definition}\n%s:sreg_32 = COPY {source}\n%c0:sreg_32 = S_AND_B32 %s, 65535, SCC\n"
            );
            let body = format!("{start}{}S_ENDPGM 0, implicit %end", chain(length));
            TRUE16
                .check_against(&body, &body, |seed| crate::support::uniform([0x1234_5678 << seed; 6]))
                .has(reads, FIRST_LANE);
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn tuples_and_whole_wave_copies_take_part() {
    let start = "%v:vgpr_32 = COPY $vgpr0\n%s:sreg_32 = COPY $sgpr1\n%old:sreg_64 = COPY $sgpr2_sgpr3\n";
    let tuples = ["REG_SEQUENCE %s, %subreg.sub0, %v, %subreg.sub1", "INSERT_SUBREG %old, %v, %subreg.sub1"];
    let tuples = tuples.map(|tuple| format!("%t:sreg_64 = {tuple}\n%c0:sreg_32 = COPY %t.sub1\n"));
    let modes = ["WQM", "SOFT_WQM", "STRICT_WQM", "STRICT_WWM"]
        .map(|mode| format!("%c0:sreg_32 = {mode} %v, implicit $exec\n"));
    for middle in tuples.iter().chain(&modes) {
        for (length, reads) in [(1, 0), (6, 1)] {
            GFX942
                .check(&format!("{start}{middle}{}S_ENDPGM 0, implicit %end", chain(length)))
                .has(reads, FIRST_LANE);
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_cycle_of_phis_ends() {
    let body = "%v:vgpr_32 = COPY $vgpr0
        %n:sreg_32 = COPY $sgpr1
        bb.1:
        %a:sreg_32 = PHI %v, %bb.0, %b, %bb.1
        %b:sreg_32 = PHI %n, %bb.0, %a, %bb.1
        %same:sreg_32 = PHI %v, %bb.0, %same, %bb.1
        %i:sreg_32 = PHI %n, %bb.0, %less, %bb.1
        %less:sreg_32 = S_SUB_U32 %i, 1, implicit-def $scc
        S_CBRANCH_SCC0 %bb.1, implicit $scc
        bb.2:
        S_ENDPGM 0, implicit %a, implicit %b, implicit %same";
    GFX900.check(body).has(3, "vgpr_32 = PHI").has(1, "sreg_32 = PHI");
}

#[test]
#[ignore = "needs LLVM 22"]
fn constants_are_moved_again() {
    let body = "%v:vgpr_32 = V_MOV_B32_e32 1234, implicit $exec
        %w:V64 = V_MOV_B64_PSEUDO 81985529216486895, implicit $exec
        %only:V64 = V_MOV_B64_PSEUDO 81985529216486895, implicit $exec
        %a:sreg_32 = COPY %v
        %b:sreg_64 = COPY %w
        %t:sgpr_128 = REG_SEQUENCE %only, %subreg.sub0_sub1, %v, %subreg.sub2, %a, %subreg.sub3
        $sgpr7 = COPY %v
        S_ENDPGM 0, implicit %b, implicit %t, implicit $sgpr7";
    GFX942
        .check(body)
        .has(3, "S_MOV_B32 1234")
        .has(2, "S_MOV_B64_IMM_PSEUDO")
        .has(1, "V_MOV_B64")
        .has(0, "COPY");
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_physical_scalar_result_gets_the_first_lane_of_a_uniform_value() {
    for gpu in GPUS {
        let body = "%v:vgpr_32 = V_NOT_B32_e32 $sgpr0, implicit $exec
            %w:V64 = V_LSHRREV_B64_e64 1, $sgpr2_sgpr3, implicit $exec
            %s:sreg_32 = COPY %v
            $m0 = COPY $vgpr1
            $sgpr6 = COPY %w.sub1
            $sgpr8_sgpr9 = COPY %w
            $sgpr10 = S_ADD_I32 %s, 1, SCC
            $sgpr11 = S_MOV_B32 %s
            S_ENDPGM 0, implicit $m0, implicit $sgpr6, implicit $sgpr8_sgpr9, implicit $sgpr10, implicit $sgpr11";
        gpu.check(body).has(6, FIRST_LANE);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn an_accumulator_is_not_read_directly() {
    let start = "%v:vgpr_32 = COPY $vgpr0\n%a:agpr_32 = COPY %v\n";
    let body = format!(
        "{start}%c0:sreg_32 = COPY %a\n{}$m0 = COPY %a\nS_ENDPGM 0, implicit %end, implicit $m0",
        chain(6)
    );
    GFX908.check(&body).has(6, "V_ADD_U32").has_run(&["COPY", FIRST_LANE, "COPY"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn copies_stay_scalar_as_far_as_the_constant_bus_allows() {
    let body = "%s:sreg_32 = COPY $sgpr0
        %t:sreg_32 = COPY $sgpr1
        %a:vgpr_32 = COPY %s
        %b:vgpr_32 = COPY %t
        %c:vgpr_32 = COPY %s
        %r:vgpr_32 = V_ADD3_U32_e64 %a, %b, %c, implicit $exec
        S_ENDPGM 0, implicit %r";
    GFX900.check(body).has(1, "sgpr_32 = COPY");
    GFX1030.check(body).has(2, "sgpr_32 = COPY");
}

#[test]
#[ignore = "needs LLVM 22"]
fn no_half_of_an_sgpr_becomes_an_operand() {
    let body = "%s:sreg_32 = COPY $sgpr0
        %v:vgpr_32 = COPY %s
        %r:vgpr_32 = V_CVT_F32_F16_t16_e64 0, %v.lo16, 0, 0, 0, implicit $mode, implicit $exec
        S_ENDPGM 0, implicit %r";
    TRUE16.check(body).has(1, "%v:vgpr_32");
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_half_result_is_widened_for_each_kind_of_user() {
    let body = "%v:vgpr_32 = COPY $vgpr0
        %s:sreg_32 = COPY %v
        %h:sreg_32 = S_CEIL_F16 %s, implicit $mode
        %pair:sreg_64 = REG_SEQUENCE %h, %subreg.sub0, %s, %subreg.sub1
        %copy:vgpr_32 = COPY %h
        %packed:sreg_32 = S_PACK_LL_B32_B16 %h, %h
        %direct:vgpr_32 = V_LSHLREV_B32_e64 16, %h, implicit $exec
        bb.1:
        %phi:vgpr_32 = PHI %h, %bb.0
        %a:vgpr_32 = V_LSHLREV_B32_e64 16, %phi, implicit $exec
        %b:vgpr_32 = V_LSHLREV_B32_e64 16, %copy, implicit $exec
        %c:vgpr_32 = V_LSHLREV_B32_e64 16, %pair.sub0, implicit $exec
        S_ENDPGM 0, implicit %a, implicit %b, implicit %c, implicit %packed, implicit %direct";
    TRUE16.check(body).has(1, "vgpr_16 = V_CEIL_F16").has(4, "IMPLICIT_DEF");
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_copy_of_a_tuple_is_made_in_parts() {
    let body = |class| {
        format!(
            "%s:sreg_32 = COPY $sgpr0\n%k:sreg_32 = S_MOV_B32 5\n%t:sreg_64 = REG_SEQUENCE %s, %subreg.sub0, %k, %subreg.sub1\n%v:{class} = COPY %t\nS_ENDPGM 0, implicit %v"
        )
    };
    GFX908.check(&body("vreg_64")).has(1, "%v:vreg_64 = REG_SEQUENCE").has(2, "vgpr_32 = COPY");
    GFX908.check(&body("areg_64")).has(1, "%v:areg_64 = REG_SEQUENCE").has(2, "V_ACCVGPR_WRITE");
}

#[test]
#[ignore = "needs LLVM 22"]
fn phis_that_only_feed_accumulators_stay_in_them() {
    let body = |user| {
        format!(
            "%v:vgpr_32 = COPY $vgpr0\nbb.1:\n%first:vgpr_32 = PHI %v, %bb.0\nbb.2:\n%second:vgpr_32 = PHI %first, %bb.1\n%a:agpr_32 = COPY %second\nS_ENDPGM 0, implicit %a{user}"
        )
    };
    GFX908.check(&body("")).has(2, "agpr_32 = PHI");
    GFX908.check(&body(", implicit %second")).has(2, "vgpr_32 = PHI");
}

#[test]
fn what_cannot_move_is_named() {
    let start = copied(0, "s") + "%t:sreg_32 = COPY $sgpr0\n";
    for (instruction, reason) in [
        ("%r:sreg_64 = S_BFM_B64 %s, 1", "S_BFM_B64: it has no vector form"),
        ("S_BITCMP1_B32 %s, 3, implicit-def $scc", "S_BITCMP1_B32: it has no vector form"),
        ("%r:sreg_32 = S_BFE_U32 %s, %t, SCC", "S_BFE_U32: its offset and width are not constants"),
        (
            "%r:sreg_32 = S_MAX_I32 %s, 1, implicit-def $scc\n%f:MASK = COPY $scc",
            "S_MAX_I32: its `$scc` result is read",
        ),
        (
            "BUNDLE implicit-def $scc {\n%r:sreg_32 = S_NOT_B32 %s, SCC\n}",
            "S_NOT_B32: it is part of a bundle",
        ),
    ] {
        let error = GFX900.refusal(&format!("{start}{instruction}\nS_ENDPGM 0"));
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn replacements_keep_annotations_and_the_rest_keeps_its_entities() {
    let body = "%v:V64 = COPY $vgpr0_vgpr1
        %zero:vgpr_32 = V_MOV_B32_e32 0, implicit $exec
        %s:sreg_64 = COPY %v
        %base:sreg_64_xexec_xnull = S_XOR_B64 %s, 64, SCC, debug-location !7
        %r:vgpr_32 = GLOBAL_LOAD_DWORD_SADDR %base, %zero, 0, 0, implicit $exec, debug-location !8 :: (volatile load (s32), addrspace 1)
        S_ENDPGM 0, implicit %r";
    let mut world = GFX900.load(&GFX900.function("f", body)).remove(0);
    let before: Vec<Entity> = world.instructions().collect();
    let [sum, load] = [3, 4].map(|at| *world.component::<Annotations>(before[at]));
    Pipeline::fix_sgpr_copies().run(&mut world);
    let after: Vec<Entity> = world.instructions().collect();
    assert_eq!([after[0], after[7]], [before[0], before[5]]);
    let annotations: Vec<Annotations> = after[1..7].iter().map(|&entity| *world.component(entity)).collect();
    assert_eq!(annotations, [sum, sum, sum, sum, sum, load]);
}
