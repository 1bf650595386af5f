//! `pressure`, `check` and `dag`.

use serde_json::json;

use crate::sandbox::{BLUR, MATMUL, Sandbox, kernel_with_awkward_name};

#[test]
fn pressure_names_the_limit_and_the_way_to_the_next_wave() {
    let sandbox = Sandbox::new();
    let text = "102 VGPRs, 20 SGPRs; occupancy 4, limited by VGPRs; 6 VGPRs fewer would raise it";
    sandbox.run(&format!("pressure {BLUR}")).succeeds().prints(text);
    let all = sandbox.run("pressure mir --json --instructions -j3").succeeds().json_lines();
    let names: Vec<_> = all.iter().map(|function| &function["function"]).collect();
    assert_eq!(names, ["blur", "escape", "mix", "hash", "matmul"]);
    let figures =
        ["file", "max_sgpr", "max_vgpr", "max_agpr", "occupancy", "limited_by"].map(|key| &all[0][key]);
    assert_eq!(json!(figures), json!([BLUR, 20, 102, 0, 4, "vgpr"]));
    assert_eq!(
        all[0]["instructions"].as_array().unwrap().iter().map(|row| row["vgpr"].as_u64()).max(),
        Some(Some(102))
    );
    assert_eq!(sandbox.run(&format!("pressure missing.mir {BLUR} --json")).exits(1).json_lines().len(), 1);
}

#[test]
fn check_accepts_a_schedule_and_refuses_a_change() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("opt {BLUR} -o good.mir")).succeeds();
    sandbox.run(&format!("check {BLUR} good.mir")).succeeds().prints("ok: 1 function");
    sandbox.write(
        "bad.mir",
        sandbox.read("good.mir").replacen(", 16, 0, implicit $exec", ", 20, 0, implicit $exec", 1),
    );
    sandbox.run(&format!("check {BLUR} bad.mir")).exits(1).says("GLOBAL_LOAD").says("bad.mir:");
    sandbox.run(&format!("check {BLUR} {MATMUL}")).exits(1).says("`blur` is missing").says("`matmul` is new");
}

#[test]
fn dag_draws_typed_edges() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("dag {MATMUL} --function matmul")).succeeds().prints("\"data ").prints("\"barrier ");
    sandbox.run("dag mir/hash.gfx1201.mir").exits(2).says("mix, hash");
    sandbox.run("dag mir/hash.gfx1201.mir --function other").exits(1).says("mix, hash");
    sandbox.run(&format!("dag {MATMUL} --block 99")).exits(1).says("no bb.99");
}

#[test]
#[ignore = "needs Graphviz"]
fn a_name_stays_text_in_graphviz() {
    let (sandbox, (name, mir)) = (Sandbox::new(), kernel_with_awkward_name());
    sandbox.write("in.mir", mir);
    let drawn = sandbox.shell("\"$WAVELIFT\" dag in.mir --mcpu gfx942 | dot -Tsvg").succeeds();
    drawn
        .prints(&name.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;"));
}
