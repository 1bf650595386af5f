//! The repository's kernels, and a corpus of real ones too if `WAVELIFT_CORPUS` names one.
//!
//! The corpus holds `isel/`, `ssa/` and `presched/`, with llc's MIR at each cut, and may hold `ir/`
//! with the modules and `typed/` with MIR that people wrote. Files are named `<name>.<gpu>.<ending>`,
//! except in `typed/`, where a comment gives llc's options.
//!
//! `examples/kernels/regenerate tests/kernels` rewrites the tests' own IR and MIR from their source.

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use walkdir::WalkDir;
use wavelift::mir::ReadOptions;

use crate::llvm;

/// One file of the corpus.
#[derive(Clone, Debug)]
pub struct CorpusFile {
    /// Where it is.
    pub path: PathBuf,
    /// Its content.
    pub text: String,
    /// The GPU that it is for.
    pub gpu: String,
    /// The features that it is for, as in `-mattr`.
    pub features: String,
}

impl CorpusFile {
    fn read(path: PathBuf) -> Self {
        let text = std::fs::read_to_string(&path).expect("a corpus file can be read");
        let comments =
            || text.lines().take_while(|line| line.starts_with('#')).flat_map(str::split_whitespace);
        let option = |name| comments().find_map(|word| word.strip_prefix(name));
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let gpu = option("-mcpu=").or(stem.rsplit('.').next()).unwrap_or_default().to_owned();
        Self { gpu, features: option("-mattr=").unwrap_or_default().to_owned(), path, text }
    }

    /// Whether its comments say that it was typed for this pass of llc.
    pub fn is_for(&self, pass: &str) -> bool {
        self.text.contains(&format!("-run-pass={pass}"))
    }

    /// The options to read it with.
    pub fn options(&self) -> ReadOptions {
        ReadOptions { gpu: Some(self.gpu.clone()), features: self.features.clone(), ..ReadOptions::default() }
    }
}

/// Where the repository has the files that a folder of the corpus would hold.
const OWN_FOLDERS: [(&str, &[&str]); 3] = [
    ("ir", &["../examples/kernels/ir", "kernels/ir"]),
    ("presched", &["../examples/kernels/mir", "kernels/mir"]),
    ("typed", &["kernels/typed"]),
];

/// The cuts at which llc makes MIR from the repository's IR when a test asks for it.
const MADE_BY_LLC: [(&str, &str); 2] =
    [("isel", "-stop-before=si-fix-sgpr-copies"), ("ssa", "-stop-before=livevars")];

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().flatten();
    // Beside a module, `NAME.json` gives its launch-time LDS.
    let is_module = |path: &PathBuf| path.is_file() && path.extension().is_none_or(|ending| ending != "json");
    entries.map(|entry| entry.into_path()).filter(is_module).collect()
}

fn own_paths(folder: &str) -> Vec<PathBuf> {
    let places = OWN_FOLDERS.iter().filter(|(name, _)| *name == folder).flat_map(|(_, places)| *places);
    places.flat_map(|place| files_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join(place))).collect()
}

/// The repository's files for one folder of the corpus, and then the corpus's own, sorted.
///
/// With `WAVELIFT_CORPUS_STEP=N`, only every Nth file of a large folder is taken.
pub fn paths(folder: &str) -> Vec<PathBuf> {
    let mut paths = own_paths(folder);
    let Some(root) = std::env::var_os("WAVELIFT_CORPUS").map(PathBuf::from) else { return paths };
    assert!(root.is_dir(), "WAVELIFT_CORPUS names no folder");
    let files = files_under(&root.join(folder));
    let step =
        std::env::var("WAVELIFT_CORPUS_STEP").map_or(1, |step| step.parse().expect("the step is a number"));
    let step = if files.len() > 50 { step } else { 1 };
    paths.extend(files.into_iter().step_by(step));
    paths
}

/// Runs `check` on each file of a folder, in parallel, and returns what it yields. `isel` and `ssa` need llc.
///
/// # Panics
/// With every failure and its file, if there is any; and if there is no file.
pub fn check_each<T: Send>(folder: &str, check: impl Fn(&CorpusFile) -> Result<T, String> + Sync) -> Vec<T> {
    check_those(folder, |_| true, check)
}

/// As [`check_each`], for the files that are wanted. There must be some.
pub fn check_those<T: Send>(
    folder: &str,
    is_wanted: impl Fn(&CorpusFile) -> bool + Sync,
    check: impl Fn(&CorpusFile) -> Result<T, String> + Sync,
) -> Vec<T> {
    let cuts = MADE_BY_LLC.iter().filter(|(name, _)| *name == folder);
    let made = cuts.flat_map(|&(_, stop)| own_paths("ir").into_iter().map(move |path| (path, Some(stop))));
    let inputs: Vec<_> = made.chain(paths(folder).into_iter().map(|path| (path, None))).collect();
    let run = |(path, stop)| {
        let mut file = CorpusFile::read(path);
        if let Some(stop) = stop {
            file.text = llvm::llc(&file.gpu, &["-O3", stop], &file.text).expect("llc takes our own IR");
        }
        is_wanted(&file)
            .then(|| check(&file).map_err(|failure| format!("{}: {failure}", file.path.display())))
    };
    let results: Vec<_> = inputs.into_par_iter().with_max_len(1).filter_map(run).collect();
    assert!(!results.is_empty(), "`{folder}` has no file for this test");
    let failures: Vec<_> =
        results.iter().filter_map(|result| result.as_ref().err().map(String::as_str)).collect();
    assert!(
        failures.is_empty(),
        "{} of {} files failed:\n{}",
        failures.len(),
        results.len(),
        failures.join("\n")
    );
    results.into_iter().flatten().collect()
}
