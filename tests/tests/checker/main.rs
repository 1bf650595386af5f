//! The checker: planted faults with their legal twins, and schedules that llc made.

mod against_llc;
mod generated;
mod memory;
mod moving;
mod recomputing;
mod registers;
mod waterfall;

use wavelift::systems::check::{Snapshot, Violation, compare};
use wavelift_tests::mir;

/// What the cases may read: `%v` and `%w` are vectors, `%s` is a scalar, `%p` a pointer and `%m` a lane mask.
const PRELUDE: &str = "bb.0:
    liveins: $vgpr0, $vgpr1, $sgpr0, $sgpr2_sgpr3, $sgpr4_sgpr5, $sgpr8_sgpr9_sgpr10_sgpr11
    %v:vgpr_32 = COPY $vgpr0
    %w:vgpr_32 = COPY $vgpr1
    %s:sreg_32 = COPY $sgpr0
    %p:sgpr_64 = COPY $sgpr2_sgpr3
    %m:sreg_64_xexec = COPY $sgpr4_sgpr5
    %r:sgpr_128 = COPY $sgpr8_sgpr9_sgpr10_sgpr11";

/// Pointers and metadata for memory operands.
const IR: &str = r#"--- |
  @first = addrspace(1) global [8 x i32] undef
  @second = addrspace(1) global [8 x i32] undef
  define amdgpu_kernel void @kernel(ptr addrspace(1) %a, ptr addrspace(1) %b, ptr addrspace(1) noalias %n) {
    ret void
  }
  !0 = distinct !{!0}
  !1 = distinct !{!1, !0}
  !2 = distinct !{!2, !0}
  !3 = !{!1}
  !4 = !{!2}
  !5 = !{!1, !2}
  !10 = !{!"root"}
  !11 = !{!"char", !10, i64 0}
  !12 = !{!"int", !11, i64 0}
  !13 = !{!"float", !11, i64 0}
  !21 = !{!11, !11, i64 0}
  !22 = !{!12, !12, i64 0}
  !23 = !{!13, !13, i64 0}
...
"#;

/// A kernel from lines of MIR, in which `keep X` stores the dword `X` and `keep64 X` a pair.
fn kernel(lines: &[&str]) -> String {
    let store = |width: &str, value: &str| {
        format!(
            "GLOBAL_STORE_{width}_SADDR %v, {value}, %p, 0, 0, implicit $exec :: (store (s32), addrspace 1)"
        )
    };
    let expand = |line: &str| match line.trim().split_once(' ') {
        Some(("keep", value)) => store("DWORD", value),
        Some(("keep64", value)) => store("DWORDX2", value),
        _ => line.to_owned(),
    };
    let body: Vec<_> = lines.iter().flat_map(|text| text.lines()).map(expand).collect();
    let text = mir::kernel("", &format!("{PRELUDE}\n{}\nS_ENDPGM 0", body.join("\n")));
    format!("{IR}{}", text.split_once("...\n").expect("a kernel has an IR module").1)
}

fn check_texts(gpu: &str, before: &str, after: &str) -> Result<(), Violation> {
    compare(&Snapshot::of(&mir::load(gpu, before)), &Snapshot::of(&mir::load(gpu, after)))
}

fn check(before: &[&str], after: &[&str]) -> Result<(), Violation> {
    check_texts("gfx90a", &kernel(before), &kernel(after))
}

#[track_caller]
fn accepts(before: &[&str], after: &[&str]) {
    if let Err(violation) = check(before, after) {
        panic!("rejected: {violation}");
    }
}

#[track_caller]
fn rejects(before: &[&str], after: &[&str], cause: &str) {
    match check(before, after) {
        Ok(()) => panic!("accepted, though it should say: {cause}"),
        Err(violation) => {
            assert!(violation.message.contains(cause), "rejected for another cause: {violation}")
        }
    }
}

/// The lines with line `first` and the next one swapped.
fn swapped<'a>(lines: &[&'a str], first: usize) -> Vec<&'a str> {
    let mut lines = lines.to_vec();
    lines.swap(first, first + 1);
    lines
}

#[track_caller]
fn may_swap(lines: &[&str], first: usize) {
    accepts(lines, &swapped(lines, first));
}

#[track_caller]
fn must_not_swap(lines: &[&str], first: usize, cause: &str) {
    accepts(lines, lines);
    rejects(lines, &swapped(lines, first), cause);
}
