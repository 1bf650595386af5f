//! Every module on other GPUs than its own: the engine knows all that llc selects, the checker proves the
//! schedule, and llc's verifier accepts it.
//!
//! The GPUs take turns, as many for each module as `WAVELIFT_GPUS_EACH` says. By default each gets a few modules.

use std::collections::BTreeMap;
use std::sync::Mutex;

use wavelift::Pipeline;
use wavelift::components::Diagnostics;
use wavelift::components::target::Target;
use wavelift_tests::mir::{functions, options, try_optimise};
use wavelift_tests::{corpus, llvm};

/// The IR without the attributes that tie it to a GPU. LLVM drops a function that asks for a feature the GPU lacks.
fn untied(ir: &str) -> String {
    ["\"target-cpu\"=\"", "\"target-features\"=\""].into_iter().fold(ir.to_owned(), |ir, key| {
        let mut pieces = ir.split(key);
        let first = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(first, |text, piece| text + "\"untied\"" + piece.split_once('"').map_or("", |it| it.1))
    })
}

/// False if llc itself cannot take the module for this GPU, as with most intrinsics of another.
fn holds(ir: &str, gpu: &str) -> Result<bool, String> {
    let Ok(selected) = llvm::llc(gpu, &["-O3", "-stop-before=machine-scheduler"], ir) else {
        return Ok(false);
    };
    let verify = |mir: &str| llvm::llc(gpu, &["-x=mir", "-run-pass=none", "-filetype=null"], mir);
    let scheduled = try_optimise(Pipeline::schedule(Default::default()), options(gpu), &selected)?;
    let worlds = functions(&options(gpu), &selected);
    if let Some(note) = worlds.iter().find_map(|world| world.resource::<Diagnostics>().0.first()) {
        return Err(note.message.clone());
    }
    match verify(&scheduled) {
        Ok(_) => Ok(true),
        Err(_) if verify(&try_optimise(Pipeline::none(), options(gpu), &selected)?).is_err() => Ok(false),
        Err(error) => Err(error.lines().filter(|line| line.starts_with(['*', '-'])).take(5).collect()),
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn modules_pass_the_checker_and_the_verifier_on_every_gpu() {
    let (gpus, paths) = (Vec::from_iter(Target::gpus()), corpus::paths("ir"));
    let asked =
        std::env::var("WAVELIFT_GPUS_EACH").map(|count| count.parse().expect("the count is a number"));
    let each: usize = asked.unwrap_or((4 * gpus.len()).div_ceil(paths.len())).min(gpus.len());
    let built = Mutex::new(BTreeMap::<_, usize>::new());
    corpus::check_each("ir", |file| {
        let (ir, first) =
            (untied(&file.text), each * paths.iter().position(|path| *path == file.path).unwrap());
        for &gpu in gpus.iter().cycle().skip(first % gpus.len()).take(each) {
            let is_built = holds(&ir, gpu).map_err(|error| format!("on {gpu}: {error}"))?;
            *built.lock().unwrap().entry(gpu).or_default() += usize::from(is_built);
        }
        Ok(())
    });
    let built = built.into_inner().unwrap();
    println!("{} of {} builds: {built:?}", built.values().sum::<usize>(), each * paths.len());
    assert!(gpus.iter().all(|gpu| built[gpu] > 0), "{built:?}");
}
