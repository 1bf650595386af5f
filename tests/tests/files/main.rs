//! File tests: each `.mir` in `tests/files` names what to run, and ends with what that must print.
//!
//! ```text
//! # What the test shows.
//! # run: live-ranges gfx908
//! name: ...
//! # expect:
//! # ...
//! ```
//!
//! `WAVELIFT_BLESS=1` rewrites the expectations. Read the difference before you commit it.

mod print;

use std::fs;
use std::path::Path;

use bevy_ecs::world::World;
use walkdir::WalkDir;
use wavelift::Pipeline;
use wavelift::components::Diagnostics;
use wavelift::systems::analysis::Analyses;
use wavelift_tests::mir::{compare, load, verified};

const RUN: &str = "# run: ";
const EXPECT: &str = "# expect:\n";

type Command = (&'static str, fn() -> Pipeline, fn(&World) -> Vec<String>);

const COMMANDS: [Command; 9] = [
    ("live-ranges", Pipeline::pressure, print::live_ranges),
    ("pressure", Pipeline::pressure, print::pressure),
    ("dag", Pipeline::dag, print::dags),
    ("uniformity", uniformity, print::levels),
    ("schedule", || Pipeline::schedule(Default::default()), print::code),
    ("fold-branches", || allocate().up_to("fold-branches").unwrap(), print::code),
    ("allocate", allocate, print::allocation),
    ("fix-sgpr-copies", Pipeline::fix_sgpr_copies, print::code),
    ("vgpr-liverange", Pipeline::vgpr_live_ranges, print::code),
];

fn allocate() -> Pipeline {
    Pipeline::allocate(Default::default())
}

fn uniformity() -> Pipeline {
    Pipeline::none().then("uniformity", |world: &mut World| Analyses::Uniformity.refresh(world))
}

fn run(path: &Path) -> Result<(), String> {
    let text = fs::read_to_string(path).map_err(|error| error.to_string())?;
    let (input, expected) = text.split_once(EXPECT).ok_or("it has no `# expect:`")?;
    let line = input.lines().find_map(|line| line.strip_prefix(RUN)?.split_once(' '));
    let (name, gpu) = line.ok_or("it has no `# run: COMMAND GPU`")?;
    let (_, pipeline, print) =
        COMMANDS.iter().find(|command| command.0 == name).ok_or("its command is unknown")?;

    let mut world = load(gpu, input);
    verified(pipeline()).run(&mut world);
    let notes =
        world.resource::<Diagnostics>().0.iter().map(|it| format!("{:?}: {}", it.severity, it.message));
    let found: String = print(&world).into_iter().chain(notes).map(|line| format!("# {line}\n")).collect();
    if std::env::var_os("WAVELIFT_BLESS").is_some() {
        return fs::write(path, [input, EXPECT, &found].concat()).map_err(|error| error.to_string());
    }
    compare(expected, &found)
}

#[test]
fn each_file_prints_what_it_expects() {
    let entries = WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("files")).sort_by_file_name();
    let mut paths: Vec<_> = entries.into_iter().map(|entry| entry.unwrap().into_path()).collect();
    paths.retain(|path| path.extension().is_some_and(|ending| ending == "mir"));
    assert!(!paths.is_empty());
    let failures: Vec<_> =
        paths.iter().filter_map(|path| Some(format!("{}: {}", path.display(), run(path).err()?))).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
