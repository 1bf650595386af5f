//! Schedules a folder on every core, as `wavelift opt` does.

use std::path::Path;

use wavelift::batch::{Accept, Batch, Destination};
use wavelift::mir::ReadOptions;
use wavelift::systems::schedule::ScheduleOptions;
use wavelift::{Engine, Pipeline};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let input = Path::new(env!("CARGO_MANIFEST_DIR")).join("kernels/mir");
    let output = tempfile::tempdir()?;
    let destination = Destination { path: output.path().to_owned(), ending: "mir", in_place: false };
    let batch = Batch::plan(&[input], Accept::Mir, &destination)?;

    // One engine serves all threads. An error or a panic costs only its own job.
    let engine = Engine::new(Pipeline::schedule(ScheduleOptions::default()), ReadOptions::default());
    let results = batch.run(|job| {
        let module = job.read_module()?;
        job.write(&engine.optimise(&module)?.pieces(&module))?;
        Ok(module.function_count())
    });

    for (job, result) in batch.jobs().iter().zip(results) {
        println!("{}: {} function(s)", job.name.display(), result?);
        assert!(job.output.is_file());
    }
    Ok(())
}
