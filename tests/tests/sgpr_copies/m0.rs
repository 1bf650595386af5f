//! Merging and hoisting the settings of `$m0`.

use std::fmt::Write;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wavelift_tests::interpreter::agree_on;

use crate::support::{GFX900, uniform};

const READ: &str = "S_SENDMSG 1, implicit $exec, implicit $m0\n";
const CALL: &str = "SI_CALL_ISEL undef %callee:sreg_64, 0, csr_amdgpu\n";

fn set(value: i32) -> String {
    format!("SI_INIT_M0 {value}, implicit-def $m0\n{READ}")
}

fn diamond(top: &str, left: &str, right: &str, bottom: &str) -> String {
    let branch = "%s:sreg_32 = COPY $sgpr0\nS_CMP_LT_U32 %s, 9, implicit-def $scc\nS_CBRANCH_SCC1 %bb.2, implicit $scc\n";
    format!("{top}{branch}bb.1:\n{left}S_BRANCH %bb.3\nbb.2:\n{right}bb.3:\n{bottom}S_ENDPGM 0")
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_setting_that_changes_nothing_goes() {
    GFX900.check(&diamond(&set(1), &set(1), "", &set(1))).has(1, "SI_INIT_M0");
    GFX900.check(&diamond(&set(1), &set(2), "", &set(1))).has(3, "SI_INIT_M0");
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_call_may_change_the_register() {
    GFX900
        .check(&format!("{}{CALL}{}S_ENDPGM 0", set(1), set(1)))
        .has(2, "SI_INIT_M0")
        .has_run(&["SI_CALL_ISEL", "SI_INIT_M0"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn equal_settings_meet_in_their_dominator() {
    assert_eq!(
        GFX900.check(&diamond("", &set(1), &set(1), "")).has(1, "SI_INIT_M0").opcodes[0],
        "SI_INIT_M0"
    );
    GFX900.check(&diamond(READ, &set(1), &set(1), "")).has(2, "SI_INIT_M0");
    GFX900.check(&diamond(&set(2), &set(1), &set(1), "")).has(3, "SI_INIT_M0");
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_setting_moves_up_to_a_boundary() {
    let body = format!("S_NOP 0\nS_SETPRIO 1\nS_NOP 0\nS_NOP 0\n{}S_ENDPGM 0", set(1));
    GFX900.check(&body).has_run(&["S_SETPRIO", "SI_INIT_M0", "S_NOP"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// Each block may branch anywhere, as a bit of `$m0`'s twin `$sgpr0` says, which is shifted until it runs out.
    #[test]
    fn every_reader_sees_the_same_value(blocks in prop::collection::vec((prop::collection::vec(0..8, 0..3), 0..8usize), 2..8), paths: [u32; 6]) {
        let mut body = String::new();
        for (number, (events, target)) in blocks.iter().enumerate() {
            _ = writeln!(body, "bb.{}:\nliveins: $sgpr0", number + 1);
            body.extend(events.iter().map(|event| match event {
                0 => READ.to_owned(),
                1 => "$m0 = COPY $sgpr0\n".to_owned(),
                _ => set(event % 5 / 3),
            }));
            _ = writeln!(body, "$sgpr0 = S_LSHR_B32 $sgpr0, 1, SCC\nS_BITCMP1_B32 $sgpr0, 0, implicit-def $scc");
            _ = writeln!(body, "S_CBRANCH_SCC1 %bb.{}, implicit $scc", 1 + target % (blocks.len() + 1));
        }
        let before = GFX900.function("f", &format!("{body}bb.{}:\nS_ENDPGM 0", blocks.len() + 1));
        let after = GFX900.fix(&before).unwrap();
        let worlds = [&before, &after].map(|mir| GFX900.load(mir).remove(0));
        for path in paths {
            agree_on(&worlds[0], &worlds[1], &uniform([path; 6])).map_err(|error| TestCaseError::fail(format!("{error}\n{before}\n{after}")))?;
        }
    }
}
