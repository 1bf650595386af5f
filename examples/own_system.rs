//! Puts a system of one's own between two steps of the standard pipeline.

use wavelift::bevy_ecs::prelude::*;
use wavelift::components::{Diagnostics, Severity};
use wavelift::mir::{Module, ReadOptions};
use wavelift::systems::dag::Dag;
use wavelift::systems::schedule::ScheduleOptions;
use wavelift::{Engine, Pipeline};

/// An ordinary bevy system. Regions are entities, and each has its DAG as a component.
fn note_critical_path(dags: Query<&Dag>, mut diagnostics: ResMut<Diagnostics>) {
    let longest = dags.iter().flat_map(Dag::heights).max().unwrap_or(0);
    let edges: usize = dags.iter().map(Dag::edge_count).sum();
    let message = format!("{edges} dependences; the longest chain takes {longest} issue slots");
    diagnostics.report(Severity::Note, Default::default(), message);
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let standard = Pipeline::schedule(ScheduleOptions::default());
    let pipeline = standard.insert_after("dag", "critical-path", note_critical_path)?;
    println!("steps: {}", pipeline.step_names().collect::<Vec<_>>().join(", "));

    let module = Module::parse(include_str!("kernels/mir/matmul.gfx90a.mir").to_owned())?;
    for function in Engine::new(pipeline, ReadOptions::default()).optimise(&module)?.functions {
        let note = function.diagnostics.first().ok_or("the system did not run")?;
        println!("{}: {}", function.name, note.message);
    }
    Ok(())
}
