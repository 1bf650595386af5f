//! Launches for a kernel that was not generated, made up from its metadata.

use super::{Problem, Trial};
use crate::generate::Random;
use crate::interpreter::device::{Argument, Build, Kernel, Launch, Stop};

/// How the kernels of a given file are launched.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Launching a given file")]
pub struct Setting {
    /// Work-groups, along x
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u32).range(1..=1024))]
    pub groups: u32,
    /// Work-items of a group, unless the kernel requires a size or allows fewer
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = clap::value_parser!(u32).range(1..=1024))]
    pub items: u32,
    /// The bytes of each buffer
    #[arg(long, value_name = "BYTES", default_value_t = 1 << 20)]
    pub buffer: u32,
    /// The bytes of each `local` argument, and of dynamic LDS
    #[arg(long, value_name = "BYTES", default_value_t = 4096, value_parser = clap::value_parser!(u32).range(..=1 << 20))]
    pub local: u32,
    /// The value of each scalar argument
    #[arg(long, value_name = "N", default_value_t = 8)]
    pub scalar: u32,
    /// Fill buffers with floats between -1 and 1, instead of integers below 256
    #[arg(long)]
    pub floats: bool,
}

impl Setting {
    /// A launch of each kernel, with the result of the `plain` build.
    pub(super) fn trials(&self, plain: &Build) -> Result<Vec<Trial>, Problem> {
        let trial = |kernel: &Kernel| {
            let launch = self.launch(kernel);
            let expected = plain.run(&Launch { seed: !launch.seed, ..launch.clone() })?.buffers;
            match plain.run(&launch)?.buffers == expected {
                true => Ok(Trial { launch, expected }),
                false => Err(Problem::NoReference),
            }
        };
        let kernels = plain.kernels()?;
        if kernels.is_empty() {
            return Err(Stop::Unsupported("a module without a kernel".into()).into());
        }
        kernels.iter().map(trial).collect()
    }

    fn launch(&self, kernel: &Kernel) -> Launch {
        let mut random = Random(0);
        let mut word = |_| match self.floats {
            true => (random.below(1 << 24) as f32 / (1 << 23) as f32 - 1.0).to_le_bytes(),
            false => (random.below(256) as u32).to_le_bytes(),
        };
        let explicit = kernel.parameters.iter().filter(|parameter| !parameter.kind.starts_with("hidden_"));
        let arguments = explicit.map(|parameter| match &parameter.kind[..] {
            "global_buffer" => Argument::Buffer((0..self.buffer / 4).flat_map(&mut word).collect()),
            "dynamic_shared_pointer" => Argument::Local(self.local),
            _ => Argument::Value(self.scalar.to_le_bytes().to_vec()),
        });
        Launch {
            kernel: kernel.name.clone(),
            groups: [self.groups, 1, 1],
            group_size: kernel.required_group_size.unwrap_or([self.items.min(kernel.max_group_size), 1, 1]),
            arguments: arguments.collect(),
            dynamic_lds: self.local,
            seed: 0,
        }
    }
}
