//! A module's text, with other settings for some of its functions.

use ahash::{AHashMap, AHashSet};

use super::settings::Setting;
use crate::mir::{closing_bracket, decode_name, is_comdat, split_name, splits_at, words};

/// Each function's setting as it is, and as it shall be.
pub(super) type Changes<'a> = AHashMap<&'a str, (&'a Setting, &'a Setting)>;

const WORK_GROUP_SIZE: &str = "amdgpu-flat-work-group-size";
const LINKAGES: [&str; 7] =
    ["private ", "internal ", "linkonce ", "linkonce_odr ", "weak ", "weak_odr ", "available_externally "];
const AFTER_ATTRIBUTES: [&str; 7] =
    ["section", "partition", "align", "gc", "prefix", "prologue", "personality"];
const REQUIRED_SIZE: &str = "!reqd_work_group_size";

/// The attributes that differ, each with its new value.
pub(super) fn edits(old: &Setting, new: &Setting) -> Vec<(&'static str, Option<String>)> {
    let values = |Setting { attributes, .. }: &Setting| {
        let waves = |(least, most): (u32, Option<u32>)| {
            most.map_or(least.to_string(), |most| format!("{least},{most}"))
        };
        [
            (WORK_GROUP_SIZE, attributes.flat_work_group_size.map(|(least, most)| format!("{least},{most}"))),
            ("amdgpu-waves-per-eu", attributes.waves_per_eu.map(waves)),
            ("amdgpu-num-vgpr", attributes.num_vgpr.map(|count| count.to_string())),
            ("amdgpu-lds-size", Some(attributes.lds_bytes.to_string())),
        ]
    };
    values(new).into_iter().zip(values(old)).filter(|(new, old)| new != old).map(|(new, _)| new).collect()
}

/// `module` after `changes`; `None` if a function is not defined as LLVM prints it. In IR, the other kernels get no
/// code.
pub(super) fn rewrite(module: &str, changes: &Changes, is_mir: bool) -> Option<String> {
    let group = |line: &'_ str| {
        let (number, rest) = line.trim_ascii_start().strip_prefix("attributes ")?.split_once('=')?;
        Some((number.trim().to_owned(), rest.split_once('{')?.1.rsplit_once('}')?.0.to_owned()))
    };
    let groups: AHashMap<_, _> = module.lines().filter_map(group).collect();
    // What an alias stands for must keep its code.
    let is_alias = |line: &&str| line.starts_with('@') && words(line).any(|word| word == "alias");
    let named = module.lines().filter(is_alias).flat_map(|line| splits_at(line, "@"));
    let aliased: AHashSet<_> = named.map(|(_, rest)| split_name(rest).0).collect();
    let needs_no_code = |(head, rest)| {
        !is_mir && words(head).any(|word| word == "amdgpu_kernel") && !aliased.contains(split_name(rest).0)
    };
    let (mut out, mut changed, mut document) = (String::with_capacity(module.len()), 0, None);
    for line in module.lines() {
        if let Some(name) = line.strip_prefix("name:") {
            document = changes.get(name.trim().trim_matches('\''));
        }
        let defined =
            line.trim_ascii_start().strip_prefix("define ").and_then(|rest| splits_at(rest, "@").next());
        let rewritten = match defined.and_then(|(_, rest)| changes.get(&*decode_name(split_name(rest).0))) {
            Some(&(old, new)) => {
                changed += 1;
                Some(definition(line, &groups, &edits(old, new))?)
            }
            None if defined.is_some_and(needs_no_code) => without_code(line),
            None => document.and_then(|&(_, new)| function_info(line, new)),
        };
        out.extend([rewritten.as_deref().unwrap_or(line), "\n"]);
    }
    (changed == changes.len()).then_some(out)
}

/// The first line of a function for which llc shall generate no code. Its body stays, so LDS is laid out as before.
pub(super) fn without_code(definition: &str) -> Option<String> {
    let [head, rest, body] = parts(definition.trim_ascii_start().strip_prefix("define ")?)?;
    let head = LINKAGES.iter().find_map(|linkage| head.strip_prefix(linkage)).unwrap_or(head);
    let kept: Vec<_> = words(rest).filter(|word| !is_comdat(word)).collect();
    Some(format!("define available_externally {head} {} {{{body}", kept.join(" ")))
}

/// A function's first line up to the end of its parameters, from there to its brace, and after that.
fn parts(line: &str) -> Option<[&str; 3]> {
    let parameters = split_name(splits_at(line, "@").next()?.1).1;
    let (head, rest) = line.split_at(line.len() - parameters.len() + closing_bracket(parameters)? + 1);
    splits_at(rest, "{").next().map(|(rest, body)| [head, rest, body])
}

/// The first line of a function, with its attributes in the place of their group, which others may share.
fn definition(
    line: &str,
    groups: &AHashMap<String, String>,
    edits: &[(&str, Option<String>)],
) -> Option<String> {
    let [head, rest, body] = parts(line)?;
    let mut all: Vec<_> = words(rest).collect();
    let follows_attributes =
        |word: &&str| AFTER_ATTRIBUTES.contains(word) || is_comdat(word) || word.starts_with('!');
    let mut later = all.split_off(all.iter().position(follows_attributes).unwrap_or(all.len()));
    let expanded = all.into_iter().flat_map(|word| words(groups.get(word).map_or(word, String::as_str)));
    let mut attributes: Vec<_> = expanded.map(str::to_owned).collect();
    for (name, value) in edits {
        let key = format!("\"{name}\"=");
        attributes.retain(|word| !word.starts_with(&key));
        attributes.extend(value.iter().map(|value| format!("{key}\"{value}\"")));
        if let Some(at) = later.iter().position(|word| *word == REQUIRED_SIZE && *name == WORK_GROUP_SIZE) {
            later.drain(at..later.len().min(at + 2));
        }
    }
    Some(format!("{head} {} {} {{{body}", attributes.join(" "), later.join(" ")))
}

/// A line of MIR that follows from the attributes, as it is under `setting`.
fn function_info(line: &str, setting: &Setting) -> Option<String> {
    let (key, value) = line.strip_prefix("  ")?.split_once(':')?;
    let value = match key {
        // llc then works it out.
        "occupancy" => "0".to_owned(),
        "ldsSize" => setting.attributes.lds_bytes.to_string(),
        "vgprForAGPRCopy" if value.contains("$vgpr") => format!("'$vgpr{}'", setting.budget().vgpr),
        _ => return None,
    };
    Some(format!("  {key}: {value}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINE: &str = r#"define weak void @"k(#0"(ptr %p) #0 section "a comdat #0" comdat($"c d") !reqd_work_group_size !3 {"#;

    #[test]
    fn a_function_without_code_leaves_its_comdat() {
        let expected = r#"define available_externally void @"k(#0"(ptr %p) #0 section "a comdat #0" !reqd_work_group_size !3 {"#;
        assert_eq!(without_code(LINE).as_deref(), Some(expected));
    }

    #[test]
    fn an_attribute_goes_before_whatever_follows_attributes() {
        for later in ["personality ptr @p", "prefix i32 1", "prologue i8 2", "partition \"p\"", "gc \"g\""] {
            let line = format!("define void @k() nounwind {later} {{");
            let found = definition(&line, &AHashMap::new(), &[("a", Some("1".to_owned()))]);
            assert_eq!(found, Some(line.replace("nounwind", r#"nounwind "a"="1""#)));
        }
    }

    #[test]
    fn a_kernel_with_an_alias_keeps_its_code() {
        let module = "@a = alias void (), ptr @k\ndefine amdgpu_kernel void @k() #0 {\n}\ndefine amdgpu_kernel void @o() #0 {\n}\n";
        let expected = module.replace("amdgpu_kernel void @o", "available_externally amdgpu_kernel void @o");
        assert_eq!(rewrite(module, &Changes::new(), false), Some(expected));
    }

    #[test]
    fn only_attributes_are_edited() {
        let group = format!(r#" "note"="a b" "{WORK_GROUP_SIZE}"="1,256" "#);
        let edits = [(WORK_GROUP_SIZE, Some("1,64".to_owned()))];
        let expected = format!(
            r#"define weak void @"k(#0"(ptr %p) "note"="a b" "{WORK_GROUP_SIZE}"="1,64" section "a comdat #0" comdat($"c d") {{"#
        );
        assert_eq!(
            definition(LINE, &AHashMap::from_iter([("#0".to_owned(), group)]), &edits),
            Some(expected)
        );
    }
}
