//! llc's own schedules, which the checker should accept.

use wavelift::mir::Module;
use wavelift::systems::check::{Snapshot, compare};
use wavelift::{Engine, Pipeline};
use wavelift_tests::corpus::{self, CorpusFile};
use wavelift_tests::llvm;

/// Larger files take llc too long.
const MAX_BYTES: usize = 150_000;

/// In the order of the functions' names, since llc may print them in another order than it read them.
fn snapshots(file: &CorpusFile, text: String) -> Result<Vec<Snapshot>, String> {
    let module = Module::parse(text).map_err(|error| error.to_string())?;
    let functions =
        Engine::new(Pipeline::none(), file.options()).inspect(&module, |world| Snapshot::of(world));
    let mut functions = functions.map_err(|error| error.to_string())?;
    functions.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(functions.into_iter().map(|function| function.value).collect())
}

/// What llc does that the checker does not allow. It sees further into the IR's address arithmetic, and it
/// recomputes the address operand of a permute under another `$exec`.
const KNOWN_REFUSALS: [&str; 2] = ["may touch the same memory", "does not read it lane by lane"];

#[test]
#[ignore = "needs LLVM 22"]
fn schedules_of_the_corpus() {
    let verdicts: Vec<Vec<bool>> = corpus::check_those(
        "presched",
        |file| file.text.len() <= MAX_BYTES,
        |file| {
            let scheduled = llvm::run_pass(&file.gpu, "", "machine-scheduler", &llvm::loadable(&file.text))?;
            let (before, after) = (snapshots(file, file.text.clone())?, snapshots(file, scheduled)?);
            let is_accepted = |(before, after)| match compare(before, after) {
                Err(violation) if !KNOWN_REFUSALS.iter().any(|cause| violation.message.contains(cause)) => {
                    Err(violation.message)
                }
                verdict => Ok(verdict.is_ok()),
            };
            before.iter().zip(&after).map(is_accepted).collect()
        },
    );
    let verdicts = verdicts.concat();
    let refused = verdicts.iter().filter(|&&is_accepted| !is_accepted).count();
    println!("{refused} of {} of llc's schedules are refused", verdicts.len());
    assert!(refused <= verdicts.len().div_ceil(20));
}
