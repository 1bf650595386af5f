//! Time and memory on ten times the instructions.
//!
//! Times come from `--time-passes`. Memory is the peak of the heap, counted in this process: a resident
//! set holds so much that is fixed that it would hide how the rest grows.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use peak_alloc::PeakAlloc;
use wavelift::Worker;
use wavelift::mir::{self, Module, ReadOptions};
use wavelift::systems::allocate::Allocation;
use wavelift_bench::Pass;
use wavelift_bench::generate::{GPU, Shape, many_functions};

use crate::report::Figure::{Bytes, Seconds};
use crate::report::{Report, Target};
use crate::tools::{Times, Tools};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// A step that takes less than this on the smaller kernel has no ratio worth showing.
const LEAST_SECONDS: f64 = 0.000_5;

/// A pass, and the kind of kernels that it is measured on.
#[derive(Clone, Copy)]
struct Case {
    pass: Pass,
    /// Whether their limit makes the allocator spill.
    spills: bool,
}

impl Case {
    fn all() -> impl Iterator<Item = Self> {
        let usual = Pass::ALL.map(|pass| Self { pass, spills: false });
        usual.into_iter().chain([Self { pass: Pass::Allocate, spills: true }])
    }

    fn title(self) -> String {
        format!("`{}`{}", self.pass.name(), if self.spills { " with spills" } else { "" })
    }
}

/// Writes every generated input, in the layout of a corpus.
pub fn write_inputs(root: &Path, size: usize) -> Result<()> {
    for case @ Case { pass, .. } in Case::all() {
        for shape in Shape::ALL {
            write_input(root, case, shape, size)?;
            write_input(root, case, shape, 10 * size)?;
        }
        fs::write(root.join(pass.folder()).join(format!("many.{GPU}.mir")), many_functions(pass, 400, 1000))?;
    }
    Ok(())
}

fn write_input(root: &Path, Case { pass, spills }: Case, shape: Shape, size: usize) -> Result<PathBuf> {
    let folder = root.join(pass.folder());
    fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let (kind, text) =
        if spills { ("-spilling", shape.spilling_module(size)) } else { ("", shape.module(pass, size)) };
    let path = folder.join(format!("{}{kind}-{size}.{GPU}.mir", shape.name()));
    fs::write(&path, text)?;
    Ok(path)
}

/// What one pass needs for one kernel.
struct Sample {
    times: Times,
    heap: f64,
}

pub fn measure(tools: &Tools, size: usize, report: &mut Report) -> Result<()> {
    let (small_name, large_name) = (size.to_string(), (10 * size).to_string());
    for case @ Case { pass, .. } in Case::all() {
        let mut pairs = Vec::new();
        for shape in Shape::ALL {
            let input = |size| write_input(tools.scratch.path(), case, shape, size);
            let files = [input(size)?, input(10 * size)?];
            let runs = tools.medians(files.each_ref(), |file| tools.timed(pass, file), |usage| usage.cpu)?;
            let sample = |index: usize| -> Result<_> {
                Ok(Sample {
                    times: Times::of_wavelift(&runs[index].stderr)?,
                    heap: peak_heap(pass, &files[index])?,
                })
            };
            let (small, large) = (sample(0)?, sample(1)?);
            let measure = |what| format!("{} on {}, {what} by instructions", case.title(), shape.name());
            let time = |name, sample: &Sample| Seconds(name, sample.times.sum(|_| true));
            let (a, b) = (time(&large_name, &large), time(&small_name, &small));
            report.ratio(&measure("CPU time"), a, b, Target::AtMost(12.0));
            let (a, b) = (Bytes(&large_name, large.heap), Bytes(&small_name, small.heap));
            report.ratio(&measure("peak heap"), a, b, Target::AtMost(12.0));
            pairs.push((small.times, large.times));
        }
        let caption =
            format!("The steps of {}, in CPU ms on {size} and {large_name} instructions:", case.title());
        let header: Vec<_> = ["step"].into_iter().chain(Shape::ALL.map(Shape::name)).collect();
        report.detail(&caption, &header, &step_rows(&pairs));
    }
    Ok(())
}

fn step_rows(pairs: &[(Times, Times)]) -> Vec<Vec<String>> {
    let row = |(step, _): &(String, f64)| {
        let cells = pairs.iter().map(|(small, large)| {
            let [small, large] = [small, large].map(|times| times.sum(|name| name == step));
            let ratio =
                if small < LEAST_SECONDS { String::new() } else { format!(" ({:.0}×)", large / small) };
            format!("{:.1} → {:.1}{ratio}", small * 1e3, large * 1e3)
        });
        [step.clone()].into_iter().chain(cells).collect()
    };
    pairs[0].0.0.iter().map(row).collect()
}

/// The most bytes on the heap while a file is read, passed through `pass` and written.
fn peak_heap(pass: Pass, file: &Path) -> Result<f64> {
    let before = HEAP.current_usage();
    HEAP.reset_peak_usage();
    let module = Module::parse(fs::read_to_string(file)?)?;
    let mut worker = Worker::new(pass.pipeline());
    let world = worker.run(|world| module.load(0, &ReadOptions::default(), world))?;
    // A kernel that is left to llc would measure nothing.
    let is_allocated = matches!(world.get_resource(), Some(Allocation::Done(_)));
    ensure!(is_allocated == (pass == Pass::Allocate), "{} is not allocated", file.display());
    mir::write_function(world);
    Ok((HEAP.peak_usage() - before) as f64)
}
