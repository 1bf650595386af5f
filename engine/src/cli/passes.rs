//! The table from `--pass` names to pipelines.

use clap::ValueEnum;
use wavelift::Pipeline;

use super::options::SchedulerOptions;

/// What `opt` can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Pass {
    /// Schedule and rematerialise, after `llc -stop-before=machine-scheduler`
    Schedule,
    /// As schedule, and then allocate the vector registers
    Allocate,
    /// Remove copies from vector to scalar registers, after `llc -stop-before=si-fix-sgpr-copies`
    FixSgprCopies,
    /// End vector registers' live ranges early in divergent code, after `llc -stop-before=livevars`
    VgprLiverange,
    /// Read and write, and change nothing
    None,
}

impl Pass {
    pub fn pipeline(self, scheduler: &SchedulerOptions) -> Pipeline {
        match self {
            Self::Schedule => scheduler.pipeline(Pipeline::schedule),
            Self::Allocate => scheduler.pipeline(Pipeline::allocate),
            Self::FixSgprCopies => Pipeline::fix_sgpr_copies(),
            Self::VgprLiverange => Pipeline::vgpr_live_ranges(),
            Self::None => Pipeline::none(),
        }
    }

    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }
}
