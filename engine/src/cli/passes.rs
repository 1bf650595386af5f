//! The table from `--pass` names to pipelines.

use wavelift::Pipeline;

/// What `opt` can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Pass {
    /// Remove copies from vector to scalar registers, just after instruction selection
    FixSgprCopies,
    /// Schedule and rematerialise
    Schedule,
    /// Read and write, and change nothing
    None,
    /// End vector registers' live ranges early in divergent code (for `llc -stop-before=livevars`)
    VgprLiverange,
}

impl Pass {
    pub fn name(self) -> String {
        clap::ValueEnum::to_possible_value(&self).map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    pub fn pipeline(self) -> Pipeline {
        match self {
            Self::FixSgprCopies => Pipeline::fix_sgpr_copies(),
            Self::Schedule => Pipeline::schedule(Default::default()),
            Self::None => Pipeline::none(),
            Self::VgprLiverange => Pipeline::vgpr_live_ranges(),
        }
    }
}
