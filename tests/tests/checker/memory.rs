//! Faults in the order of accesses and barriers.

use crate::{may_swap, must_not_swap, rejects};

const MEETS: &str = "may touch the same memory";
const BARRIER: &str = "a barrier must keep its order";

fn store(address: &str, offset: i32, memory: &str) -> String {
    format!("GLOBAL_STORE_DWORD_SADDR {address}, %w, %p, {offset}, 0, implicit $exec :: ({memory})")
}

fn load(address: &str, offset: i32, memory: &str) -> String {
    format!("%a:vgpr_32 = GLOBAL_LOAD_DWORD_SADDR %p, {address}, {offset}, 0, implicit $exec :: ({memory})")
}

fn plain_store() -> String {
    store("%v", 0, "store (s32), addrspace 1")
}

/// Checks both orders of a store and a load at unrelated addresses, with these memory operands.
#[track_caller]
fn assert_meeting(stored: &str, loaded: &str, meets: bool) {
    let (store, load) =
        (store("%v", 0, &format!("store (s32){stored}")), load("%w", 0, &format!("load (s32){loaded}")));
    for lines in [[&store, &load, "keep %a"], [&load, &store, "keep %a"]] {
        if meets { must_not_swap(&lines, 0, MEETS) } else { may_swap(&lines, 0) }
    }
}

#[test]
fn stores_keep_their_order_and_loads_need_not() {
    must_not_swap(&[&plain_store(), &store("%w", 4, "store (s32), addrspace 1")], 0, MEETS);
    must_not_swap(&["keep %v", "keep %w"], 0, "reads %w");
    let first = load("%v", 0, "load (s32), addrspace 1");
    may_swap(&[&first, &first.replace("%a", "%b"), "keep %a", "keep %b"], 0);
}

#[test]
fn address_spaces() {
    for (stored, loaded, meets) in
        [(1, 1, true), (1, 3, false), (0, 3, true), (0, 5, true), (0, 2, false), (1, 7, true), (5, 8, false)]
    {
        assert_meeting(&format!(", addrspace {stored}"), &format!(", addrspace {loaded}"), meets);
    }
}

#[test]
fn pointers_and_objects() {
    for (stored, loaded, meets) in [
        ("%ir.a", "%ir.a + 4", false),
        ("%ir.a", "%ir.a + 2", true),
        ("%ir.a", "%ir.b + 4", true),
        ("%ir.a", "%ir.n", false),
        ("%ir.n", "%ir.n", true),
        ("@first", "@second", false),
        ("@first", "%ir.a", true),
        ("@first", "%ir.n", false),
    ] {
        assert_meeting(
            &format!(" into {stored}, addrspace 1"),
            &format!(" from {loaded}, addrspace 1"),
            meets,
        );
    }
    assert_meeting(" into %ir.n, addrspace 1", ", addrspace 1", true);
}

#[test]
fn scopes_and_types() {
    for (stored, loaded, meets) in [
        ("!alias.scope !3", "!noalias !3", false),
        ("!noalias !5", "!alias.scope !4", false),
        ("!alias.scope !3", "!noalias !4", true),
        ("!alias.scope !5", "!noalias !4", true),
        ("!tbaa !22", "!tbaa !23", false),
        ("!tbaa !22", "!tbaa !22", true),
        ("!tbaa !21", "!tbaa !23", true),
    ] {
        assert_meeting(&format!(", {stored}, addrspace 1"), &format!(", {loaded}, addrspace 1"), meets);
    }
}

#[test]
fn offsets_from_the_same_values() {
    let near = |offset| load("%v", offset, "load (s32), addrspace 1");
    may_swap(&[&plain_store(), &near(4), "keep %a"], 0);
    must_not_swap(&[&plain_store(), &near(3), "keep %a"], 0, MEETS);
    // The register is the same, but its value is not.
    let (old, step) = ("%o:vgpr_32 = COPY %v", "%v:vgpr_32 = V_ADD_U32_e32 -4, %v, implicit $exec");
    let by_old = store("%o", 0, "store (s32), addrspace 1");
    rejects(&[old, &by_old, step, &near(4), "keep %a"], &[old, step, &near(4), &by_old, "keep %a"], MEETS);
}

#[test]
fn local_pairs() {
    let pair = |opcode: &str| {
        let memory = "(store (s32), addrspace 3), (store (s32), addrspace 3)";
        format!("{opcode} %v, %w, %w, 0, 2, 0, implicit $exec :: {memory}")
    };
    let read = |offset| {
        format!("%a:vgpr_32 = DS_READ_B32_gfx9 %v, {offset}, 0, implicit $exec :: (load (s32), addrspace 3)")
    };
    may_swap(&[&pair("DS_WRITE2_B32_gfx9"), &read(4), "keep %a"], 0);
    must_not_swap(&[&pair("DS_WRITE2_B32_gfx9"), &read(8), "keep %a"], 0, MEETS);
    may_swap(&[&pair("DS_WRITE2ST64_B32_gfx9"), &read(8), "keep %a"], 0);
    must_not_swap(&[&pair("DS_WRITE2ST64_B32_gfx9"), &read(512), "keep %a"], 0, MEETS);
}

#[test]
fn buffer_modes() {
    let write =
        "BUFFER_STORE_DWORD_OFFEN %w, %v, %r, 0, 0, 0, 0, implicit $exec :: (store (s32), addrspace 8)";
    let read = "%a:vgpr_32 = BUFFER_LOAD_DWORD_OFFEN %v, %r, 0, 4, 0, 0, implicit $exec :: (load (s32), addrspace 8)";
    may_swap(&[write, read, "keep %a"], 0);
    must_not_swap(&[write, &read.replace("OFFEN", "IDXEN"), "keep %a"], 0, MEETS);
    must_not_swap(&[write, &read.replace("%r, 0", "%r, %s"), "keep %a"], 0, MEETS);
}

#[test]
fn barriers() {
    let local = "DS_WRITE_B32_gfx9 %v, %w, 0, 0, implicit $exec";
    let volatile = format!("{local} :: (volatile store (s32), addrspace 3)");
    let atomic = format!("{local} :: (store release (s32), addrspace 3)");
    for barrier in ["S_BARRIER", "ATOMIC_FENCE 4, 2", "INLINEASM &\"\", 1", local, &volatile, &atomic] {
        must_not_swap(&[barrier, &plain_store()], 0, BARRIER);
        must_not_swap(&[&load("%v", 0, "load (s32), addrspace 1"), barrier, "keep %a"], 0, BARRIER);
        must_not_swap(&[barrier, "S_SLEEP 1"], 0, BARRIER);
        may_swap(&[barrier, "%a:vgpr_32 = V_NOT_B32_e32 %v, implicit $exec", "keep %a"], 0);
    }
    may_swap(&["INLINEASM &\"\", 0", &plain_store()], 0);
    may_swap(&["SCHED_BARRIER 1", &plain_store()], 0);
    must_not_swap(&["SCHED_BARRIER 0", &plain_store()], 0, "crossed a scheduling boundary");
}

#[test]
fn floating_point_exceptions() {
    let product = "%a:vgpr_32 = V_MUL_F32_e32 %v, %w, implicit $mode, implicit $exec";
    must_not_swap(&[product, "S_BARRIER", "keep %a"], 0, BARRIER);
    rejects(&[product], &[], "is missing");
    may_swap(&[&product.replace("= ", "= nofpexcept "), "S_BARRIER", "keep %a"], 0);
    may_swap(&[product, &plain_store(), "keep %a"], 0);
}

#[test]
fn invariant_loads() {
    let invariant = load("%w", 0, "invariant load (s32), addrspace 1");
    may_swap(&[&plain_store(), &invariant, "keep %a"], 0);
    may_swap(&[&plain_store(), &load("%w", 0, "load (s32), addrspace 4"), "keep %a"], 0);
    must_not_swap(&["S_BARRIER", &invariant, "keep %a"], 0, "may fault");
    must_not_swap(&["S_BARRIER", &invariant], 0, "may fault");
    may_swap(&["S_BARRIER", &invariant.replace("(inv", "(dereferenceable inv"), "keep %a"], 0);
    rejects(&[], &[&invariant], "may fault");
    rejects(
        &[&invariant, "keep %a"],
        &[&invariant.replace("(inv", "(dereferenceable inv"), "keep %a"],
        "other memory",
    );
}

/// Every pair changes places, which a test of each pair would not get through.
#[test]
fn a_huge_block_in_reverse() {
    let access = |index: i32| match index % 3 {
        0 => store("%v", 4 * index, "store (s32), addrspace 1"),
        1 => load("%v", 4 * index, "load (s32), addrspace 1").replace("%a", &format!("%{index}")),
        _ => {
            format!("DS_WRITE_B8_gfx9 %w, %v, {}, 0, implicit $exec :: (store (s8), addrspace 3)", index / 3)
        }
    };
    let mut lines: Vec<_> = (0..100_000).map(access).collect();
    let run = |lines: &[String]| {
        let forward: Vec<_> = lines.iter().map(String::as_str).collect();
        let backward = Vec::from_iter(forward.iter().rev().copied());
        // Only gfx12 has room for so many offsets.
        crate::check_texts("gfx1201", &crate::kernel(&forward), &crate::kernel(&backward))
    };
    assert_eq!(run(&lines), Ok(()));
    lines[70_000] = store("%v", 4 * 30_000 + 2, "store (s32), addrspace 1");
    assert!(run(&lines).is_err_and(|violation| violation.message.contains(MEETS)));
}
