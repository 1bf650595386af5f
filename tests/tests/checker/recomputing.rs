//! The rules for recomputed values. In each case `%a` is the original and `%c` its copy.

use crate::{accepts, rejects};

const SUM: &str = "%a:vgpr_32 = V_ADD_U32_e32 %s, %v, implicit $exec";
const INVERSE: &str = "%a:vgpr_32 = V_NOT_B32_e32 %v, implicit $exec";
const MASK: &str = "%a:sreg_64_xexec = V_CMP_LT_U32_e64 %v, %w, implicit $exec";
const PICK: &str = "%b:vgpr_32 = V_CNDMASK_B32_e64 0, 0, 0, 1, %a, implicit $exec\nkeep %b";
pub const STEP: &str = "%s:sreg_32 = S_ADD_I32 %s, 1, implicit-def dead $scc";

pub const IF: &str = "%e:sreg_64 = COPY $exec, implicit-def $exec
    %t:sreg_64 = S_AND_B64 %e, %m, implicit-def dead $scc
    $exec = S_MOV_B64_term %t
    S_CBRANCH_EXECZ %bb.2, implicit $exec
    bb.1:";
pub const END_IF: &str = "bb.2:\n$exec = S_OR_B64 $exec, %e, implicit-def $scc";
pub const LOOP: &str = "%done:sreg_64 = S_MOV_B64 0\nbb.1:";
pub const UNIFORM_END: &str =
    "S_CMP_LT_U32 %s, 9, implicit-def $scc\nS_CBRANCH_SCC1 %bb.1, implicit $scc\nbb.2:";
pub const DIVERGENT_END: &str = "%out:sreg_64 = V_CMP_GT_U32_e64 %s, %w, implicit $exec
    %done:sreg_64 = S_OR_B64 %out, %done, implicit-def $scc
    $exec = S_ANDN2_B64_term $exec, %done, implicit-def $scc
    S_CBRANCH_EXECNZ %bb.1, implicit $exec
    bb.2:
    $exec = S_OR_B64 $exec, %done, implicit-def $scc";

/// A function, and the same with `original` recomputed at the end of `between`.
struct Sinking<'a> {
    start: &'a [&'a str],
    original: &'a str,
    between: &'a [&'a str],
    users: &'a [&'a str],
}

fn sinking<'a>(start: &'a [&str], original: &'a str, between: &'a [&str], users: &'a [&str]) -> Sinking<'a> {
    Sinking { start, original, between, users }
}

impl Sinking<'_> {
    /// Runs `check` with the original deleted, and with it left in place.
    #[track_caller]
    fn run(&self, check: impl Fn(&[&str], &[&str])) {
        let copied = [&[self.original], self.users].concat().join("\n").replace("%a", "%c");
        let before = [self.start, &[self.original], self.between, self.users].concat();
        check(&before, &[self.start, self.between, &[&copied]].concat());
        check(&before, &[self.start, &[self.original], self.between, &[&copied]].concat());
    }

    #[track_caller]
    fn is_accepted(&self) {
        self.run(accepts);
    }

    #[track_caller]
    fn is_rejected(&self, cause: &str) {
        self.run(|before, after| rejects(before, after, cause));
    }
}

#[test]
fn operands_must_hold_the_same_values() {
    sinking(&[], SUM, &["bb.1:"], &["keep %a"]).is_accepted();
    sinking(&[], SUM, &[STEP, "bb.1:"], &["keep %a"]).is_rejected("reads %s");
    let branch = "S_CBRANCH_SCC1 %bb.2, implicit undef $scc\nbb.1:";
    sinking(&[], SUM, &[branch, STEP, "bb.2:"], &["keep %a"]).is_rejected("reads %s");
    sinking(&[branch, STEP, "bb.2:"], SUM, &["bb.3:"], &["keep %a"]).is_accepted();
}

#[test]
fn iterations_are_not_confused() {
    // Into a loop that changes the operand, even after the copy.
    sinking(&[], SUM, &[LOOP], &["keep %a", STEP, UNIFORM_END]).is_rejected("reads %s");
    sinking(&[STEP], SUM, &[LOOP], &["keep %a", UNIFORM_END]).is_accepted();
    // Out of one, where the operand has moved on or has not.
    sinking(&[LOOP], SUM, &[STEP, UNIFORM_END], &["keep %a"]).is_rejected("reads %s");
    sinking(&[LOOP, STEP], SUM, &[UNIFORM_END], &["keep %a"]).is_accepted();
    // The user reads the value of the iteration before.
    let copy = SUM.replace("%a", "%c");
    let before = [SUM, LOOP, STEP, "keep %a", SUM, UNIFORM_END];
    rejects(&before, &[SUM, LOOP, STEP, &copy, "keep %c", SUM, UNIFORM_END], "the value on entry to bb.1");
    accepts(&before, &[SUM, LOOP, STEP, "keep %a", &copy, SUM, UNIFORM_END]);
}

#[test]
fn chains_with_ties_and_several_results() {
    let chain = "%a0:vgpr_32, %a1:sreg_64_xexec = V_ADD_CO_U32_e64 %s, %v, 0, implicit $exec
        %a2:vgpr_32, dead %a3:sreg_64_xexec = V_ADDC_U32_e64 0, %w, %a1, 0, implicit $exec
        %a2:vgpr_32 = nofpexcept V_FMAC_F32_e32 %a0, %v, %a2, implicit $mode, implicit $exec";
    sinking(&[], chain, &[IF], &["keep %a2", END_IF]).is_accepted();
    let untied = chain.replace("%a2:vgpr_32 = nofp", "%c:vgpr_32 = nofp");
    rejects(&[chain, "keep %a2"], &[&untied, "keep %c"], "tied operand");
}

#[test]
fn parts_of_registers() {
    let parts = "undef %a.sub2:vreg_128_align2 = V_NOT_B32_e32 %v, implicit $exec
        %a.sub3:vreg_128_align2 = V_NOT_B32_e32 %w, implicit $exec";
    let high = "%c:vgpr_32 = V_NOT_B32_e32 %w, implicit $exec";
    accepts(&[parts, "bb.1:", "keep %a.sub3"], &["bb.1:", high, "keep %c"]);
    rejects(&[parts, "bb.1:", "keep %a.sub2"], &["bb.1:", high, "keep %c"], "reads %w");
    let pair = parts.replace("%a.sub2", "%c.sub0").replace("%a.sub3", "%c.sub1").replace("128", "64");
    accepts(&[parts, "bb.1:", "keep64 %a.sub2_sub3"], &["bb.1:", &pair, "keep64 %c"]);
    let whole = ["%a:vreg_64_align2 = COPY %p", "bb.1:", "keep %a.sub1"];
    accepts(&whole, &["bb.1:", "%c:vgpr_32 = COPY %p.sub1", "keep %c"]);
    rejects(&whole, &["bb.1:", "%c:vgpr_32 = COPY %p.sub0", "keep %c"], "another part");
}

#[test]
fn narrower_scalar_loads() {
    let wide =
        "early-clobber %a:sgpr_256 = S_LOAD_DWORDX8_IMM_ec %p, 16, 0 :: (invariant load (s256), addrspace 4)";
    let before = [wide, "bb.1:", "%b:vreg_64_align2 = COPY %a.sub2_sub3", "keep64 %b"];
    let after = |offset| {
        format!(
            "bb.1:\n%c:sreg_64_xexec = S_LOAD_DWORDX2_IMM %p, {offset}, 0 :: (invariant load (s64), addrspace 4)
             %b:vreg_64_align2 = COPY %c\nkeep64 %b"
        )
    };
    accepts(&before, &[&after(24)]);
    rejects(&before, &[&after(20)], "reads %c");
    rejects(&before, &[&after(24).replace("IMM %p", "IMM %r.sub0_sub1")], "reads %r.sub0_sub1");
    // A scaled offset counts in units of the load's width.
    let by_register = |text: &str, policy: &str| {
        let text = text.replace("IMM_ec %p,", "SGPR_IMM_ec %p, %s,").replace("IMM %p,", "SGPR_IMM %p, %s,");
        text.replace("0 ::", policy)
    };
    let (before, after) = (before.join("\n"), after(24));
    accepts(&[&by_register(&before, "0 ::")], &[&by_register(&after, "0 ::")]);
    rejects(&[&by_register(&before, "2048 ::")], &[&by_register(&after, "2048 ::")], "reads %c");
}

#[test]
fn loads_must_be_invariant_and_dominated() {
    let load =
        "%a:vgpr_32 = GLOBAL_LOAD_DWORD_SADDR %p, %v, 0, 0, implicit $exec :: (load (s32), addrspace 1)";
    let invariant = load.replace("(load", "(invariant load");
    sinking(&[], &invariant, &["S_BARRIER", IF], &["keep %a", END_IF]).is_accepted();
    sinking(&[], load, &["bb.1:"], &["keep %a"]).is_rejected("GLOBAL_LOAD_DWORD_SADDR");
    rejects(&[IF, &invariant, "keep %a", END_IF], &[&invariant, IF, "keep %a", END_IF], "may fault");
}

#[test]
fn a_copy_of_a_load_that_only_dead_code_reads_must_not_fault_either() {
    let load = "%a:vgpr_32 = GLOBAL_LOAD_DWORD_SADDR %p, %v, 0, 0, implicit $exec :: (invariant load (s32), addrspace 1)";
    let (copy, dead) = (load.replace("%a", "%c"), "%b:vgpr_32 = V_NOT_B32_e32 %a, implicit $exec");
    let served = dead.replace("%a", "%c");
    let before = [load, "keep %a", IF, dead, END_IF];
    accepts(&before, &[load, "keep %a", IF, &copy, &served, END_IF]);
    rejects(&before, &[load, "keep %a", IF, &copy.replace("%v", "%w"), &served, END_IF], "reads %w");
    rejects(&before, &[load, "keep %a", IF, &copy.replace("%v, 0", "%v, 4"), &served, END_IF], "may fault");
    rejects(&[IF, load, "keep %a", END_IF], &[IF, load, "keep %a", END_IF, &copy], "may fault");

    let wide = "%a:sgpr_128 = S_LOAD_DWORDX4_IMM %p, 16, 0 :: (invariant load (s128), addrspace 4)";
    let part = |at| {
        format!(
            "bb.1:\n%c:sreg_32_xm0_xexec = S_LOAD_DWORD_IMM %p, {at}, 0 :: (invariant load (s32), addrspace 4)"
        )
    };
    accepts(&[wide, "bb.1:"], &[wide, &part(28)]);
    rejects(&[wide, "bb.1:"], &[wide, &part(32)], "may fault");
}

#[test]
fn mode_must_be_the_same() {
    let product = "%a:vgpr_32 = nofpexcept V_MUL_F32_e32 %v, %w, implicit $mode, implicit $exec";
    let set = "S_SETREG_IMM32_B32 3, 2049, implicit-def $mode, implicit $mode";
    sinking(&[], product, &[set], &["keep %a"]).is_rejected("reads $mode");
    sinking(&[set], product, &["bb.1:"], &["keep %a"]).is_accepted();
    sinking(&[], SUM, &[set], &["keep %a"]).is_accepted();
}

#[test]
fn cross_lane_instructions_and_physical_reads_stay() {
    let first = "%a:sreg_32_xm0 = V_READFIRSTLANE_B32 %v, implicit $exec";
    let user = "%b:vgpr_32 = COPY %a\nkeep %b";
    sinking(&[], first, &["bb.1:"], &[user]).is_rejected("works across lanes");
    let twice = format!("{first}\n{user}\n{}", format!("{first}\n{user}").replace("%a", "%c"));
    rejects(&[first, user, user], &[&twice], "works across lanes");
    sinking(&[], "%a:sreg_32 = COPY $m0", &["bb.1:"], &[user]).is_rejected("reads $m0, and cannot");
    sinking(&[], "%a:sreg_32 = COPY $exec_lo", &["bb.1:"], &[user]).is_accepted();
    sinking(&[], "%a:sreg_32 = COPY $exec_lo", &[IF], &[user, END_IF]).is_rejected("reads $exec_lo");
}

#[test]
fn another_exec_needs_a_reader_by_lane() {
    sinking(&[], SUM, &[IF], &["keep %a", END_IF]).is_accepted();
    for user in [
        "%x:sreg_32_xm0 = V_READLANE_B32 %a, 0\n%b:vgpr_32 = COPY %x",
        "%b:vgpr_32 = V_MOV_B32_dpp undef %b, %a, 1, 15, 15, 0, implicit $exec",
        "%b:vgpr_32 = DS_BPERMUTE_B32 %v, %a, 0, implicit $exec",
        "%b:vgpr_32 = COPY %v\nINLINEASM &\"\", 1, 9, %a",
    ] {
        sinking(&[], SUM, &[IF], &[user, "keep %b", END_IF]).is_rejected("does not read it lane by lane");
        sinking(&[], SUM, &["bb.1:"], &[user, "keep %b"]).is_accepted();
    }
}

#[test]
fn lane_masks() {
    sinking(&[], MASK, &[IF], &[PICK, END_IF]).is_accepted();
    let count = "%x:sreg_32 = S_BCNT1_I32_B64 %a, implicit-def dead $scc\n%b:vgpr_32 = COPY %x\nkeep %b";
    sinking(&[], MASK, &[IF], &[count, END_IF]).is_rejected("does not read it lane by lane");
    let as_data = "%b:vgpr_32 = V_CNDMASK_B32_e64 0, %a.sub0, 0, 1, %m, implicit $exec\nkeep %b";
    sinking(&[], MASK, &[IF], &[as_data, END_IF]).is_rejected("does not read it lane by lane");
    sinking(&[LOOP, STEP], MASK, &[DIVERGENT_END], &[PICK]).is_rejected("outside the divergent loop");
    sinking(&[], MASK, &[LOOP, STEP], &[PICK, DIVERGENT_END]).is_accepted();
}

#[test]
fn a_copy_must_cover_its_readers_lanes() {
    // Lanes only leave on the way into a branch or a loop, and come back no further than they were.
    sinking(&[], SUM, &["S_SETPRIO 0"], &[IF, "keep %a", END_IF, "keep %a"]).is_accepted();
    sinking(&[], INVERSE, &[LOOP], &["keep %a", STEP, DIVERGENT_END]).is_accepted();
    let inner = IF.replace("%e:", "%f:").replace("%e,", "%f,").replace("%t", "%u").replace("bb.1", "bb.5");
    let (inner, inner_end) =
        (inner.replace("bb.2", "bb.6"), END_IF.replace("%e,", "%f,").replace("bb.2", "bb.6"));
    sinking(&[], SUM, &[IF], &[&inner, "keep %a", &inner_end, "keep %a", END_IF]).is_accepted();
    let (repeat, until) =
        (LOOP.replace("bb.1", "bb.5"), DIVERGENT_END.replace("bb.1", "bb.5").replace("bb.2", "bb.6"));
    sinking(&[], INVERSE, &[IF], &[&repeat, STEP, "keep %a", &until, "keep %a", END_IF]).is_accepted();
    // Ahead of the write that brings the lanes back.
    let (join, restore) = END_IF.split_once('\n').expect("two lines");
    sinking(&[], SUM, &[IF, join], &[restore, "keep %a"]).is_rejected("may lack lanes");
    sinking(&[], INVERSE, &[LOOP], &[STEP, DIVERGENT_END, "keep %a"]).is_rejected("may lack lanes");
}

#[test]
fn values_that_leave_a_divergent_loop() {
    sinking(&[LOOP, STEP], SUM, &[DIVERGENT_END], &["keep %a"])
        .is_rejected("a scalar that changes in the loop");
    let scaled =
        format!("%a0:sreg_32 = S_LSHL_B32 %s, 2, implicit-def dead $scc\n{}", SUM.replace("%s", "%a0"));
    sinking(&[LOOP, STEP], &scaled, &[DIVERGENT_END], &["keep %a"]).is_rejected("a scalar that changes");
    let of_vectors = "%a:vgpr_32 = V_ADD_U32_e32 %p.sub0, %x, implicit $exec";
    sinking(&[LOOP, STEP, "%x:vgpr_32 = COPY %s"], of_vectors, &[DIVERGENT_END], &["keep %a"]).is_accepted();
}

#[test]
fn whole_wave_code_forbids_vector_copies() {
    let scalar = "%a:sreg_32 = S_MOV_B32 7";
    for opcode in ["STRICT_WWM", "WQM", "SOFT_WQM", "STRICT_WQM"] {
        let marker = format!("%x:vgpr_32 = {opcode} %w, implicit $exec\nkeep %x");
        sinking(&[&marker], SUM, &["bb.1:"], &["keep %a"]).is_rejected("whole-wave or whole-quad");
        sinking(&[&marker], scalar, &["bb.1:"], &["%b:vgpr_32 = COPY %a\nkeep %b"]).is_accepted();
    }
}

#[test]
fn a_copy_must_not_clobber_a_live_condition() {
    let original = "%a:sreg_32 = S_LSHL_B32 %s, 2, implicit-def dead $scc";
    let compare = "S_CMP_EQ_U32 %s, 0, implicit-def $scc";
    let select = "%x:sreg_32 = S_CSELECT_B32 %a, 0, implicit $scc\n%b:vgpr_32 = COPY %x\nkeep %b";
    sinking(&[], original, &["bb.1:", compare], &[select]).is_rejected("reads $scc");
    sinking(&[], original, &["bb.1:"], &[compare, select]).is_accepted();
    let sum = "%a:vgpr_32 = V_ADD_CO_U32_e32 %s, %v, implicit-def dead $vcc, implicit $exec";
    let pick = "%b:vgpr_32 = V_CNDMASK_B32_e32 0, %a, implicit $vcc, implicit $exec\nkeep %b";
    sinking(&[], sum, &["bb.1:", "$vcc = COPY %m"], &[pick]).is_rejected("reads $vcc");
    sinking(&[], sum, &["bb.1:"], &["$vcc = COPY %m", pick]).is_accepted();
}

#[test]
fn thousands_of_blocks() {
    let branch = |index: usize| {
        let renamed = |text: &str| {
            let blocks =
                text.replace("bb.2", &format!("bb.#{index}2")).replace("bb.1", &format!("bb.#{index}1"));
            blocks.replace('#', "1").replace("%e", &format!("%e{index}")).replace("%t", &format!("%t{index}"))
        };
        [renamed(IF), "keep %a".to_owned(), renamed(END_IF)].join("\n")
    };
    let branches: Vec<_> = (0..3000).map(branch).collect();
    sinking(&[], SUM, &["S_SETPRIO 0"], &[&branches.join("\n")]).is_accepted();
}
