//! Each rule of the pass, on the smallest function that shows it.

use wavelift::Pipeline;
use wavelift_tests::mir::{kernel, load, optimise};

use crate::splits;

const MASKS: &str = "implicit-def $exec, implicit-def $scc, implicit $exec";
const READ: &str = "S_NOP 0, implicit %0";
const FLOW: usize = 3;

/// An if/else in blocks 1 to 5, after a block that defines `%0`.
#[derive(Clone, Copy, Default)]
pub struct Diamond<'a> {
    pub class: Option<&'a str>,
    pub start: &'a str,
    pub then: &'a str,
    pub flow: &'a str,
    pub otherwise: &'a str,
    pub end: &'a str,
    /// Whether block 5 leads back to block 1.
    pub is_looped: bool,
}

impl Diamond<'_> {
    pub fn body(self) -> String {
        let Self { class, start, then, flow, otherwise, end, is_looped } = self;
        let class = class.unwrap_or("vgpr_32");
        let (edge, branch) =
            if is_looped { (", %bb.1", "S_CBRANCH_SCC1 %bb.1, implicit undef $scc") } else { ("", "") };
        format!(
            "bb.0:\nsuccessors: %bb.1\n%0:{class} = IMPLICIT_DEF\n%1:sreg_64 = S_MOV_B64 5
            bb.1:\nsuccessors: %bb.2, %bb.3\n{start}\n%2:sreg_64 = SI_IF %1, %bb.3, {MASKS}
            bb.2:\nsuccessors: %bb.3\n{then}
            bb.3:\nsuccessors: %bb.4, %bb.5\n{flow}\n%3:sreg_64 = SI_ELSE %2, %bb.5, {MASKS}
            bb.4:\nsuccessors: %bb.5\n{otherwise}
            bb.5:\nsuccessors: %bb.6{edge}\n{end}\nSI_END_CF %3, {MASKS}\n{branch}
            bb.6:\nS_ENDPGM 0"
        )
    }
}

fn optimised(body: &str) -> String {
    optimise(Pipeline::vgpr_live_ranges(), "gfx908", &kernel("", body))
}

/// The splits, as blocks and registers.
fn split(body: &str) -> Vec<(usize, u32)> {
    splits(&load("gfx908", &kernel("", body)), &load("gfx908", &optimised(body))).into_iter().collect()
}

fn read_in_else() -> Diamond<'static> {
    Diamond { otherwise: READ, ..Diamond::default() }
}

#[test]
fn a_register_last_read_on_the_else_side_is_undefined_from_the_then_side() {
    let diamond = Diamond {
        then: "S_NOP 1, implicit killed %0",
        otherwise: "S_NOP 2, implicit killed %0",
        ..read_in_else()
    };
    let output = optimised(&diamond.body());
    let expected = [
        "%4:vgpr_32 = PHI %0, %bb.1, undef %5:vgpr_32, %bb.2",
        "S_NOP 1, implicit %0",
        "S_NOP 2, implicit %4",
    ];
    assert!(expected.iter().all(|line| output.contains(line)), "{output}");
}

#[test]
fn all_vector_classes_are_split_and_no_others() {
    for class in ["vreg_128", "agpr_32", "areg_1024", "av_64"] {
        assert_eq!(split(&Diamond { class: Some(class), ..read_in_else() }.body()), [(FLOW, 0)], "{class}");
    }
    for class in ["sreg_32", "sgpr_128", "vreg_1"] {
        assert_eq!(split(&Diamond { class: Some(class), ..read_in_else() }.body()), [], "{class}");
    }
}

#[test]
fn a_register_that_the_then_lanes_still_need_is_left_alone() {
    let diamonds = [
        Diamond { end: READ, ..read_in_else() },
        Diamond { flow: READ, ..read_in_else() },
        Diamond { flow: "%9:vgpr_32 = PHI undef %8:vgpr_32, %bb.1, %0, %bb.2", ..read_in_else() },
        Diamond { end: "%9:vgpr_32 = PHI %0, %bb.3, undef %8:vgpr_32, %bb.4", ..read_in_else() },
    ];
    for diamond in diamonds {
        assert_eq!(split(&diamond.body()), []);
    }
}

#[test]
fn a_phi_in_the_end_block_reads_on_the_else_side() {
    let diamond =
        Diamond { end: "%9:vgpr_32 = PHI undef %8:vgpr_32, %bb.3, %0, %bb.4", ..Diamond::default() };
    assert!(optimised(&diamond.body()).contains("%bb.3, %10, %bb.4"));
}

#[test]
fn only_a_register_from_the_same_loop_is_split() {
    let start = "%9:vgpr_32 = COPY %0";
    let diamond =
        Diamond { start, otherwise: "S_NOP 0, implicit %0, implicit %9", is_looped: true, ..read_in_else() };
    assert_eq!(split(&diamond.body()), [(FLOW, 9)]);
}

#[test]
fn undefined_reads_neither_cause_nor_prevent_a_split() {
    let undefined = "S_NOP 0, implicit undef %0";
    assert_eq!(split(&Diamond { otherwise: undefined, ..Diamond::default() }.body()), []);
    assert_eq!(split(&Diamond { flow: undefined, end: undefined, ..read_in_else() }.body()), [(FLOW, 0)]);
}

#[test]
fn debug_reads_neither_cause_nor_prevent_a_split_and_follow_it() {
    let debug = "DBG_VALUE %0, $noreg";
    assert_eq!(split(&Diamond { otherwise: debug, ..Diamond::default() }.body()), []);
    let output =
        optimised(&Diamond { otherwise: &format!("{debug}\n{READ}"), end: debug, ..read_in_else() }.body());
    assert!(output.contains("DBG_VALUE %4") && output.contains(debug), "{output}");
}

#[test]
fn a_register_whose_inactive_lanes_are_read_is_left_alone() {
    let read_lane = "%9:sreg_32 = V_READLANE_B32 %0, 0";
    let whole_wave =
        "%8:vgpr_32 = V_NOT_B32_e32 %0, implicit $exec\n%9:vgpr_32 = STRICT_WWM %8, implicit $exec";
    for reader in [read_lane, whole_wave] {
        assert_eq!(split(&Diamond { otherwise: reader, ..Diamond::default() }.body()), []);
        assert_eq!(split(&Diamond { start: reader, ..read_in_else() }.body()), [(FLOW, 0)]);
    }
}

#[test]
fn unexpected_control_flow_is_skipped() {
    let changes = [
        ("SI_ELSE %2", "SI_ELSE %1"),
        ("successors: %bb.1\n", "successors: %bb.1, %bb.3\n"),
        ("successors: %bb.1\n", "successors: %bb.1, %bb.5\n"),
        ("successors: %bb.3\n", "successors: %bb.3, %bb.4\n"),
        ("successors: %bb.5\n", "successors: %bb.5, %bb.3\n"),
        ("successors: %bb.6\n", "successors: %bb.6, %bb.4\n"),
        ("SI_ELSE %2, %bb.5", "SI_ELSE %2, %bb.3"),
    ];
    let body = read_in_else().body();
    for (old, new) in changes {
        assert!(body.contains(old));
        assert_eq!(split(&body.replace(old, new)), [], "{new}");
    }
}

#[test]
fn a_waterfall_loop_ends_the_registers_that_nothing_later_reads() {
    let body = |after: &str, outer_edge: &str| {
        format!(
            "bb.0:\nsuccessors: %bb.1\n%0:vgpr_32 = IMPLICIT_DEF
            bb.1:\nsuccessors: %bb.2\n%1:vgpr_32 = IMPLICIT_DEF
            bb.2:\nsuccessors: %bb.2, %bb.3\nS_NOP 0, implicit %0, implicit %1
            %2:sreg_64 = S_AND_SAVEEXEC_B64 1, {MASKS}
            $exec = S_XOR_B64_term $exec, %2, implicit-def $scc\nSI_WATERFALL_LOOP %bb.2, implicit $exec
            bb.3:\nsuccessors: %bb.4{outer_edge}\n{after}
            bb.4:\nS_ENDPGM 0"
        )
    };
    assert_eq!(split(&body("", "")), [(2, 0), (2, 1)]);
    assert_eq!(split(&body("S_NOP 0, implicit %1", "")), [(2, 0)]);
    assert_eq!(split(&body("", ", %bb.1")), [(2, 1)], "the outer loop needs %0 again");
    assert_eq!(split(&body("", "").replace("S_XOR_B64_term", "S_XOR_B64")), []);
}

/// Each level's else side holds the next level.
#[test]
fn thousands_of_nested_levels_each_get_their_phi() {
    const DEPTH: usize = 3000;
    let mut body =
        "bb.0:\nsuccessors: %bb.4\n%0:vgpr_32 = IMPLICIT_DEF\n%1:sreg_64 = S_MOV_B64 5\n".to_owned();
    for at in (1..=DEPTH).map(|level| 4 * level) {
        let [then, flow, end, next] = [1, 2, 3, 4].map(|offset| at + offset);
        body += &format!(
            "bb.{at}:\nsuccessors: %bb.{then}, %bb.{flow}\n%{at}:sreg_64 = SI_IF %1, %bb.{flow}, {MASKS}
            bb.{then}:\nsuccessors: %bb.{flow}
            bb.{flow}:\nsuccessors: %bb.{next}, %bb.{end}\n%{flow}:sreg_64 = SI_ELSE %{at}, %bb.{end}, {MASKS}\n"
        );
    }
    body += &format!("bb.{}:\nsuccessors: %bb.{}\n{READ}\n", 4 * DEPTH + 4, 4 * DEPTH + 3);
    for at in (1..=DEPTH).rev().map(|level| 4 * level) {
        body += &format!("bb.{}:\nsuccessors: %bb.{}\nSI_END_CF %{}, {MASKS}\n", at + 3, at - 1, at + 2);
    }
    assert_eq!(optimised(&(body + "bb.3:\nS_ENDPGM 0")).matches(" PHI ").count(), DEPTH);
}
