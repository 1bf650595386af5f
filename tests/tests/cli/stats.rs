//! `--stats` and `diff`.

use wavelift::stats::{Assigned, Record, read_records};

use crate::sandbox::{Ran, Sandbox};

/// Every later release must still read this. It is never to be edited.
const FORMAT_1: &str = include_str!("format-1.jsonl");

fn diff_with(new: &str) -> Ran {
    let sandbox = Sandbox::new();
    sandbox.write("old.jsonl", FORMAT_1);
    sandbox.write("new.jsonl", new);
    sandbox.run("diff old.jsonl new.jsonl --fail-on-regression")
}

#[test]
fn format_1_can_be_read() {
    let records = read_records(FORMAT_1).unwrap();
    assert_eq!(records[0].after.as_ref().unwrap().occupancy, 8);
    assert_eq!(records[1].allocation.unwrap().estimated_time(), 2000.0);
    let untidy = format!("\u{feff}{}", FORMAT_1.replace("}\n", ",\"later\":[1]}\r\n\r\n"));
    assert_eq!(read_records(&untidy).unwrap(), records);
}

#[test]
fn an_unreadable_record_is_named() {
    diff_with(&FORMAT_1.replace("\"format\":1", "\"format\":99"))
        .exits(1)
        .says("new.jsonl: line 1")
        .says("format 99");
    diff_with(&FORMAT_1[..FORMAT_1.len() - 20]).exits(1).says("new.jsonl: line 2");
    diff_with(&FORMAT_1.repeat(2)).exits(1).says("two records for a.mir: scheduled");
}

#[test]
fn each_kind_of_regression_fails_and_a_gain_does_not() {
    let changed = |old, new| diff_with(&FORMAT_1.replace(old, new));
    changed("\"vgpr_spills\":12", "\"vgpr_spills\":2")
        .succeeds()
        .prints("helped (1):")
        .prints("spills 12 -> 2");
    changed("\"issue_cycles\":1000", "\"issue_cycles\":1050").succeeds().prints("2 unchanged");
    changed("\"issue_cycles\":1000", "\"issue_cycles\":1400").exits(1).prints("time x1.20");
    changed("\"occupancy\":8", "\"occupancy\":7").exits(1).prints("a.mir: scheduled: waves 8 -> 7");
    changed("\"occupancy\":5,\"sgpr_spills\":0", "\"occupancy\":6,\"sgpr_spills\":3")
        .exits(1)
        .prints("mixed (1):");
    changed("\"rejected\":false", "\"rejected\":true").exits(1).prints("now rejected");
    changed("\"compiled\"", "\"renamed\"").exits(1).prints("only in the old run (1):\n  b.ll: compiled");
}

#[test]
fn two_real_runs_compare() {
    let sandbox = Sandbox::new();
    sandbox.run("opt mir -o out --pass none --stats old.jsonl").succeeds();
    sandbox.run("opt mir -o out --stats new.jsonl").succeeds();
    sandbox.run("diff old.jsonl new.jsonl --fail-on-regression").succeeds().prints("blur: waves 4 -> ");
    sandbox.run("diff new.jsonl old.jsonl").succeeds().prints("hurt (1):");
}

#[test]
fn a_change_of_allocator_is_listed_and_is_no_regression_by_itself() {
    let sandbox = Sandbox::new();
    let record = read_records(FORMAT_1).unwrap().remove(0);
    let allocated = |vgpr_spills| Record {
        allocated_by: Some("wavelift".to_owned()),
        assigned: Some(Assigned { vgpr: 64, agpr: 0, vgpr_spills }),
        ..record.clone()
    };
    sandbox.write("ours.jsonl", allocated(0).to_line());
    sandbox.write("spilling.jsonl", allocated(5).to_line());
    sandbox.write("theirs.jsonl", allocated(0).allocated_by_llc("it indexes registers").to_line());
    let diff = |files| sandbox.run(&format!("diff {files} --fail-on-regression"));
    let ran = diff("ours.jsonl theirs.jsonl").succeeds();
    let ran = ran.prints("now allocated by llc (1):\n  a.mir: scheduled: it indexes registers");
    let row =
        ran.stdout.lines().find_map(|line| line.strip_prefix("functions allocated by wavelift")).unwrap();
    assert_eq!(Vec::from_iter(row.split_whitespace()), ["1", "0", "-1"]);
    diff("ours.jsonl spilling.jsonl").exits(1).prints("VGPR spills 0 -> 5");
}

#[test]
fn an_empty_file_is_refused_on_either_side() {
    let sandbox = Sandbox::new();
    sandbox.write("run.jsonl", FORMAT_1);
    sandbox.write("empty.jsonl", "\n");
    for files in ["run.jsonl empty.jsonl", "empty.jsonl run.jsonl"] {
        assert_eq!(
            sandbox.run(&format!("diff {files}")).exits(1).says("empty.jsonl: it holds no record").stdout,
            ""
        );
    }
}

#[test]
fn a_build_for_several_gpus_pairs_up_by_gpu() {
    let sandbox = Sandbox::new();
    let line = |gpu: &str, occupancy| {
        let mut record = read_records(FORMAT_1).unwrap().remove(0);
        (record.gpu, record.after.as_mut().unwrap().occupancy) = (gpu.to_owned(), occupancy);
        record.to_line()
    };
    sandbox.write("both.jsonl", line("gfx942", 8) + &line("gfx1100", 16));
    sandbox.write("worse.jsonl", line("gfx1100", 12) + &line("gfx942", 8));
    sandbox.write("one.jsonl", line("gfx942", 8));
    sandbox.write("other.jsonl", line("gfx90a", 7));
    let diff = |files| sandbox.run(&format!("diff {files} --fail-on-regression"));
    diff("both.jsonl worse.jsonl")
        .exits(1)
        .prints("1 unchanged")
        .prints("scheduled (gfx1100): waves 16 -> 12");
    diff("both.jsonl one.jsonl").exits(1).prints("only in the old run (1):\n  a.mir: scheduled (gfx1100)");
    diff("one.jsonl both.jsonl").succeeds().prints("1 unchanged");
    diff("one.jsonl other.jsonl").exits(1).prints("a.mir: scheduled: waves 8 -> 7");
}
