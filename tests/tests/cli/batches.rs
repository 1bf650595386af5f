//! Shards, the files that are written, and what one job can do to the others.

use std::os::unix::fs::PermissionsExt;

use wavelift::batch::{Accept, Batch};
use wavelift::components::Function;
use wavelift::mir::ReadOptions;
use wavelift::{Engine, Pipeline};

use crate::sandbox::{BLUR, Sandbox};

#[test]
fn shards_take_each_file_once_wherever_the_folder_lies() {
    let sandbox = Sandbox::new();
    sandbox.shell("cp -r mir elsewhere").succeeds();
    let mut all = Vec::new();
    for shard in 1..=5 {
        sandbox.run(&format!("opt mir -o a{shard} --pass none --shard {shard}/5")).succeeds();
        sandbox.run(&format!("opt elsewhere -o b{shard} --pass none --shard {shard}/5")).succeeds();
        assert_eq!(sandbox.names(&format!("a{shard}")), sandbox.names(&format!("b{shard}")));
        assert!(sandbox.names(&format!("a{shard}")).len() <= 1);
        all.extend(sandbox.names(&format!("a{shard}")));
    }
    all.sort();
    assert_eq!(all, sandbox.names("mir"));
}

#[test]
#[ignore = "needs GNU parallel"]
fn shards_under_gnu_parallel_add_up_to_one_run() {
    let sandbox = Sandbox::new();
    sandbox.run("opt mir -o whole --stats whole.jsonl").succeeds();
    let shards =
        "HOME=$PWD parallel \"$WAVELIFT\" opt mir -o out -j1 --shard {}/3 --stats shard-{}.jsonl ::: 1 2 3";
    sandbox.shell(shards).succeeds();
    assert!(sandbox.contents("out") == sandbox.contents("whole"));
    let compared = sandbox.shell("cat shard-*.jsonl | \"$WAVELIFT\" diff whole.jsonl - --fail-on-regression");
    compared.succeeds().prints("5 (0 helped, 0 hurt, 0 mixed, 5 unchanged)");
}

#[test]
fn shards_in_place_take_each_file_once_though_sizes_change() {
    let sandbox = Sandbox::new();
    let kernel = "name: f\nbody: |\n  bb.0:\n    S_ENDPGM 0\n";
    (0..6).for_each(|number| sandbox.write(&format!("in/{number}.mir"), kernel));
    for shard in ["2/2", "1/2"] {
        sandbox.run(&format!("opt in -o in --in-place --mcpu gfx942 --shard {shard}")).succeeds();
    }
    assert!(sandbox.contents("in").iter().all(|(_, text)| text != kernel.as_bytes()));
}

#[test]
fn an_output_named_zst_is_packed_also_in_place() {
    let sandbox = Sandbox::new();
    let expected = sandbox.run(&format!("opt {BLUR} -o -")).succeeds().stdout;
    let unpacked = |name| zstd::decode_all(&*std::fs::read(sandbox.path(name)).unwrap()).unwrap();
    for (arguments, output) in [
        ("in/k.mir.zst -o out.mir.zst", "out.mir.zst"),
        ("in/k.mir.zst -o in/k.mir.zst --in-place", "in/k.mir.zst"),
        ("in -o in --in-place", "in/k.mir.zst"),
    ] {
        sandbox.write("in/k.mir.zst", zstd::encode_all(sandbox.read(BLUR).as_bytes(), 1).unwrap());
        sandbox.run(&format!("opt {arguments}")).succeeds();
        assert!(unpacked(output) == expected.as_bytes(), "{arguments}");
        assert_eq!(sandbox.names("in"), ["k.mir.zst"]);
    }
    sandbox.run(&format!("opt {BLUR} -o out.mir.zst --resume")).succeeds().says("1 finished earlier");
    sandbox.run("report in -o page.html.zst").succeeds();
    assert!(unpacked("page.html.zst").starts_with(b"<!"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_ending_before_zst_gives_the_form() {
    let sandbox = Sandbox::new();
    sandbox.run("compile ir/escape.gfx1100.ll -o k.o.zst").succeeds();
    assert!(wavelift::batch::read(&sandbox.path("k.o.zst")).unwrap().starts_with(b"\x7fELF"));
}

#[test]
fn a_file_that_is_replaced_keeps_its_mode() {
    let sandbox = Sandbox::new();
    for mode in [0o600, 0o444, 0o775] {
        std::fs::set_permissions(sandbox.path(BLUR), PermissionsExt::from_mode(mode)).unwrap();
        sandbox.run(&format!("opt {BLUR} -o {BLUR} --in-place --pass none")).succeeds();
        assert_eq!(sandbox.path(BLUR).metadata().unwrap().permissions().mode() & 0o777, mode);
    }
}

#[test]
fn a_panic_costs_one_file() {
    let sandbox = Sandbox::new();
    let faulty = |function: bevy_ecs::system::Res<Function>| assert_ne!(function.name, "blur", "planted");
    let engine = Engine::new(Pipeline::none().then("faulty", faulty), ReadOptions::default());
    let batch = Batch::of_inputs(&[sandbox.path("mir")], Accept::Mir).unwrap();
    let results = batch.run(|job| {
        assert!(!job.key().starts_with("hash"), "planted");
        Ok(engine.optimise(&job.read_module()?)?.functions.len())
    });
    let is_planted = |error: wavelift::batch::JobError| error.to_string().contains("planted");
    let results: Vec<_> = results.into_iter().map(|result| result.map_err(is_planted)).collect();
    assert_eq!(results, [Err(true), Ok(1), Err(true), Ok(1)]);
}
