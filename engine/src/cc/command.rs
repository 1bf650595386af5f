//! What a compiler's command line shows at a glance. Asking the compiler would cost each host-only command 20 ms.

use std::ffi::OsString;
use std::path::Path;

const GPU_ENDINGS: [&str; 5] = [".hip", ".hipi", ".cu", ".cl", ".clcpp"];
const GPU_LANGUAGES: [&str; 4] = ["hip", "hip-cpp-output", "cl", "clcpp"];
/// The last two may name a GPU out of sight.
const GPU_PREFIXES: [&str; 7] =
    ["--offload-arch", "--cuda-gpu-arch", "--amdgpu-target", "--target=amdg", "amdgcn-", "--config", "@"];

/// With these, no code for a GPU is generated, or the driver does work of its own that its jobs do not show.
const LEFT_ALONE: [&str; 15] = [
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
    // A job that is run twice would find standard input empty.
    "/dev/stdin",
    "-cc1",
    "-cc1as",
];
const LEFT_ALONE_PREFIXES: [&str; 4] = ["-MJ", "-fproc-stat-report", "-print-", "--print-"];

/// False if `command` surely generates no code for a GPU, or has a form that the launcher leaves alone.
pub fn may_generate_gpu_code(command: &[OsString]) -> bool {
    let Some(words) = command.iter().map(|word| word.to_str()).collect::<Option<Vec<_>>>() else {
        return false;
    };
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
    pairs().any(speaks_of_gpu) && !pairs().any(is_left_alone)
}

fn speaks_of_gpu((previous, word): (&str, &str)) -> bool {
    let language = if previous == "-x" { Some(word) } else { word.strip_prefix("-x") };
    let name = Path::new(word).file_name().and_then(|name| name.to_str()).unwrap_or_default();
    language.is_some_and(|language| GPU_LANGUAGES.contains(&language))
        || GPU_ENDINGS.iter().any(|ending| word.ends_with(ending))
        || GPU_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
        || name.starts_with("hipcc")
        || previous.is_empty() && name.starts_with("amdgcn-")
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
            "clang -x hip -c -",
            "clang -c a.hip -MJa.json",
        ] {
            assert!(!asks(line), "{line}");
        }
    }
}
