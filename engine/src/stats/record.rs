//! The statistics format: one JSON object a line, for each function.
//!
//! Within a format, fields are only added, and readers skip those that they do not know.

use serde::{Deserialize, Serialize};
use wavelift_components::target::Limits;
use wavelift_systems::schedule::Standing;

use super::{Allocator, Measurement};
use crate::FunctionResult;
use crate::llc::PLAIN_LLC;

/// The number of the format that is written, and the highest that can be read.
pub const FORMAT: u32 = 1;

/// How a record names the engine, where it might name llc.
pub const ENGINE: &str = "wavelift";

/// [`Record::why_llc`] where the user has asked for that.
pub const SWITCHED_OFF: &str = "wavelift's allocator is switched off";

/// What became of one function.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The number of the format.
    pub format: u32,
    /// The release that wrote it.
    pub wavelift: String,
    /// The input's path below the folder that was given, so that runs in different places compare.
    pub file: String,
    /// The function's name.
    pub function: String,
    /// The GPU.
    pub gpu: String,
    /// Instructions in the MIR, after the passes.
    pub instructions: usize,
    /// Whether the checker refused the result.
    pub rejected: bool,
    /// The engine's figures before its passes.
    pub before: Option<Pressure>,
    /// The engine's figures for what was written; `None` if plain llc built it.
    pub after: Option<Pressure>,
    /// Under `compile`: the setting whose build was kept, or `llc`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub built_by: Option<String>,
    /// Who allocated the vector registers, [`ENGINE`] or `llc`; `None` if that is still open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocated_by: Option<String>,
    /// Why it was llc.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why_llc: Option<String>,
    /// What the engine's allocation takes, if that is the one in use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assigned: Option<Assigned>,
    /// Under `compile`: what the final code really needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocation: Option<Allocation>,
}

impl Record {
    /// The record of a function that the engine has run on.
    pub fn new(file: &str, function: &FunctionResult<Measurement>) -> Self {
        let Measurement { gpu, instructions, before, after, allocator, .. } = function.value.clone();
        let rejected = function.is_rejected();
        let after = if rejected { before.clone() } else { after };
        let record =
            Self { instructions, rejected, before, after, ..Self::unmeasured(file, &function.name, gpu) };
        match allocator {
            None => record,
            Some(_) if rejected => record.allocated_by_llc("the checker rejected the result"),
            Some(Allocator::Engine(assigned)) => {
                Self { allocated_by: Some(ENGINE.to_owned()), assigned: Some(assigned), ..record }
            }
            Some(Allocator::Llc(why)) => record.allocated_by_llc(&why),
            Some(Allocator::LlcAfterFault(why)) => Self { rejected: true, ..record.allocated_by_llc(&why) },
        }
    }

    /// The record of finished code that has the engine's schedule, under the name `builder`.
    pub fn scheduled_by(self, builder: &str) -> Self {
        let record = Self { built_by: Some(builder.to_owned()), ..self };
        match record.allocated_by {
            Some(_) => record,
            None => record.allocated_by_llc(SWITCHED_OFF),
        }
    }

    /// The record of finished code that has neither the engine's schedule nor its allocation.
    pub fn left_to_llc(self, why: &str) -> Self {
        Self { built_by: Some(PLAIN_LLC.to_owned()), after: None, ..self.allocated_by_llc(why) }
    }

    /// The record of code whose vector registers are llc's. Of several reasons, the first stays.
    pub fn allocated_by_llc(self, why: &str) -> Self {
        let why_llc = self.why_llc.or_else(|| Some(why.to_owned()));
        Self { allocated_by: Some(PLAIN_LLC.to_owned()), why_llc, assigned: None, ..self }
    }

    /// Whether the vector registers are the engine's.
    pub fn is_allocated_by_engine(&self) -> bool {
        self.allocated_by.as_deref() == Some(ENGINE)
    }

    /// The record of a function that the engine has not seen.
    pub fn unmeasured(file: &str, function: &str, gpu: &str) -> Self {
        Self {
            format: FORMAT,
            wavelift: env!("CARGO_PKG_VERSION").to_owned(),
            file: file.to_owned(),
            function: function.to_owned(),
            gpu: gpu.to_owned(),
            instructions: 0,
            rejected: false,
            before: None,
            after: None,
            built_by: None,
            allocated_by: None,
            why_llc: None,
            assigned: None,
            allocation: None,
        }
    }

    /// The record as a line of a statistics file, with its newline.
    pub fn to_line(&self) -> String {
        serde_json::to_string(self).expect("a record has only strings and integers") + "\n"
    }
}

/// The most registers that are live at once, and what follows from that.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pressure {
    /// SGPRs.
    pub sgpr: u32,
    /// Architectural VGPRs.
    pub vgpr: u32,
    /// AGPRs.
    pub agpr: u32,
    /// Waves per SIMD, if the allocator needs no more than this.
    pub occupancy: u32,
    /// What keeps the function from one more wave.
    pub limited_by: String,
    /// SGPRs beyond what the allocator may use.
    pub excess_sgpr: u32,
    /// VGPRs and AGPRs beyond what the allocator may use.
    pub excess_vgpr: u32,
}

impl Pressure {
    /// The figures for a function with these limits.
    pub fn new(limits: &Limits, Standing { registers: peak, occupancy }: Standing) -> Self {
        let excess = limits.spill_limit().excess(peak);
        Self {
            sgpr: peak.sgpr,
            vgpr: peak.vgpr,
            agpr: peak.agpr,
            occupancy: occupancy.waves,
            limited_by: occupancy.limited_by.name().to_owned(),
            excess_sgpr: excess.sgpr,
            excess_vgpr: excess.vgpr + excess.agpr,
        }
    }
}

/// The vector registers that the engine has assigned. llc may add some, for spilled SGPRs and for callees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assigned {
    /// Architectural VGPRs.
    pub vgpr: u32,
    /// AGPRs.
    pub agpr: u32,
    /// Vector registers that are spilled to memory.
    pub vgpr_spills: u32,
}

/// A function as llc emitted it. A count is `None` where llc leaves it to be worked out from the callees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    /// SGPRs, with those behind `vcc` and the like.
    pub sgpr: Option<u32>,
    /// Vector registers that a wave is charged for, AGPRs included.
    pub vgpr: Option<u32>,
    /// AGPRs.
    pub agpr: Option<u32>,
    /// Waves per SIMD; `None` for a function that is called.
    pub occupancy: Option<u32>,
    /// Spilled SGPRs. llc counts them for kernels only.
    pub sgpr_spills: u32,
    /// Spilled VGPRs.
    pub vgpr_spills: u32,
    /// Bytes of stack for each work-item.
    pub scratch_bytes: Option<u32>,
    /// A static estimate of the cycles that one wave issues for, with loops weighted.
    pub issue_cycles: u64,
    /// A static estimate of the cycles that one wave waits for memory, with loops weighted.
    pub wait_cycles: u64,
}

impl Allocation {
    /// The estimated cycles that each wave costs its SIMD: while one waits, the others can run.
    pub fn estimated_time(&self) -> f64 {
        self.issue_cycles as f64 + self.wait_cycles as f64 / f64::from(self.occupancy.unwrap_or(1).max(1))
    }
}

/// A line of a statistics file that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct StatsError {
    /// Its number, from 1.
    pub line: usize,
    /// What is wrong with it.
    pub cause: String,
}

/// The records of a statistics file, or of several that were joined.
pub fn read_records(text: &str) -> Result<Vec<Record>, StatsError> {
    read_lines(text).map(|read| read.map(|(_, record)| record)).collect()
}

/// Each record with its text.
pub(super) fn read_lines(text: &str) -> impl Iterator<Item = Result<(&str, Record), StatsError>> {
    let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}').trim_end()).zip(1..);
    let filled = lines.filter(|(text, _)| !text.is_empty());
    filled.map(|(text, line)| Ok((text, read_record(text).map_err(|cause| StatsError { line, cause })?)))
}

fn read_record(text: &str) -> Result<Record, String> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let malformed = |error: serde_json::Error| {
        format!("this is no record of wavelift's --stats: {}", error.to_string().replace("line 1 ", ""))
    };
    match serde_json::from_str::<Header>(text).map_err(malformed)?.format {
        1..=FORMAT => serde_json::from_str(text).map_err(malformed),
        other => Err(format!("the record has format {other}, and this release reads up to format {FORMAT}")),
    }
}
