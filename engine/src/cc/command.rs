//! What a compiler's command line shows at a glance. Asking the compiler would cost each host-only command 20 ms.

use std::ffi::OsString;
use std::path::Path;

const GPU_ENDINGS: [&str; 5] = [".hip", ".hipi", ".cu", ".cl", ".clcpp"];
const CXX_ENDINGS: [&str; 5] = [".cpp", ".cc", ".cxx", ".c++", ".C"];
const GPU_LANGUAGES: [&str; 4] = ["hip", "hip-cpp-output", "cl", "clcpp"];
/// The last two may name a GPU out of sight.
const GPU_PREFIXES: [&str; 7] =
    ["--offload-arch", "--cuda-gpu-arch", "--amdgpu-target", "--target=amdg", "amdgcn-", "--config", "@"];

/// With these, no code for a GPU is generated, or the driver does work of its own that its jobs do not show.
const LEFT_ALONE: [&str; 14] = [
    "-E",
    "-M",
    "-MM",
    "-fsyntax-only",
    "--offload-host-only",
    "--cuda-host-only",
    "--version",
    "--help",
    "-###",
    "-v",
    "-time",
    "-gen-cdb-fragment-path",
    "-cc1",
    "-cc1as",
];
const LEFT_ALONE_PREFIXES: [&str; 4] = ["-MJ", "-fproc-stat-report", "-print-", "--print-"];

/// False if `command` surely generates no code for a GPU, or has a form that the launcher leaves alone.
pub fn may_generate_gpu_code(command: &[OsString]) -> bool {
    let Some(words) = command.iter().map(|word| word.to_str()).collect::<Option<Vec<_>>>() else {
        return false;
    };
    if words.iter().any(|word| is_stream(word.trim_start_matches('@'))) {
        return false;
    }
    // A response file that cannot be read, or that names another, stays as a word with its `@`.
    let read = |word: &&str| std::fs::read_to_string(word.strip_prefix('@')?).ok();
    let files: Vec<_> = words.iter().map(read).collect();
    let mut expanded = Vec::new();
    for (word, file) in words.iter().zip(&files) {
        match file {
            Some(text) => expanded.extend(text.split_whitespace().map(|word| word.trim_matches(['"', '\'']))),
            None => expanded.push(word),
        }
    }
    let pairs = || std::iter::once("").chain(expanded.iter().copied()).zip(expanded.iter().copied());
    // hipcc takes any C++ for HIP.
    let is_hipcc = |word: &&str| file_name(word).starts_with("hipcc");
    let is_source =
        |word: &&str| word.starts_with("-x") || CXX_ENDINGS.iter().any(|ending| word.ends_with(ending));
    (pairs().any(speaks_of_gpu) || expanded.iter().any(is_hipcc) && expanded.iter().any(is_source))
        && !pairs().any(is_left_alone)
}

fn speaks_of_gpu((previous, word): (&str, &str)) -> bool {
    let language = if previous == "-x" { Some(word) } else { word.strip_prefix("-x") };
    language.is_some_and(|language| GPU_LANGUAGES.contains(&language))
        || GPU_ENDINGS.iter().any(|ending| word.ends_with(ending))
        || GPU_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
        || previous.is_empty() && file_name(word).starts_with("amdgcn-")
}

fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or_default()
}

/// What is read from a pipe is gone, and a job may run twice.
fn is_stream(word: &str) -> bool {
    let is_special = |kind: std::fs::Metadata| !kind.is_file() && !kind.is_dir();
    let is_descriptor = ["/dev/std", "/dev/fd/", "/proc/"].iter().any(|start| word.starts_with(start));
    is_descriptor || word != "/dev/null" && Path::new(word).metadata().is_ok_and(is_special)
}

fn is_left_alone((previous, word): (&str, &str)) -> bool {
    LEFT_ALONE.contains(&word)
        || LEFT_ALONE_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
        || word == "-" && previous != "-o"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_commands_that_may_reach_a_gpu_are_looked_into() {
        let asks = |line: &str| may_generate_gpu_code(&Vec::from_iter(line.split(' ').map(OsString::from)));
        for line in [
            "clang++ -c a.hip",
            "clang++ -x hip -c a.cpp -o -",
            "clang -xcl a.txt",
            "/opt/rocm/bin/hipcc -c a.cpp",
            "clang -target amdgcn-amd-amdhsa -c a.c",
            "clang @missing",
        ] {
            assert!(asks(line), "{line}");
        }
        for line in [
            "g++ -D__HIP_PLATFORM_AMD__ -I/opt/rocm/include/hip -c a.cpp -o a.hip.o",
            "clang++ a.hip.o b.o -o app",
            "hipcc -E a.cpp",
            "hipcc --version",
            "hipcc a.o b.o -o app",
            "clang -x cl /dev/fd/63",
            "clang @/dev/fd/63 a.cl",
            "clang -x hip -c -",
            "clang -c a.hip -MJa.json",
        ] {
            assert!(!asks(line), "{line}");
        }
    }
}
