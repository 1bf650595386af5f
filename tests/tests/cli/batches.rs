//! Shards, resuming, and what one job can do to the others.

use wavelift::batch::{Accept, Batch};
use wavelift::components::Function;
use wavelift::mir::ReadOptions;
use wavelift::{Engine, Pipeline};

use crate::sandbox::Sandbox;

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
fn resuming_redoes_only_what_is_missing_or_stale() {
    let sandbox = Sandbox::new();
    sandbox.run("opt mir -o out --stats run.jsonl").succeeds();
    let whole = sandbox.read("run.jsonl");
    sandbox.write("out/escape.gfx1100.mir", "finished");
    sandbox.shell("rm out/blur* && touch -t 200001010000 out/matmul*").succeeds();
    sandbox
        .run("opt mir -o out --stats run.jsonl --resume")
        .succeeds()
        .says("2 files written, 2 finished earlier");
    assert_eq!(sandbox.read("out/escape.gfx1100.mir"), "finished");
    assert_eq!(sandbox.read("run.jsonl"), whole);

    // Killed between the two records of one module.
    sandbox.write("run.jsonl", &whole[..whole.rfind("hash.gfx1201").unwrap()]);
    sandbox.run("opt mir -o out --stats run.jsonl --resume").succeeds().says("2 files written");
    assert_eq!(sandbox.read("run.jsonl"), whole);
    sandbox.run("opt mir -o out --resume").succeeds().says("0 files written, 4 finished earlier");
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
