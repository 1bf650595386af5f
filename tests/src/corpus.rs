//! A corpus of real kernels, if `WAVELIFT_CORPUS` names one.
//!
//! The folder holds `isel/`, `ssa/` and `presched/`, with llc's MIR at each cut, and may hold `ir/`
//! with the modules and `typed/` with MIR that people wrote. Files are named `<name>.<gpu>.<ending>`,
//! except in `typed/`, where a comment gives llc's options.

use std::path::PathBuf;

use rayon::prelude::*;
use walkdir::WalkDir;
use wavelift::mir::ReadOptions;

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

    /// The options to read it with.
    pub fn options(&self) -> ReadOptions {
        ReadOptions { gpu: Some(self.gpu.clone()), features: self.features.clone(), ..ReadOptions::default() }
    }
}

/// The files under one folder of the corpus, sorted; none if there is no corpus.
///
/// With `WAVELIFT_CORPUS_STEP=N`, only every Nth file of a large folder is taken.
pub fn paths(folder: &str) -> Vec<PathBuf> {
    let Some(root) = std::env::var_os("WAVELIFT_CORPUS").map(PathBuf::from) else { return Vec::new() };
    assert!(root.is_dir(), "WAVELIFT_CORPUS names no folder");
    let entries =
        WalkDir::new(root.join(folder)).follow_links(true).sort_by_file_name().into_iter().flatten();
    let files: Vec<_> =
        entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect();
    let step =
        std::env::var("WAVELIFT_CORPUS_STEP").map_or(1, |step| step.parse().expect("the step is a number"));
    let step = if files.len() > 50 { step } else { 1 };
    files.into_iter().step_by(step).collect()
}

/// Runs `check` on each file under a folder of the corpus, in parallel, and returns what it yields.
///
/// # Panics
/// With every failure and its file, if there is any.
pub fn check_each<T: Send>(folder: &str, check: impl Fn(&CorpusFile) -> Result<T, String> + Sync) -> Vec<T> {
    let run = |path| {
        let file = CorpusFile::read(path);
        check(&file).map_err(|failure| format!("{}: {failure}", file.path.display()))
    };
    let results: Vec<_> = paths(folder).into_par_iter().with_max_len(1).map(run).collect();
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
