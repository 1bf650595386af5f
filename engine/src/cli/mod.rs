//! The command line: a thin layer over the library.

mod passes;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use wavelift::Engine;
use wavelift::batch::{Accept, Batch, Destination};
use wavelift::mir::ReadOptions;

#[derive(Parser)]
enum Command {
    /// Run passes on MIR
    Opt {
        #[arg(required = true)]
        inputs: Vec<PathBuf>,
        #[arg(short)]
        output: PathBuf,
        #[arg(long, default_value = "none")]
        pass: Vec<passes::Pass>,
        #[arg(short)]
        jobs: Option<NonZeroUsize>,
        #[arg(long)]
        mcpu: Option<String>,
        #[arg(long, default_value = "", allow_hyphen_values = true)]
        mattr: String,
        #[arg(long, default_value_t = 0)]
        dynamic_lds: u32,
    },
}

pub fn main() -> ExitCode {
    let Command::Opt { inputs, output, pass, jobs, mcpu, mattr, dynamic_lds } = Command::parse();
    let threads = rayon::ThreadPoolBuilder::new().num_threads(jobs.map_or(0, NonZeroUsize::get));
    threads.build_global().expect("threads can be started");
    let batch = match Batch::plan(
        &inputs,
        Accept::Mir,
        &Destination { path: output, ending: "mir", in_place: false },
    ) {
        Ok(batch) => batch,
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::from(2);
        }
    };
    let pipeline = pass.iter().fold(wavelift::Pipeline::none(), |all, pass| all.followed_by(pass.pipeline()));
    let engine =
        Engine::new(pipeline, ReadOptions { gpu: mcpu, features: mattr, dynamic_lds_bytes: dynamic_lds });
    let results = batch.run_then(
        |job| {
            let module = job.read_module()?;
            let optimised = engine.optimise(&module)?;
            job.write(&optimised.pieces(&module))?;
            for function in &optimised.functions {
                for diagnostic in &function.diagnostics {
                    eprintln!("{}: {}: {}", job.label(), function.name, diagnostic.message);
                }
            }
            Ok(!optimised.functions.iter().any(|function| function.is_rejected()))
        },
        |job, result| {
            result.inspect_err(|error| eprintln!("{}", error.render(&job.label()))).unwrap_or(false)
        },
    );
    ExitCode::from(u8::from(results.contains(&false)))
}
