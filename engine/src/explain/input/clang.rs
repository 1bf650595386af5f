//! HIP and OpenCL source, which clang takes as far as optimised IR.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Form, Input, Loader, is_twin, on_path};
use crate::batch::{Job, JobError, is_packed, is_standard_stream};
use crate::cc::{DeviceModule, FrontError, device_modules};
use crate::explain::debug_info::Variables;
use crate::explain::variant::without_code;
use crate::llc::{Source, usual_names};
use crate::mir::{ReadOptions, split_name, splits_at};

const HOW_TO_INSTALL: &str = "on Debian or Ubuntu, `apt-get install clang-22 llvm-22` installs it (https://apt.llvm.org \
    has packages for older releases), and ROCm comes with one";

/// The beginnings of the flags that name a GPU.
const GPU_FLAGS: [&str; 4] = ["--offload-arch", "-mcpu", "--amdgpu-target", "--cuda-gpu-arch"];

/// The flags of a build's own command that say what to write, and how many values each has.
const OUTPUT_FLAGS: [(&str, usize); 12] = [
    ("-o", 1),
    ("-c", 0),
    ("-S", 0),
    ("-emit-llvm", 0),
    ("-MD", 0),
    ("-MMD", 0),
    ("-MP", 0),
    ("-MF", 1),
    ("-MT", 1),
    ("-MQ", 1),
    ("-save-temps", 0),
    ("--save-temps", 0),
];

/// The language of a file with this ending, if it is source.
pub(super) fn language(ending: &str, flags: &[OsString]) -> Option<Form> {
    let flags: Vec<_> = flags.iter().filter_map(|flag| flag.to_str()).collect();
    let after_x = |(index, flag): (usize, &&'_ str)| match flag.strip_prefix("-x")? {
        "" => flags.get(index + 1).map(|&name| name.to_owned()),
        name => Some(name.to_owned()),
    };
    match (ending, flags.iter().enumerate().rev().find_map(after_x).as_deref()) {
        ("ll" | "llir" | "bc" | "mir" | "txt", _) => None,
        (_, Some("cl" | "clcpp")) | ("cl" | "clcpp", None) => Some(Form::OpenCl),
        (_, Some(_)) | ("hip" | "cu" | "cpp" | "cc" | "cxx", None) => Some(Form::Hip),
        _ => None,
    }
}

impl Loader {
    pub(super) fn load_source(
        &self,
        job: &Job,
        form: Form,
        read: &ReadOptions,
    ) -> Result<Vec<Input>, JobError> {
        let (modules, note) = self.compile(job, form, read).map_err(JobError::Refused)?;
        let input = |DeviceModule { ir, tools, read: own }| {
            let ir = without_twins(&ir);
            let (ir, variables) = match self.has_debug_values() {
                true => (ir, None),
                false => (without_debug_values(&ir), Some(Variables::of(&ir))),
            };
            let read = ReadOptions { dynamic_lds_bytes: read.dynamic_lds_bytes, ..own };
            let input = Input::new(job, form, Source::Ir(ir.into_bytes()), read);
            Input {
                tools: Some(tools),
                builder: "clang",
                variables,
                notes: Vec::from_iter(note.clone()),
                ..input
            }
        };
        Ok(modules.into_iter().filter(|module| module.ir.contains("\ndefine ")).map(input).collect())
    }

    /// The modules, and a note if ROCm had to be done without.
    fn compile(
        &self,
        job: &Job,
        form: Form,
        read: &ReadOptions,
    ) -> Result<(Vec<DeviceModule>, Option<String>), String> {
        if is_standard_stream(&job.input) || is_packed(&job.input) {
            return Err("source must be a plain file, so that clang finds what it includes".to_owned());
        }
        let mut command = self.command(&job.input, form, read)?;
        let run = |command: &[OsString]| device_modules(command, self.llc.as_deref(), self.limit);
        let (mut modules, mut note) = (run(&command), None);
        // A kernel that stands alone needs neither ROCm's headers nor its libraries.
        if matches!(modules, Err(FrontError::Driver)) && diagnostics(&command).contains("-nogpu") {
            let flags = if form == Form::Hip { &["-nogpulib", "-nogpuinc"][..] } else { &["-nogpulib"] };
            command.splice(1..1, flags.iter().map(OsString::from));
            modules = run(&command);
            let flags = flags.join(" ");
            note =
                Some(format!("clang finds no ROCm, so it ran with {flags}; `-- --rocm-path=DIR` names one"));
        }
        match modules {
            Ok(modules) if modules.is_empty() => {
                Err("these flags generate no optimised code for an AMD GPU that wavelift knows; it needs gfx900 or later, and -O1 or higher".to_owned())
            }
            Ok(modules) => Ok((modules, note)),
            Err(FrontError::Unsuitable(cause)) => Err(cause),
            Err(FrontError::Driver | FrontError::Source) => {
                let (clang, note) = (command[0].display(), note.map(|note| format!("\nnote: {note}")));
                Err(format!("{clang} cannot compile it:\n{}{}", diagnostics(&command), note.unwrap_or_default()))
            }
        }
    }

    /// What may be overridden comes before the user's flags, and what may not comes after.
    fn command(&self, file: &Path, form: Form, read: &ReadOptions) -> Result<Vec<OsString>, String> {
        let (clang, is_hip) = (self.find_clang()?, form == Form::Hip);
        let mut words = match is_hip {
            true => vec!["-xhip".to_owned()],
            false => vec!["--target=amdgcn-amd-amdhsa".to_owned()],
        };
        // As hipcc has it. OpenCL is optimised unasked.
        words.extend(is_hip.then(|| "-O3".to_owned()));
        let gpu_flag = if is_hip { GPU_FLAGS[0] } else { GPU_FLAGS[1] };
        if !self.flag_texts().any(|flag| GPU_FLAGS.iter().any(|start| flag.starts_with(start))) {
            let missing = || format!("no GPU is named; add `--mcpu gfx942`, or `-- {gpu_flag}=gfx942`");
            words.push(format!("{gpu_flag}={}", read.gpu.as_ref().ok_or_else(missing)?));
        }
        for feature in read.features.split(',').filter(|feature| !feature.is_empty()) {
            words.extend(["-Xclang", "-target-feature", "-Xclang", feature].map(str::to_owned));
        }
        let mut command: Vec<_> =
            [clang.into()].into_iter().chain(words.into_iter().map(OsString::from)).collect();
        let mut flags = self.flags.iter();
        while let Some(flag) = flags.next() {
            match OUTPUT_FLAGS.iter().find(|row| flag == row.0) {
                Some(&(_, values)) => flags.by_ref().take(values).for_each(drop),
                None if Path::new(flag) == file => {}
                None => command.push(flag.clone()),
            }
        }
        let device_only = if is_hip { &["--offload-device-only", "-fno-gpu-rdc"][..] } else { &[] };
        command.extend(device_only.iter().chain(&["-g", "-S"]).map(OsString::from));
        let is_like_flag =
            file.as_os_str().as_encoded_bytes().starts_with(b"-") || file.to_string_lossy().starts_with('@');
        command.push(if is_like_flag { Path::new(".").join(file) } else { file.to_owned() }.into());
        Ok(command)
    }

    fn find_clang(&self) -> Result<PathBuf, String> {
        let mut names = self.clang.clone().map_or_else(|| usual_names("clang"), |given| vec![given]);
        let missing =
            format!("cannot find {}: {HOW_TO_INSTALL}; --clang says where it is", names[0].display());
        // A plain `clang` is often the system's, which may be too old.
        names.sort_by_key(|name| name == Path::new("clang"));
        names.into_iter().find(|name| on_path(name).is_some()).ok_or(missing)
    }

    fn flag_texts(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.flags.iter().filter_map(|flag| flag.to_str())
    }

    /// Whether the user's own build has debug values.
    fn has_debug_values(&self) -> bool {
        let is_full = |flag: &str| match flag {
            "-g0" | "-g1" | "-gmlt" | "-gline-tables-only" | "-gline-directives-only" => Some(false),
            "-g" | "-g2" | "-g3" | "-ggdb" | "-ggdb2" | "-ggdb3" | "-gdwarf" | "-gdwarf-4" | "-gdwarf-5" => {
                Some(true)
            }
            _ => None,
        };
        self.flag_texts().rev().find_map(is_full).unwrap_or(false)
    }
}

/// All that clang says of a command that fails. It runs in such a way that it writes no file.
fn diagnostics(command: &[OsString]) -> String {
    let said = |last: &[&str]| {
        let output = Command::new(&command[0]).args(&command[1..]).args(last).stdin(Stdio::null()).output();
        match output {
            Ok(output) if output.status.success() => None,
            Ok(output) => Some(String::from_utf8_lossy(&output.stderr).trim_end().to_owned()),
            Err(error) => Some(error.to_string()),
        }
    };
    // With several GPUs, the driver refuses `-o`.
    let found = said(&["-fsyntax-only", "-Qunused-arguments"]).or_else(|| said(&["-o", "-"]));
    found.unwrap_or_else(|| "its driver does not list its jobs as clang's does under -###".to_owned())
}

/// The twins that nothing calls would double the time.
fn without_twins(ir: &str) -> String {
    let is_called = |name: &str| ir.matches(&format!("@{name}(")).nth(1).is_some();
    let line = |line: &str| {
        let name = line
            .strip_prefix("define ")
            .and_then(|rest| splits_at(rest, "@").next())
            .map(|parts| split_name(parts.1).0);
        name.filter(|name| is_twin(name) && !is_called(name))
            .and_then(|_| without_code(line))
            .unwrap_or_else(|| line.to_owned())
    };
    ir.split_inclusive('\n').map(line).collect()
}

/// Debug values sway llc's scheduler, and line tables do not. So this gives the code of a build without `-g`.
fn without_debug_values(ir: &str) -> String {
    ir.split_inclusive('\n').filter(|line| !line.trim_ascii_start().starts_with("#dbg_")).collect()
}
