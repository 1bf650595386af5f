//! Each system by itself. It runs in its place in the pipeline, and only its own CPU time counts.

use std::hint::black_box;
use std::time::Duration;

use criterion::Criterion;
use wavelift::bevy_ecs::prelude::*;
use wavelift::components::{Diagnostics, Operand, Pressure, ReadFunction};
use wavelift::mir::{self, Module};
use wavelift::stats::Timings;
use wavelift::systems::checkpoint::Checkpoint;
use wavelift::systems::edit::Editor;
use wavelift::systems::{edit, floor, flow, undef_writes, uniformity};
use wavelift::{Pipeline, Worker};
use wavelift_bench::{ALLOCATION_CHECKER, Pass, allocation_steps};

use crate::inputs::Input;

const READ: &str = "read";
const WRITE: &str = "write";
const ROLLBACK: &str = "rollback";
const UNIFORMITY: &str = "uniformity";
const FLOOR: &str = "floor";
const UNDEF_WRITES: &str = "undef-writes";
const UNCOUNTED: &str = "uncounted";

/// The steps of the scheduling pipeline that are measured apart. All others count as scheduling.
const APART: [(&str, &[&str]); 7] = [
    ("regions", &["require-pre-allocation", "kill-flags", "flow", "limits", "frequencies", "regions"]),
    ("liveness", &["index-uses", "points", "liveness"]),
    ("pressure", &["pressure"]),
    ("dag", &["dag"]),
    ("motion", &["move-for-spills", "move-for-waves"]),
    ("rematerialisation", &["remat-for-spills", "remat-for-waves"]),
    ("checker", &["remember", "check"]),
];

/// A benchmark's name, the pipeline to run, and the laps that count.
type Case = (&'static str, Pipeline, Vec<&'static str>);

fn cases(pass: Pass) -> Vec<Case> {
    let pipeline = pass.pipeline();
    if pass == Pass::Allocate {
        let each = allocation_steps().into_iter().map(|step| (step, pipeline.clone(), vec![step]));
        return each.chain([("allocation-checker", pipeline.clone(), ALLOCATION_CHECKER.to_vec())]).collect();
    }
    if pass.takes_ssa() {
        let mut cases = vec![(pass.name(), pipeline.clone(), pipeline.step_names().collect())];
        if pass == Pass::SgprCopies {
            let index = (flow::build_flow_graph, edit::index_uses);
            let analysis =
                Pipeline::none().then("index", index).then(UNIFORMITY, uniformity::find_uniformity);
            cases.push((UNIFORMITY, analysis, vec![UNIFORMITY]));
        }
        return cases;
    }
    let is_scheduling = |step: &&str| APART.iter().all(|(_, steps)| !steps.contains(step));
    let mut cases = vec![("reading", Pipeline::none(), vec![READ])];
    cases.extend(APART.map(|(name, steps)| (name, up_to(&pipeline, steps), steps.to_vec())));
    cases.extend([
        ("scheduling", pipeline.clone(), pipeline.step_names().filter(is_scheduling).collect()),
        ("rollback", Pipeline::pressure().then(ROLLBACK, edit_and_roll_back), vec![ROLLBACK]),
        (FLOOR, Pipeline::dag().then(FLOOR, find_floor), vec![FLOOR]),
        (
            UNDEF_WRITES,
            Pipeline::none().then(UNDEF_WRITES, undef_writes::repair_undef_writes),
            vec![UNDEF_WRITES],
        ),
        ("writing", pipeline, vec![WRITE]),
    ]);
    cases
}

/// `pipeline` without what follows the last of `steps`.
fn up_to(pipeline: &Pipeline, steps: &[&str]) -> Pipeline {
    let positions = steps.iter().map(|step| pipeline.position(step).expect("the step exists"));
    let later = pipeline.step_names().skip(positions.max().map_or(0, |last| last + 1));
    later.fold(pipeline.clone(), |shorter, step| shorter.without(step).expect("the step exists"))
}

fn find_floor(world: &World) {
    black_box(floor::floor(world, Pressure::new(0, 1, 1)));
}

/// Under a checkpoint for each block, reverses it, changes an operand of each instruction, and undoes that.
fn edit_and_roll_back(world: &mut World) {
    for block in world.blocks().to_vec() {
        let checkpoint = Checkpoint::begin(world);
        let mut editor = Editor::new(world);
        let reversed: Vec<_> = editor.order().of_block(block).rev().collect();
        for &instruction in &reversed {
            if editor.operand(instruction, 0).is_some() {
                editor.set_operand(instruction, 0, Operand::Immediate(0));
            }
        }
        editor.reorder(&reversed);
        drop(editor);
        checkpoint.roll_back(world);
    }
}

pub fn each(criterion: &mut Criterion) {
    for pass in Pass::ALL {
        for input in Input::all(pass) {
            let mut group = crate::group(criterion, "system", input);
            for (name, pipeline, laps) in cases(pass) {
                group.bench_function(name, |bencher| {
                    bencher.iter_custom(|rounds| time(&pipeline, &laps, input, rounds));
                });
            }
        }
    }
}

fn time(pipeline: &Pipeline, laps: &[&str], input: &Input, rounds: u64) -> Duration {
    let timings = Timings::default();
    // The empty first step takes the cost of setting the schedule up.
    let mut worker =
        Worker::new(timings.watch(Pipeline::none().then(UNCOUNTED, || ()).followed_by(pipeline.clone())));
    for text in (0..rounds).flat_map(|_| input.texts.iter().cloned()) {
        timings.lap(UNCOUNTED);
        let module = Module::parse(text).expect("the module can be read");
        for index in 0..module.function_count() {
            let load = |world: &mut World| {
                module.load(index, &Default::default(), world).map(|()| timings.lap(READ))
            };
            let world = worker.run(load).expect("the function can be read");
            assert!(!world.resource::<Diagnostics>().has_failed(), "the pipeline stopped early");
            black_box(mir::write_function(world));
            timings.lap(WRITE);
        }
    }
    timings.totals().into_iter().filter(|(name, _)| laps.contains(name)).map(|(_, time)| time).sum()
}
