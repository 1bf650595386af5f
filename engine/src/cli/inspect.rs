//! The commands that only look: `pressure`, `dag`, `check` and `report`.

use std::path::PathBuf;

use clap::Args;
use wavelift::batch::{Accept, Batch, Job, JobError, is_standard_stream, write_whole};
use wavelift::components::{Function, ReadFunction};
use wavelift::mir::Module;
use wavelift::report;
use wavelift::stats::FunctionPressure;
use wavelift::systems::check::Side;
use wavelift::systems::schedule::ScheduleOptions;
use wavelift::{Engine, Pipeline, compare_modules_scheduled_with, counted};

use super::console::{Console, print, tell, warn};
use super::named_targets::contradictions;
use super::options::{InputOptions, SchedulerOptions, StudyOptions, TargetOptions};
use super::{Failure, Outcome};

#[derive(Args)]
#[command(after_help = "Examples:
  wavelift pressure kernel.mir --instructions
  wavelift pressure kernels.hip -- --offload-arch=gfx942
  wavelift pressure kernels/ --json | jq 'select(.limited_by == \"vgpr\") | .function'")]
pub struct Pressure {
    /// HIP or OpenCL source, LLVM IR, MIR, folders to walk, such as Triton's cache, or - for standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Add the pressure at each instruction
    #[arg(long)]
    instructions: bool,
    #[command(flatten)]
    reading: InputOptions,
}

impl Pressure {
    pub fn run(self) -> Outcome {
        let batch = Batch::of_inputs(&self.inputs, Accept::All)?;
        let (loader, engine) =
            (self.reading.loader(), Engine::new(FunctionPressure::pipeline(), Default::default()));
        let measure = |job: &Job| {
            let mut text = String::new();
            for input in self.reading.load(&loader, job)? {
                input.notes.iter().for_each(|note| tell(format!("note: {}: {note}", job.label())));
                let (module, read) = input.mir()?;
                let functions = engine.reading(read).inspect(&module, |world| {
                    let pressure = FunctionPressure::of(&job.label(), world);
                    self.format(&if self.instructions { pressure.with_instructions(world) } else { pressure })
                });
                let functions = functions.map_err(|error| input.in_own_terms(error))?.into_iter();
                text.extend(functions.map(|function| function.value));
            }
            Ok(text)
        };
        // The results show the progress.
        let console = Console::new(&batch, true);
        let mut outcome = Ok(true);
        batch.run_in_order(measure, |job, result| {
            let text = console.finish(job, result);
            if let Ok(is_clean) = outcome {
                outcome = text.map_or(Ok(false), |text| print(&text).map(|()| is_clean));
            }
        });
        outcome
    }

    fn format(&self, pressure: &FunctionPressure) -> String {
        if self.json {
            serde_json::to_string(pressure).expect("it has only strings and integers") + "\n"
        } else {
            pressure.to_string()
        }
    }
}

#[derive(Args)]
#[command(
    after_help = "Example:\n  wavelift dag kernel.mir --function matmul --block 2 | dot -Tsvg > dag.svg"
)]
pub struct Dag {
    /// A MIR file, or - for standard input
    input: PathBuf,
    /// The function to draw, if the file has several
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// Draw only the block bb.N
    #[arg(long, value_name = "N")]
    block: Option<u32>,
    #[command(flatten)]
    target: TargetOptions,
}

impl Dag {
    pub fn run(self) -> Outcome {
        let job = Job::of_file(&self.input);
        let draw = |module: Module| {
            let engine = Engine::new(Pipeline::dag(), self.target.read_options_for(&job)?);
            Ok(engine.inspect(&module, |world| {
                let is_wanted =
                    self.function.as_ref().is_none_or(|name| *name == world.resource::<Function>().name);
                let number = |&block| world.block_number(block);
                let has_block =
                    self.block.is_none_or(|wanted| world.blocks().iter().map(number).any(|it| it == wanted));
                is_wanted.then(|| has_block.then(|| report::graphviz(world, self.block)))
            })?)
        };
        let Some(functions) = or_tell(&job, read_and_warn(&job, &self.target).and_then(draw)) else {
            return Ok(false);
        };
        let names = functions.iter().map(|function| function.name.as_str()).collect::<Vec<_>>().join(", ");
        let file = job.label();
        match &functions.iter().filter_map(|function| function.value.as_ref()).collect::<Vec<_>>()[..] {
            [Some(graph)] => print(graph).map(|()| true),
            [None] => {
                Err(Failure::run(format!("{file}: the function has no bb.{}", self.block.unwrap_or(0))))
            }
            [] => Err(Failure::run(format!("{file} has no such function; it has: {names}"))),
            _ => Err(Failure::usage(format!(
                "{file} has several functions; name one with --function: {names}"
            ))),
        }
    }
}

#[derive(Args)]
#[command(after_help = "Example:\n  wavelift check kernel.mir scheduled.mir

An AFTER that was both scheduled and allocated is proven by way of its schedule, which is made again: give the
scheduler's options as they were. The exit status is 1 unless every function is proven to behave as before.")]
#[command(mut_arg("no_check", |flag| flag.hide(true)))]
pub struct Check {
    /// The MIR file as it was
    before: PathBuf,
    /// The same file, scheduled by anything, or with its vector registers allocated
    after: PathBuf,
    #[command(flatten)]
    scheduler: SchedulerOptions,
    #[command(flatten)]
    target: TargetOptions,
}

impl Check {
    pub fn run(self) -> Outcome {
        let jobs = [&self.before, &self.after].map(|path| Job::of_file(path));
        let job_of = |side| &jobs[usize::from(side == Side::After)];
        let [Some(before), Some(after)] =
            jobs.each_ref().map(|job| or_tell(job, read_and_warn(job, &self.target)))
        else {
            return Ok(false);
        };
        let Some(options) = or_tell(&jobs[0], self.target.read_options_for(&jobs[0])) else {
            return Ok(false);
        };
        let schedule = self.scheduler.settings(ScheduleOptions::default());
        match compare_modules_scheduled_with(&before, &after, &options, schedule) {
            Ok(faults) if faults.is_empty() => {
                let functions = counted(after.function_count(), "function");
                return print(&format!("ok: {functions} proven to behave as before\n")).map(|()| true);
            }
            Ok(faults) => faults.iter().for_each(|(side, fault)| tell(fault.render(&job_of(*side).label()))),
            Err((side, error)) => tell(error.render(&job_of(side).label())),
        }
        Ok(false)
    }
}

#[derive(Args)]
#[command(after_help = "Example:\n  wavelift report kernels/ -o report.html")]
pub struct Report {
    /// HIP or OpenCL source, LLVM IR, MIR, folders to walk, such as Triton's cache, or - for standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The page to write, or - for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    options: StudyOptions,
}

impl Report {
    pub fn run(self) -> Outcome {
        let batch = Batch::of_inputs(&self.inputs, Accept::All)?;
        let output = self.output.display();
        if batch.has_input(&self.output) {
            return Err(Failure::usage(format!("the page would overwrite the input {output}")));
        }
        let (loader, console) = (self.options.reading.loader(), Console::new(&batch, false));
        let measure = |job: &Job| {
            self.options.study(&loader, job, &console, |study| report::kernels(&job.key(), study))
        };
        let results = batch.run_then(measure, |job, result| {
            let failure = result.as_ref().err().map(|error| error.render(&job.label()));
            (console.finish(job, result), failure)
        });
        drop(console);
        let is_clean = results.iter().all(|result| matches!(result, (Some((_, true)), _)));
        let failures: Vec<_> = results.iter().filter_map(|(_, failure)| failure.clone()).collect();
        if failures.len() == results.len() {
            return Ok(false);
        }
        let kernels: Vec<_> =
            results.into_iter().filter_map(|(done, _)| done).flat_map(|done| done.0).collect();
        let page = report::page(&kernels, &failures);
        match is_standard_stream(&self.output) {
            true => print(&page)?,
            false => write_whole(&self.output, &[page])
                .map_err(|error| Failure::run(format!("cannot write {output}: {error}")))?,
        }
        Ok(is_clean)
    }
}

/// The input as MIR, with a warning if it contradicts the options.
fn read_and_warn(job: &Job, target: &TargetOptions) -> Result<Module, JobError> {
    let module = job.read_module()?;
    contradictions(module.source().as_bytes(), &target.read_options())
        .iter()
        .for_each(|warning| warn(job, warning));
    Ok(module)
}

fn or_tell<T>(job: &Job, result: Result<T, JobError>) -> Option<T> {
    result.inspect_err(|error| tell(error.render(&job.label()))).ok()
}
