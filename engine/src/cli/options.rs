//! Groups of options that several commands share.

use std::path::PathBuf;

use clap::Args;
use wavelift::batch::Shard;
use wavelift::components::target::Target;
use wavelift::mir::ReadOptions;

#[derive(Args)]
#[command(next_help_heading = "Target")]
pub struct TargetOptions {
    /// The GPU, for functions without a "target-cpu" attribute
    #[arg(long, value_name = "GPU", value_parser = clap::builder::PossibleValuesParser::new(Target::gpus()))]
    mcpu: Option<String>,
    /// Features such as +wavefrontsize64, for functions without "target-features"
    #[arg(long, value_name = "+A,-B", allow_hyphen_values = true)]
    mattr: Vec<String>,
    /// LDS that is allocated at launch, so that no waves are chased that cannot run
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    dynamic_lds: u32,
}

impl TargetOptions {
    pub fn read_options(&self) -> ReadOptions {
        ReadOptions {
            gpu: self.mcpu.clone(),
            features: self.mattr.join(","),
            dynamic_lds_bytes: self.dynamic_lds,
        }
    }
}

/// For the commands that write a file for each input.
#[derive(Args)]
pub struct BatchOptions {
    /// Files, folders to walk, or - for standard input
    #[arg(required = true, value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,
    /// A folder that mirrors the inputs; for one input file, a file or - for standard output
    #[arg(short, long, value_name = "OUT")]
    pub output: PathBuf,
    /// Write a line of JSON for each function, for `wavelift diff`
    #[arg(long, value_name = "FILE", help_heading = "Batches")]
    pub stats: Option<PathBuf>,
    /// Do only part K of N, counted from 1
    #[arg(long, value_name = "K/N", help_heading = "Batches")]
    pub shard: Option<Shard>,
    /// Skip the inputs that an earlier run has finished
    #[arg(long, help_heading = "Batches")]
    pub resume: bool,
    /// Let an output replace its own input
    #[arg(long, conflicts_with = "resume", help_heading = "Batches")]
    pub in_place: bool,
    /// Print errors only
    #[arg(short, long)]
    pub quiet: bool,
    /// Print each function's figures, however many there are
    #[arg(short, long, conflicts_with = "quiet")]
    pub verbose: bool,
}
