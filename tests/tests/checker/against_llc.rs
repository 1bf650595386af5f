//! llc's own schedules, which the checker should accept.

use wavelift::bevy_ecs::world::World;
use wavelift::mir::Module;
use wavelift::systems::check::{Snapshot, compare};
use wavelift_tests::corpus::{self, CorpusFile};
use wavelift_tests::llvm;

/// Larger files take llc too long.
const MAX_BYTES: usize = 150_000;

fn snapshots(file: &CorpusFile, text: String) -> Result<Vec<Snapshot>, String> {
    let module = Module::parse(text).map_err(|error| error.to_string())?;
    let snapshot = |index| {
        let mut world = World::new();
        module.load(index, &file.options(), &mut world).map_err(|error| error.to_string())?;
        Ok(Snapshot::of(&world))
    };
    (0..module.function_count()).map(snapshot).collect()
}

#[test]
fn schedules_of_the_corpus() {
    if !llvm::is_installed() {
        return;
    }
    corpus::check_each("presched", |file| {
        if file.text.len() > MAX_BYTES {
            return Ok(());
        }
        let scheduled = llvm::run_pass(&file.gpu, "", "machine-scheduler", &llvm::loadable(&file.text))?;
        let (before, after) = (snapshots(file, file.text.clone())?, snapshots(file, scheduled)?);
        before
            .iter()
            .zip(&after)
            .try_for_each(|(before, after)| compare(before, after).map_err(|fault| fault.message))
    });
}
