//! Runs clang, llc and `wavelift compile`, and keeps each build's last MIR.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;
use std::{fmt, fs, io};

use wavelift::components::target::{Release, Target};
use wavelift::llc::{LLVM_VERSION, PLAIN_LLC};
use wavelift::stats::read_records;

use crate::interpreter::device::{Build, PRINT_FINAL_MIR};
use crate::llvm::has_gpu;

const RECORDING_LLC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/final_code/recording-llc");
/// Only the llc that finishes the engine's schedule has this argument.
const NO_SCHEDULER: &str = "-enable-misched=false";
const VERIFY: &str = "-verify-machineinstrs";

/// A GPU with its features, written as `gfx1100:+wavefrontsize64:+cumode`. The engine need not know it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gpu {
    name: String,
    features: Vec<String>,
}

impl Gpu {
    /// Each GPU that the engine and this release of LLVM know, in each of its wave sizes.
    pub fn all(llvm: u32) -> Vec<Self> {
        let gpu = |target: Target| {
            let has_choice = Target::new(target.gpu(), "+wavefrontsize32").is_ok();
            let size = has_choice.then(|| format!("+wavefrontsize{}", target.wave_size()));
            Self { name: target.gpu().to_owned(), features: size.into_iter().collect() }
        };
        let release = Release::numbered(llvm).unwrap_or_default();
        Target::all().filter(|target| has_gpu(release, target.gpu())).map(gpu).collect()
    }
}

impl FromStr for Gpu {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = text.split(':').map(str::to_owned);
        let gpu = Self { name: parts.next().unwrap_or_default(), features: parts.collect() };
        match gpu.name.starts_with("gfx")
            && gpu.features.iter().all(|feature| feature.starts_with(['+', '-']))
        {
            true => Ok(gpu),
            false => Err("a GPU is written as gfx942, or as gfx1100:+wavefrontsize64".to_owned()),
        }
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.name)?;
        self.features.iter().try_for_each(|feature| write!(out, ":{feature}"))
    }
}

/// The programs under test.
#[derive(Clone, Debug, clap::Args)]
pub struct Tools {
    /// The LLVM release: clang-N and llc-N are run
    #[arg(long, value_name = "N", default_value_t = LLVM_VERSION)]
    pub llvm: u32,
    /// The wavelift command, to test `compile`
    #[arg(long, value_name = "FILE")]
    pub wavelift: Option<PathBuf>,
    /// An option for `compile`, such as --option=--effort=high
    #[arg(long = "option", value_name = "OPTION")]
    pub options: Vec<String>,
    /// Have llc verify the code after each of its passes, under `compile`
    #[arg(long)]
    pub verify: bool,
    /// The plugin, to test it inside llc
    #[arg(long, value_name = "FILE")]
    pub plugin: Option<PathBuf>,
}

/// What `wavelift compile` did.
pub struct Compiled {
    /// The builds of the engine's schedules, whether or not one was kept.
    pub own: Vec<Build>,
    /// Plain llc's build of the very input, if the command made one.
    pub plain: Option<Build>,
    /// The command's output.
    pub kept: Build,
    /// Whether that is plain llc's.
    pub kept_plain: bool,
    /// Its standard error.
    pub messages: String,
}

impl Tools {
    /// Optimised IR for OpenCL C.
    pub fn clang(&self, source: &str, gpu: &Gpu, arguments: &[&str]) -> Result<String, String> {
        let mut clang = Command::new(format!("clang-{}", self.llvm));
        clang.args(["--target=amdgcn-amd-amdhsa", &format!("-mcpu={}", gpu.name), "-nogpulib", "-O2", "-w"]);
        clang
            .args(gpu.features.iter().flat_map(|feature| ["-Xclang", "-target-feature", "-Xclang", feature]));
        clang.args(gpu.name.ends_with("generic").then_some("-mcode-object-version=6"));
        clang.args(["-cl-std=CL2.0", "-S", "-emit-llvm"]).args(arguments).args(["-x", "cl", "-", "-o", "-"]);
        Ok(without_kernel_bodies(&run(&mut clang, source)?.0))
    }

    /// One run of llc on IR, or on MIR if `arguments` say so.
    pub fn llc(&self, input: &str, gpu: &Gpu, arguments: &[&str]) -> Result<Build, String> {
        let mut llc = Command::new(format!("llc-{}", self.llvm));
        llc.args(["-mtriple=amdgcn-amd-amdhsa", "-O3", PRINT_FINAL_MIR, "-o", "-"]).args(machine(gpu));
        run(llc.args(arguments), input).map(|(assembly, listing)| Build { listing, assembly })
    }

    /// Runs the real command, with an llc that records what it is given and what it makes.
    pub fn compile(&self, wavelift: &Path, ir: &str, gpu: &Gpu) -> Result<Compiled, String> {
        let failed = |error: io::Error| format!("cannot keep the files of `compile`: {error}");
        let folder = tempfile::tempdir().map_err(failed)?;
        let [input, output, stats] =
            ["module.ll", "module.s", "stats.jsonl"].map(|name| folder.path().join(name));
        fs::write(&input, ir).map_err(failed)?;
        let mut command = Command::new(wavelift);
        command.arg("compile").arg(&input).arg("-o").arg(&output).arg("--stats").arg(&stats);
        command.args(["-j1", "--llc", RECORDING_LLC]).args(machine(gpu).map(|option| format!("-{option}")));
        command.env("RECORDED_LLC", format!("llc-{}", self.llvm)).env("PRINT_FINAL_MIR", PRINT_FINAL_MIR);
        command
            .env("RECORDS", folder.path())
            .args(&self.options)
            .arg("--")
            .args(self.verify.then_some(VERIFY));
        let (_, messages) = run(&mut command, "")?;

        let (mut own, mut plain) = (Vec::new(), None);
        for record in fs::read_dir(folder.path()).map_err(failed)?.flatten() {
            let read = |name| fs::read_to_string(record.path().join(name));
            let [Ok(arguments), Ok(given), Ok(listing), Ok(assembly)] =
                ["arguments", "input", "listing", "assembly"].map(read)
            else {
                continue;
            };
            let is_ordinary = |argument: &str| {
                ["-O3", "-o", "-", "-filetype=asm", VERIFY].contains(&argument)
                    || ["-mtriple=", "-mcpu=", "-mattr="].iter().any(|start| argument.starts_with(start))
            };
            if arguments.lines().any(|argument| argument == NO_SCHEDULER) {
                own.push(Build { listing, assembly });
            } else if given == ir && arguments.lines().all(is_ordinary) {
                plain = Some(Build { listing, assembly });
            }
        }
        let records =
            read_records(&fs::read_to_string(stats).map_err(failed)?).map_err(|error| error.to_string())?;
        let kept_plain = records.iter().all(|record| record.built_by.as_deref() == Some(PLAIN_LLC));
        let assembly = fs::read_to_string(output).map_err(failed)?;
        // The command may correct a descriptor, but the code must be that of a build that was recorded.
        let is_same = |build: &&Build| code_of(&build.assembly).eq(code_of(&assembly));
        let source = own.iter().chain(&plain).find(is_same).ok_or("the output is none of llc's builds")?;
        let kept = Build { listing: source.listing.clone(), assembly };
        if self.llvm < LLVM_VERSION {
            // No MIR can give these releases the count, so the command sets it in whichever build it keeps.
            let is_count = |line: &&str| line.contains("user_sgpr_count");
            for build in &mut own {
                let mut corrected = kept.assembly.split_inclusive('\n').filter(is_count);
                let correct = |line| if is_count(&line) { corrected.next().unwrap_or(line) } else { line };
                build.assembly = build.assembly.split_inclusive('\n').map(correct).collect();
            }
        }
        Ok(Compiled { own, plain, kept, kept_plain, messages })
    }
}

fn machine(gpu: &Gpu) -> [String; 2] {
    [format!("-mcpu={}", gpu.name), format!("-mattr={}", gpu.features.join(","))]
}

fn code_of(assembly: &str) -> impl Iterator<Item = &str> {
    assembly.lines().filter(|line| !line.trim_start().starts_with([';', '.']))
}

/// clang emits each kernel's body a second time, as a function that nothing calls once it is inlined. That would
/// double llc's work.
fn without_kernel_bodies(ir: &str) -> String {
    let is_unused = |line: &str| {
        let name = line.split(['@', '(']).find(|word| word.starts_with("__clang_ocl_kern_imp_"));
        line.starts_with("define") && name.is_some_and(|name| ir.matches(&format!("@{name}(")).count() == 1)
    };
    let mut is_dropped = false;
    let is_kept = |line: &&str| {
        let drops = is_dropped || is_unused(line);
        is_dropped = drops && !line.starts_with('}');
        !drops
    };
    ir.split_inclusive('\n').filter(is_kept).collect()
}

/// A program's standard output and standard error, or the gist of why it failed.
fn run(command: &mut Command, input: &str) -> Result<(String, String), String> {
    let program = command.get_program().display().to_string();
    let mut start = || {
        let mut file = tempfile::tempfile()?;
        file.write_all(input.as_bytes())?;
        file.rewind()?;
        // llc does not buffer its standard error, and a pipe would wake this thread for every word.
        let mut errors = tempfile::tempfile()?;
        let output = command.stdin(file).stderr(errors.try_clone()?).output()?;
        errors.rewind()?;
        io::Result::Ok((output, io::read_to_string(errors)?))
    };
    let (output, errors) = start().map_err(|error| format!("cannot run {program}: {error}"))?;
    if output.status.success() {
        return Ok((String::from_utf8_lossy(&output.stdout).into_owned(), errors));
    }
    let gist = errors.lines().find(|line| line.to_lowercase().contains("error"));
    Err(format!(
        "{program} failed ({}): {}",
        output.status,
        gist.or(errors.lines().last()).unwrap_or_default()
    ))
}
