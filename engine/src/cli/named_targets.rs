//! The targets that an input names itself, which `--mcpu` and `--mattr` do not change.

use std::collections::BTreeSet;

use memchr::{memchr, memmem, memrchr};
use wavelift::components::target::Target;
use wavelift::mir::ReadOptions;

/// The `"target-cpu"` and `"target-features"` of one group of attributes.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Named<'a> {
    gpu: Option<&'a str>,
    features: Option<&'a str>,
}

/// Each different one in IR or MIR, outside comments.
fn named(text: &[u8]) -> BTreeSet<Named<'_>> {
    let line_at = |at| {
        let start = memrchr(b'\n', &text[..at]).map_or(0, |newline| newline + 1);
        let end = memchr(b'\n', &text[at..]).map_or(text.len(), |newline| at + newline);
        str::from_utf8(&text[start..end]).ok().filter(|line| !line.trim_start().starts_with([';', '#']))
    };
    let lines = memmem::find_iter(text, "\"target-").filter_map(line_at);
    lines
        .map(|line| Named {
            gpu: value(line, "\"target-cpu\""),
            features: value(line, "\"target-features\""),
        })
        .collect()
}

fn value<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    let quoted = line.split_once(key)?.1.trim_start().strip_prefix('=')?.trim_start();
    Some(quoted.strip_prefix('"')?.split_once('"')?.0)
}

/// A target id such as `gfx90a:xnack+` without its features.
fn processor(target_id: &str) -> &str {
    target_id.split_once(':').map_or(target_id, |(processor, _)| processor)
}

/// The GPUs that an input is built for, as far as its text and the options tell.
pub fn gpus(text: &[u8], options: &ReadOptions) -> Vec<String> {
    let own: Vec<_> = named(text).iter().filter_map(|named| named.gpu).collect();
    let gpus = if own.is_empty() { Vec::from_iter(options.gpu.as_deref()) } else { own };
    gpus.into_iter().map(|gpu| processor(gpu).to_owned()).collect()
}

/// Whether the options ask for anything that an input could contradict.
pub fn are_asked_for(options: &ReadOptions) -> bool {
    options.gpu.is_some() || !options.features.is_empty()
}

/// A warning for each way in which the input overrides the options.
pub fn contradictions(text: &[u8], options: &ReadOptions) -> BTreeSet<String> {
    let mut warnings = BTreeSet::new();
    for Named { gpu, features } in if are_asked_for(options) { named(text) } else { BTreeSet::new() } {
        if let Some((own, asked)) = gpu.zip(options.gpu.as_deref())
            && processor(own) != processor(asked)
        {
            warnings
                .insert(format!("--mcpu {asked} is ignored where the input says \"target-cpu\"=\"{own}\""));
        }
        let Some(own) = features else { continue };
        let gpu = gpu.or(options.gpu.as_deref()).unwrap_or_default();
        for asked in items(&options.features).filter(|asked| contradicts(asked, own, gpu)) {
            warnings.insert(format!(
                "--mattr {asked} is ignored where the input's \"target-features\" give otherwise"
            ));
        }
    }
    warnings
}

fn items(features: &str) -> impl DoubleEndedIterator<Item = &str> {
    features.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// Whether the list `own` says the opposite of `asked`, or leaves the GPU in another mode than that would.
fn contradicts(asked: &str, own: &str, gpu: &str) -> bool {
    let signs = ['+', '-'];
    match items(own).rfind(|item| item.trim_start_matches(signs) == asked.trim_start_matches(signs)) {
        Some(said) => said.starts_with('-') != asked.starts_with('-'),
        None => Target::new(gpu, own) != Target::new(gpu, &format!("{own},{asked}")),
    }
}
