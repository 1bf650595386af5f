//! A `--stats` file that several runs write.

use wavelift::stats::{Log, Record, append, read_records};

use crate::sandbox::{BLUR, Sandbox};

const FORMAT_1: &str = include_str!("format-1.jsonl");

fn records(sandbox: &Sandbox, name: &str) -> Vec<Record> {
    read_records(&String::from_utf8(wavelift::batch::read(&sandbox.path(name)).unwrap()).unwrap()).unwrap()
}

#[test]
fn shards_on_one_file_add_up_to_one_run() {
    let sandbox = Sandbox::new();
    sandbox.run("opt mir -o whole --stats whole.jsonl").succeeds();
    for name in ["shared.jsonl", "shared.jsonl.zst"] {
        let start =
            |shard| sandbox.command(&format!("opt mir -o out -q --shard {shard}/4 --stats {name}")).spawn();
        assert!([1, 2, 3, 4].map(start).into_iter().all(|shard| shard.unwrap().wait().unwrap().success()));
        assert_eq!(records(&sandbox, name), records(&sandbox, "whole.jsonl"));
        assert!(sandbox.contents("out") == sandbox.contents("whole"));
    }
}

#[test]
fn no_run_drops_the_records_of_another() {
    let sandbox = Sandbox::new();
    let foreign = FORMAT_1.replace("}\n", ",\"later\":1}\n");
    sandbox.write("run.jsonl", foreign.trim_end());
    sandbox.run("opt mir -o out --stats run.jsonl").succeeds().says("also holds 2 records from other runs");
    let whole = sandbox.read("run.jsonl");
    assert!(whole.starts_with(&foreign) && whole.lines().count() == 7);
    for (arguments, status) in [
        ("mir", 0),
        ("mir --shard 2/4", 0),
        ("mir --resume --shard 1/4", 0),
        (BLUR, 0),
        ("mistyped", 1),
        ("mistyped --resume", 1),
        ("mistyped/blur.gfx942.mir", 1),
    ] {
        sandbox.run(&format!("opt {arguments} -o out --stats run.jsonl")).exits(status);
        assert_eq!(sandbox.read("run.jsonl"), whole, "{arguments}");
    }
    sandbox.run(&format!("opt mir -o {BLUR}/out --stats run.jsonl")).exits(1).says("4 failed");
    assert_eq!(sandbox.read("run.jsonl"), whole);
}

#[test]
fn a_run_replaces_its_own_inputs_records_for_its_own_gpu() {
    let sandbox = Sandbox::new();
    let run = |function: &str, instruction: &str, gpu: &str| {
        sandbox.write("k.mir", format!("name: {function}\nbody: |\n  bb.0:\n    {instruction} 0\n"));
        sandbox.run(&format!("opt k.mir -o out.mir --mcpu {gpu} --stats run.jsonl"));
        let records = records(&sandbox, "run.jsonl");
        records.iter().map(|record| format!("{} {}", record.function, record.gpu)).collect::<Vec<_>>()
    };
    assert_eq!(run("old", "S_ENDPGM", "gfx942"), ["old gfx942"]);
    assert_eq!(run("old", "S_ENDPGM", "gfx908"), ["old gfx908", "old gfx942"]);
    assert_eq!(run("new", "S_ENDPGM", "gfx942"), ["old gfx908", "new gfx942"]);
    assert_eq!(run("new", "%0 = (", "gfx908"), ["new gfx942"]);
}

#[test]
fn a_file_of_something_else_is_left_as_it_is() {
    let sandbox = Sandbox::new();
    for text in ["notes\n", "notes", "{\"shared\": 1}", "{\"a\": [", &FORMAT_1.replace(":1,", ":99,")] {
        sandbox.write("other", text);
        sandbox.run("opt mir -o out --stats other").exits(1).says("other: line 1");
        assert_eq!(sandbox.read("other"), text);
    }
    assert!(sandbox.names("out").is_empty());
}

/// The plugin appends, while runs that end replace the file.
#[test]
fn nothing_is_lost_between_appending_and_replacing() {
    const ROUNDS: usize = 60;
    let sandbox = Sandbox::new();
    let path = &sandbox.path("run.jsonl");
    let record = |file: &String| [Record { file: file.clone(), ..read_records(FORMAT_1).unwrap().remove(0) }];
    std::thread::scope(|scope| {
        for writer in 0..4 {
            scope.spawn(move || {
                for file in (0..ROUNDS).map(|round| format!("{writer}-{round}")) {
                    if writer < 2 {
                        append(path, &record(&file)).unwrap();
                        std::thread::yield_now();
                    } else {
                        let log = Log::open(path).unwrap();
                        log.add(&file, &record(&file)).unwrap();
                        log.finish().unwrap();
                    }
                }
            });
        }
    });
    assert_eq!(records(&sandbox, "run.jsonl").len(), 4 * ROUNDS);
}
