//! The kernels to measure on: the examples, each generated shape, and a corpus if there is one.

use std::path::Path;
use std::sync::OnceLock;

use wavelift::components::ReadFunction;
use wavelift::mir::Module;
use wavelift::{Engine, Pipeline};
use wavelift_bench::generate::Shape;
use wavelift_bench::{Pass, files};

const GENERATED_INSTRUCTIONS: usize = 5000;

/// Modules that are measured together.
pub struct Input {
    pub name: &'static str,
    pub texts: Vec<String>,
    pub instructions: u64,
}

impl Input {
    /// Every input in the form that `pass` takes.
    pub fn all(pass: Pass) -> &'static [Self] {
        static INPUTS: [OnceLock<Vec<Input>>; Pass::ALL.len()] = [const { OnceLock::new() }; _];
        INPUTS[pass as usize].get_or_init(|| {
            let shapes = Shape::ALL.map(|it| (it.name(), vec![it.module(pass, GENERATED_INSTRUCTIONS)]));
            let spilling = Shape::ALL.iter().filter(|_| pass == Pass::Allocate);
            let spilling = spilling.map(|it| it.spilling_module(GENERATED_INSTRUCTIONS)).collect();
            let all = [("examples", examples(pass))].into_iter().chain(shapes);
            let all = all.chain([("spilling", spilling), ("corpus", corpus(pass))]);
            all.filter(|(_, texts)| !texts.is_empty()).map(|(name, texts)| Self::new(name, texts)).collect()
        })
    }

    fn new(name: &'static str, texts: Vec<String>) -> Self {
        let engine = Engine::new(Pipeline::none(), Default::default());
        let functions = texts.iter().flat_map(|text| {
            let module = Module::parse(text.clone()).expect("the module can be read");
            engine.inspect(&module, |world| world.instructions().count()).expect("its functions can be read")
        });
        Self { name, instructions: functions.map(|function| function.value as u64).sum(), texts }
    }
}

/// The examples are kept only as the scheduler takes them.
fn examples(pass: Pass) -> Vec<String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/kernels/mir");
    if pass.takes_ssa() { Vec::new() } else { read(&folder, 1) }
}

fn corpus(pass: Pass) -> Vec<String> {
    let Some(root) = std::env::var_os("WAVELIFT_CORPUS") else { return Vec::new() };
    assert!(Path::new(&root).is_dir(), "WAVELIFT_CORPUS names no folder");
    let step = std::env::var("WAVELIFT_CORPUS_STEP").map_or(1, |step| step.parse().expect("it is a number"));
    read(&Path::new(&root).join(pass.folder()), step)
}

fn read(folder: &Path, step: usize) -> Vec<String> {
    let paths = files(folder, "mir").into_iter().step_by(step);
    paths.map(|path| std::fs::read_to_string(path).expect("the file can be read")).collect()
}
