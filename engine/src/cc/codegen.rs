//! A job of `clang -cc1` that generates code for a GPU: its two halves, and the same settings for llc.
//!
//! Most settings reach the code generator in the IR. The tables have those that clang hands over directly, as
//! `TargetOptions`. Its floating-point options are left out, since each function's attributes override them.

use std::ffi::OsString;
use std::path::Path;

use wavelift_components::target::Target;

use super::Unchanged;
use super::jobs::Job;
use crate::llc::Emit;
use crate::mir::{ReadOptions, is_amdgpu};

/// clang's options, and llc's for the same. One that ends with `=` keeps its value.
const TRANSLATIONS: [(&str, &str); 21] = [
    ("-faddrsig", "-addrsig"),
    ("-ffunction-sections", "-function-sections"),
    ("-fdata-sections", "-data-sections"),
    ("-fno-unique-section-names", "-unique-section-names=false"),
    ("-fseparate-named-sections", "-separate-named-sections"),
    ("-fstack-size-section", "-stack-size-section"),
    ("-fno-zero-initialized-in-bss", "-nozero-initialized-in-bss"),
    ("-fno-use-init-array", "-use-ctors"),
    ("-fforce-dwarf-frame", "-force-dwarf-frame-section"),
    ("-fno-dwarf-directory-asm", "-dwarf-directory=false"),
    ("-gstrict-dwarf", "-strict-dwarf"),
    ("-gdwarf64", "-dwarf64"),
    ("-mrelax-all", "-mc-relax-all"),
    ("-disable-llvm-verifier", "-disable-verify"),
    ("-debugger-tuning=", "-debugger-tune="),
    ("-fbinutils-version=", "-binutils-version="),
    ("-falign-loops=", "-align-loops="),
    ("-mcmodel=", "-code-model="),
    ("-Rpass=", "-pass-remarks="),
    ("-Rpass-missed=", "-pass-remarks-missed="),
    ("-Rpass-analysis=", "-pass-remarks-analysis="),
];

/// clang forgets this one when its input is IR. `-cl-fast-relaxed-math` implies it, unless another is given.
const FUSE_FREELY: &str = "-ffp-contract=fast";

/// The beginnings of options that llc has no match for, or whose files would describe the wrong build.
const UNSUPPORTED: [&str; 14] = [
    "-split-dwarf",
    "--compress-debug-sections",
    "-stack-usage-file",
    "-opt-record-file",
    "-serialize-diagnostic-file",
    "-fembed-bitcode",
    "-fbasic-block-",
    "-fsplit-machine-functions",
    "-ffat-lto-objects",
    "-ftime-report",
    "-stats-file",
    "-fno-verbose-asm",
    "-no-integrated-as",
    "-fthinlto-index",
];

/// The beginnings of `-mllvm` options that choose a scheduler, cut the pipeline or print it.
const OWN_BACK_END: [&str; 9] = [
    "misched",
    "enable-misched",
    "amdgpu-sched-strategy",
    "amdgpu-enable-max-ilp",
    "wavelift",
    "start-",
    "stop-",
    "print-",
    "debug",
];

/// Options of the first half, which the second must not repeat, and how many values each has.
const DONE_ONCE: [(&str, usize); 8] = [
    ("-dependency-file", 1),
    ("-MT", 1),
    ("-mlink-builtin-bitcode", 1),
    ("-mlink-bitcode-file", 1),
    ("-header-include-file", 1),
    ("-H", 0),
    ("-mno-amdgpu-ieee", 0),
    // With this, clang refuses IR as text.
    ("-discard-value-names", 0),
];

pub(super) struct CodeGeneration<'a> {
    /// The job without its action, its output and its input.
    words: Vec<&'a str>,
    /// `-x`, the language and the file.
    input: [&'a str; 3],
    gpu: &'a str,
    level: &'static str,
    pub emit: Emit,
    pub output: &'a str,
}

impl<'a> CodeGeneration<'a> {
    /// `None` for any other job, and for one in which LLVM would not schedule.
    pub fn of(job: &'a Job) -> Result<Option<Self>, Unchanged> {
        let Some(this) = Self::recognise(job) else { return Ok(None) };
        let starts_with = |word: &str, starts: &[&str]| starts.iter().any(|start| word.starts_with(start));
        let is_unsupported =
            |word: &&str| starts_with(word, &UNSUPPORTED) || word.contains("libwavelift_llvm");
        let steers = |option: &&str| starts_with(option.trim_start_matches('-'), &OWN_BACK_END);
        match this
            .words
            .iter()
            .copied()
            .find(is_unsupported)
            .or_else(|| values(&this.words, "-mllvm").find(steers))
        {
            Some(option) => {
                Err(Unchanged::by_design(format!("only clang's own code generator follows {option}")))
            }
            None => Ok(Some(this)),
        }
    }

    fn recognise(job: &'a Job) -> Option<Self> {
        let all: Vec<_> = job.0.iter().map(String::as_str).collect();
        let (words, &input @ ["-x", ..]) = all.split_last_chunk::<3>()? else { return None };
        let mut words = words.to_vec();
        let last = |option| values(&all, option).last();
        let (gpu, output) = (last("-target-cpu")?, last("-o")?);
        if all[1] != "-cc1" || !is_amdgpu(last("-triple")?) || Target::split_id(gpu).is_err() {
            return None;
        }
        let is_action =
            |word: &&str| *word == "-S" || word.starts_with("-emit-") && *word != "-emit-llvm-uselists";
        let emit = match Vec::from_iter(words.iter().copied().filter(is_action))[..] {
            ["-S"] => Emit::Asm,
            ["-emit-obj"] => Emit::Obj,
            _ => return None,
        };
        let is_opencl = input[1].starts_with("cl") && !words.contains(&"-cl-opt-disable");
        let level = match words.iter().rev().find_map(|word| word.strip_prefix("-O")) {
            Some("1" | "g" | "") => "-O1",
            Some("2" | "s" | "z") => "-O2",
            Some("3" | "4" | "fast") => "-O3",
            None if is_opencl => "-O2",
            _ => return None,
        };
        let at = words.iter().rposition(|word| *word == "-o")?;
        words.drain(at..words.len().min(at + 2));
        words.retain(|word| !is_action(word));
        Some(Self { words, input, gpu, level, emit, output })
    }

    pub fn program(&self) -> &Path {
        Path::new(self.words[0])
    }

    /// The source's name, with the settings of the target id. A build may have a GPU both with XNACK and without.
    pub fn label(&self) -> String {
        let settings = self.features().filter(|feature| matches!(&feature[1..], "sramecc" | "xnack"));
        settings.fold(self.input[2].to_owned(), |label, it| format!("{label}:{}{}", &it[1..], &it[..1]))
    }

    fn features(&self) -> impl Iterator<Item = &'a str> {
        values(&self.words, "-target-feature").filter(|feature| feature.starts_with(['+', '-']))
    }

    pub fn read_options(&self) -> ReadOptions {
        let features = Vec::from_iter(self.features()).join(",");
        ReadOptions { gpu: Some(self.gpu.to_owned()), features, ..ReadOptions::default() }
    }

    /// The first half, which prints the optimised IR. The order of each value's uses sways the code generator.
    pub fn up_to_ir(&self) -> Job {
        job(&self.words, &["-emit-llvm", "-emit-llvm-uselists", "-o", "-"], self.input)
    }

    /// Whether [`Self::alone`] goes back to the source, and so repeats what the first half has said.
    pub fn starts_over(&self) -> bool {
        let contraction = self.words.iter().rev().find(|word| word.starts_with("-ffp-contract="));
        let is_implied = self.words.contains(&"-cl-fast-relaxed-math");
        self.input[1] != "ir" && contraction.map_or(is_implied, |&word| word == FUSE_FREELY)
    }

    /// The second half, as clang does it alone. It prints its result.
    pub fn alone(&self, ir: &Path, emit: Emit) -> Job {
        let action = if emit == Emit::Asm { "-S" } else { "-emit-obj" };
        if self.starts_over() {
            return job(&self.words, &[action, "-o", "-"], self.input);
        }
        let (mut kept, mut words) = (Vec::new(), self.words.iter().copied());
        while let Some(word) = words.next() {
            match DONE_ONCE.iter().find(|row| row.0 == word) {
                Some(&(_, values)) => words.by_ref().take(values).for_each(drop),
                None if word.starts_with("-ftime-trace") => {}
                None => kept.push(word),
            }
        }
        job(&kept, &[action, "-disable-llvm-passes", "-o", "-"], ["-x", "ir", &ir.to_string_lossy()])
    }

    /// What has llc generate code for `ir` as this job would.
    pub fn llc_flags(&self, ir: &str) -> Vec<OsString> {
        let translate = |word: &&str| {
            TRANSLATIONS.iter().find_map(|&(clang, llc)| {
                let value =
                    word.strip_prefix(clang).filter(|rest| rest.is_empty() || clang.ends_with('='))?;
                Some(format!("{llc}{value}"))
            })
        };
        // llc lets its features override a function's own, and clang does not.
        let is_undisputed = |feature: &&str| {
            let opposite = format!("{}{}", if feature.starts_with('+') { '-' } else { '+' }, &feature[1..]);
            !ir.lines().any(|line| {
                line.starts_with("attributes #") && line.split([',', '"']).any(|it| it == opposite)
            })
        };
        let features = self.features().filter(is_undisputed).map(|feature| format!("-mattr={feature}"));
        let model =
            values(&self.words, "-mrelocation-model").map(|model| format!("-relocation-model={model}"));
        let passed_on = [self.level]
            .into_iter()
            .chain(self.starts_over().then_some("-fp-contract=fast"))
            .chain(values(&self.words, "-mllvm"))
            .map(str::to_owned);
        self.words
            .iter()
            .filter_map(translate)
            .chain(features)
            .chain(model)
            .chain(passed_on)
            .map(Into::into)
            .collect()
    }
}

/// The word after each `option`.
fn values<'a>(words: &[&'a str], option: &str) -> impl Iterator<Item = &'a str> {
    words.windows(2).filter(move |pair| pair[0] == option).map(|pair| pair[1])
}

fn job(words: &[&str], action: &[&str], input: [&str; 3]) -> Job {
    Job(words.iter().chain(action).chain(&input).map(|&word| word.to_owned()).collect())
}
