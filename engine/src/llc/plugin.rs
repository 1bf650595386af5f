//! Compiling in one run of llc, with the engine inside it as a plugin.

use std::path::{Path, PathBuf};
use std::{fs, io};

use ahash::AHashMap;
use wavelift_components::Severity;
use wavelift_components::target::Release;
use wavelift_systems::schedule::{Effort, ScheduleOptions};

use super::source::Machine;
use super::{Candidate, CompileError, Compiler, Emit, Resumable, Source, ToolError, parse, read_allocations};
use crate::Message;
use crate::batch::interrupt;
use crate::stats::{Record, read_records};

/// How [`Record::built_by`] names a function that the plugin has compiled. One that it has handed back
/// is [`PLAIN_LLC`](super::PLAIN_LLC)'s.
pub const PLUGIN: &str = "plugin";

/// `libwavelift_llvm.so`, and the settings of its scheduler.
#[derive(Clone, Debug)]
pub struct Plugin {
    file: PathBuf,
    options: ScheduleOptions,
    allocates: bool,
}

/// A module that was compiled with the plugin.
#[derive(Clone, Debug)]
pub struct PluginBuild {
    /// The output.
    pub code: Vec<u8>,
    /// Each function's statistics. They have the real allocation only if the output is assembly.
    pub records: Vec<Record>,
    /// What llc and the plugin said.
    pub messages: Vec<Message>,
}

impl Plugin {
    /// The plugin in `file`, which must exist.
    pub fn new(file: &Path, options: ScheduleOptions) -> io::Result<Self> {
        // llc would look for a bare name among the system's libraries.
        Ok(Self { file: file.canonicalize()?, options, allocates: true })
    }

    /// Whether it allocates the vector registers too, as it does by default.
    pub fn allocating(self, allocates: bool) -> Self {
        Self { allocates, ..self }
    }

    fn arguments(&self, dynamic_lds_bytes: u32, statistics: &Path) -> Vec<String> {
        let ScheduleOptions { motion, rematerialise, effort, extra_margin, max_waves } = self.options;
        vec![
            format!("-load={}", self.file.display()),
            format!("-wavelift-stats={}", statistics.display()),
            format!("-wavelift-effort={}", if effort == Effort::High { "high" } else { "normal" }),
            format!("-wavelift-no-motion={}", !motion),
            format!("-wavelift-no-remat={}", !rematerialise),
            format!("-wavelift-no-allocate={}", !self.allocates),
            format!("-wavelift-margin={extra_margin}"),
            format!("-wavelift-max-waves={}", max_waves.unwrap_or(0)),
            format!("-wavelift-dynamic-lds={dynamic_lds_bytes}"),
        ]
    }
}

impl Compiler {
    /// Compiles the module `file` with the plugin, in the place of [`Self::pipelines`].
    pub fn compile_with(
        &self,
        plugin: &Plugin,
        source: &Source,
        file: &str,
    ) -> Result<PluginBuild, CompileError> {
        let (own, release) = (Release::default(), self.tools.release());
        if release != own {
            return Err(CompileError::Unusable(format!(
                "the plugin is for {own}, and llc is from {release}"
            )));
        }
        let machine = Machine::of(source, &self.read, &self.tools)?;
        let failed = |cause| ToolError::Run { tool: plugin.file.display().to_string(), cause };
        let _unfinished = interrupt::Unfinished::begin().map_err(failed)?;
        let statistics = tempfile::NamedTempFile::new().map_err(failed)?;
        let arguments = plugin.arguments(self.read.dynamic_lds_bytes, statistics.path());
        let resumed = match source {
            Source::Mir(bytes) => Some(Resumable::new(&parse(bytes.clone())?, &machine)?),
            _ => None,
        };
        let mut candidate = match &resumed {
            Some(resumed) => resumed.candidate(PLUGIN),
            None => Candidate::plain(PLUGIN, source),
        };
        candidate.arguments.extend(arguments.iter().map(String::as_str));
        let printed = self.emit(&machine, &candidate, None)?;

        let lines = fs::read_to_string(statistics.path()).map_err(failed)?;
        let mut records = read_records(&lines).map_err(|error| failed(io::Error::other(error)))?;
        records.iter_mut().for_each(|record| file.clone_into(&mut record.file));
        if self.emit == Emit::Asm {
            self.add_allocations(&mut records, &printed.output, &machine);
        }
        let severity =
            if records.iter().any(|record| record.rejected) { Severity::Rejected } else { Severity::Note };
        let warnings = Some(printed.warnings.trim()).filter(|warnings| !warnings.is_empty());
        let messages =
            warnings.map(|text| Message { severity, ..Message::note(format!("llc says: {text}")) });
        Ok(PluginBuild { code: printed.output, records, messages: messages.into_iter().collect() })
    }

    fn add_allocations(&self, records: &mut [Record], assembly: &[u8], machine: &Machine) {
        let allocations: AHashMap<_, _> =
            read_allocations(&String::from_utf8_lossy(assembly), machine.target).into_iter().collect();
        for record in records {
            record.allocation = allocations.get(&record.function).copied();
            // llc does not know of the LDS that is allocated at launch.
            if let (1.., Some(allocation), Some(after)) =
                (self.read.dynamic_lds_bytes, &mut record.allocation, &record.after)
            {
                allocation.occupancy = allocation.occupancy.map(|waves| waves.min(after.occupancy));
            }
        }
    }
}
