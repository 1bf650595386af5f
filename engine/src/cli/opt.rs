//! `wavelift opt`

use clap::Args;
use wavelift::batch::{Accept, Digest};
use wavelift::components::Function;
use wavelift::stats::{Gauge, Measurement, Record, Timings};
use wavelift::{Engine, Message, Pipeline, mir};

use super::console::tell;
use super::options::{BatchOptions, SchedulerOptions, TargetOptions};
use super::passes::Pass;
use super::run::{Done, Input, Run, write};
use super::{Failure, Outcome};

/// The names under which reading and writing are timed.
const READ: &str = "read";
const WRITE: &str = "write";

#[derive(Args)]
#[command(after_help = "Examples:
  llc-22 -O3 -stop-before=machine-scheduler kernel.ll -o kernel.mir
  wavelift opt kernel.mir -o scheduled.mir
  llc-22 -O3 -mcpu=gfx942 -start-before=machine-scheduler -enable-misched=false scheduled.mir

  wavelift opt kernels/ -o out/ --stats out.jsonl")]
pub struct Opt {
    #[command(flatten)]
    batch: BatchOptions,
    /// The pass to run; several run in the order given
    #[arg(long, value_delimiter = ',', default_value = "schedule")]
    pass: Vec<Pass>,
    /// Print the CPU time of each step
    #[arg(long, help_heading = "Debugging")]
    time_passes: bool,
    /// Print each function after this step, or after `all`; --time-passes shows the names
    #[arg(long, value_name = "STEP", value_delimiter = ',', help_heading = "Debugging")]
    print_after: Vec<String>,
    #[command(flatten)]
    scheduler: SchedulerOptions,
    #[command(flatten)]
    target: TargetOptions,
}

impl Opt {
    pub fn run(self, fingerprint: Digest) -> Outcome {
        let timings = self.time_passes.then(Timings::default);
        let lap = |name| timings.iter().for_each(|timings| timings.lap(name));
        let engine = Engine::new(self.pipeline(timings.as_ref())?, self.target.read_options());
        let run = Run::plan(&self.batch, &self.target, Accept::Mir, "mir")?;
        // The scheduler measures as it goes. For other passes it is extra work.
        let needs_gauge =
            run.wants_figures() && !matches!(self.pass[..], [.., Pass::Allocate] | [Pass::Schedule]);
        let outcome = run.execute(fingerprint, |Input { job, bytes, read, .. }| {
            let module = mir::Module::from_bytes(bytes)?;
            lap(READ);
            let mut optimised = engine.reading(read.clone()).optimise_with(&module, |world| {
                let measurement = Measurement::take(world);
                lap(WRITE);
                measurement
            })?;
            let output = write(job, &optimised.pieces(&module))?;
            lap(WRITE);
            if needs_gauge {
                Gauge::new(read).complete(&module, &mut optimised);
                lap("measure");
            }
            let functions = optimised.functions;
            let records = functions.iter().map(|function| Record::new(&job.key(), function)).collect();
            Ok(Done { output, records, messages: Message::of_functions(&functions, Some(&module)) })
        });
        timings.into_iter().for_each(tell);
        outcome
    }

    fn pipeline(&self, timings: Option<&Timings>) -> Result<Pipeline, Failure> {
        // An empty first step gives the hooks a turn once the function is read.
        let mut pipeline = Pipeline::none().then(READ, || ());
        let mut wanted = self.print_after.clone();
        for &pass in &self.pass {
            let steps = pass.pipeline(&self.scheduler);
            // A pass's name stands for its last step.
            for name in
                wanted.iter_mut().filter(|name| **name == pass.name() && steps.position(name).is_err())
            {
                *name = steps.step_names().last().unwrap_or(READ).to_owned();
            }
            pipeline = pipeline.followed_by(steps);
        }
        for name in wanted.iter().filter(|name| *name != "all") {
            pipeline.position(name).map_err(|error| Failure::usage(format!("--print-after: {error}")))?;
        }
        if let Some(timings) = timings {
            pipeline = timings.watch(pipeline);
        }
        if wanted.is_empty() {
            return Ok(pipeline);
        }
        Ok(pipeline.after_each_step(move |step, world| {
            if wanted.iter().any(|name| name == step || name == "all") {
                let name = world.resource::<Function>().name.escape_debug();
                tell(format!("# {name} after {step}\n---\n{}...", mir::write_function(world)));
            }
        }))
    }
}
