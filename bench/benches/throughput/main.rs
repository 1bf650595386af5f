//! Instructions a second: of each system, of whole pipelines, and of a batch at each thread count.

mod inputs;
mod systems;

use std::time::Duration;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use rayon::{ThreadPool, ThreadPoolBuilder};
use wavelift::Engine;
use wavelift::batch::{Accept, Batch, Destination, Job};
use wavelift::mir::Module;
use wavelift_bench::Pass;

use inputs::Input;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A group whose benchmarks each go through all of `input`.
fn group<'a>(criterion: &'a mut Criterion, kind: &str, input: &Input) -> BenchmarkGroup<'a, WallTime> {
    let mut group = criterion.benchmark_group(format!("{kind}/{}", input.name));
    group.throughput(Throughput::Elements(input.instructions)).sampling_mode(SamplingMode::Flat);
    group
}

fn pool(threads: usize) -> ThreadPool {
    ThreadPoolBuilder::new().num_threads(threads).build().expect("threads can be started")
}

/// From text to text, on one thread.
fn pipelines(criterion: &mut Criterion) {
    let pool = pool(1);
    for pass in Pass::ALL {
        for input in Input::all(pass) {
            let engine = Engine::new(pass.pipeline(), Default::default());
            let optimise = |text: &String| {
                let module = Module::parse(text.clone()).expect("the module can be read");
                engine.optimise(&module).expect("the pass takes the module").text(&module).len()
            };
            group(criterion, "pipeline", input).bench_function(pass.name(), |bencher| {
                bencher.iter(|| pool.install(|| input.texts.iter().map(optimise).sum::<usize>()));
            });
        }
    }
}

/// From files to files, as `wavelift opt` does it.
fn batches(criterion: &mut Criterion) {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let engine = Engine::new(Pass::Schedule.pipeline(), Default::default());
    let optimise = |job: &Job| {
        let module = job.read_module()?;
        job.write(&engine.optimise(&module)?.pieces(&module))
    };
    for input in Input::all(Pass::Schedule).iter().filter(|input| input.texts.len() > 1) {
        let [from, to] = [(); 2].map(|()| tempfile::tempdir().expect("a folder can be made"));
        for (index, text) in input.texts.iter().enumerate() {
            std::fs::write(from.path().join(format!("{index}.mir")), text).expect("a file can be written");
        }
        let destination = Destination { path: to.path().to_owned(), ending: "mir", in_place: false };
        let batch = Batch::plan(&[from.path().to_owned()], Accept::Mir, &destination).expect("it has files");
        let mut group = group(criterion, "batch", input);
        for threads in 1..=cores {
            let pool = pool(threads);
            group.bench_function(format!("{threads}-threads"), |bencher| {
                bencher.iter(|| assert!(pool.install(|| batch.run(optimise)).iter().all(Result::is_ok)));
            });
        }
    }
}

criterion_group! {
    name = benchmarks;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2));
    targets = systems::each, pipelines, batches
}
criterion_main!(benchmarks);
