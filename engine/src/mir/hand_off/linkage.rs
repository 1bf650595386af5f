//! Repairs to the IR, from which a resumed llc works out what MIR does not say about whole functions.

use ahash::{AHashMap, AHashSet};
use wavelift_components::Span;
use wavelift_components::target::CallingConvention;

use crate::mir::Module;
use crate::mir::ir::{IrFunction, decode_name, holds, splits_at};
use crate::mir::stream::{is_content, span_of};
use crate::mir::write::Patch;
use crate::mir::yaml::{Pairs, indentation, sections, unquote};

/// What the repairs need from a function's document.
#[derive(Default)]
struct Selected {
    by_global_isel: bool,
    dynamic_lds_alignment: u64,
}

/// The changes to the module's IR.
pub(in crate::mir) fn ir_repairs(module: &Module) -> Vec<Patch> {
    let (source, ir) = (module.source(), &module.ir);
    let functions = ir.function_names().into_iter();
    let functions: Vec<_> =
        functions.filter_map(|name| Some((name, ir.function(source, name, Span::EMPTY).ok()?))).collect();
    let is_dynamic_lds = |definition: &str| {
        holds(definition, " external ")
            && holds(definition, " addrspace(3) ")
            && source[ir.triple.range()].contains("amdhsa")
    };
    let dynamic_lds: Vec<_> =
        ir.globals(source).filter(|(_, definition)| is_dynamic_lds(definition)).collect();
    // Plain llc emits callees first, and a resumed one goes by the IR. Where calls form a cycle, a function's
    // register counts cover only what was emitted before it.
    let moved = |(place, moved): (Span, Span)| (place, source[moved.range()].to_owned());
    let mut patches: Vec<_> = ir.moves().into_iter().map(moved).collect();
    if dynamic_lds.is_empty() && functions.iter().all(|(_, function)| function.local_linkage().is_none()) {
        return patches;
    }

    let selected: AHashMap<_, _> = module.documents.iter().filter_map(|&span| read(source, span)).collect();
    let mut globals = Vec::new();
    for (name, function) in &functions {
        let is_kernel = function.calling_convention() == CallingConvention::Kernel;
        match (selected.get(*name), function.local_linkage()) {
            // llc selects no code for a function that nothing can reach, and crashes on resuming without any.
            (None, Some(linkage)) => {
                patches.push((span_of(source, linkage), "available_externally".into()));
                patches.extend(function.comdat().map(|comdat| (span_of(source, comdat), String::new())));
            }
            (Some(selected), _) if is_kernel && uses_dynamic_lds(function, selected, &dynamic_lds) => {
                globals.push(dynamic_lds_marker(function));
            }
            (Some(_), Some(_)) if !is_kernel => globals.push(address_taker(function)),
            _ => {}
        }
    }

    let taken: AHashSet<_> = ir.globals(source).map(|(name, _)| decode_name(name)).collect();
    let indent = source[ir.whole.range()].lines().find(|line| is_content(line)).map_or(2, indentation);
    let new = globals.iter().filter(|(name, _)| !taken.contains(&decode_name(name)));
    let lines = new.map(|(name, definition)| format!("{:indent$}@\"{name}\" = {definition}\n", "")).collect();
    patches.push((Span { start: ir.whole.end, ..ir.whole }, lines));
    patches
}

fn read(source: &str, document: Span) -> Option<(String, Selected)> {
    let sections = sections(source, document).ok()?;
    let value = |key| sections.iter().find(|each| each.key == key).map(|each| each.value.trim_ascii_start());
    let is_set = |key| value(key).is_some_and(|value| value.starts_with("true"));
    let alignment =
        Pairs(value("machineFunctionInfo").unwrap_or_default()).find(|pair| pair.0 == "dynLDSAlign");
    let selected = Selected {
        by_global_isel: is_set("selected") && !is_set("failedISel"),
        dynamic_lds_alignment: alignment.and_then(|(_, bytes)| bytes.parse().ok()).unwrap_or(1),
    };
    Some((unquote(value("name")?), selected))
}

/// Whether instruction selection met an LDS variable without a size. GlobalISel does not note that it did.
fn uses_dynamic_lds(kernel: &IrFunction, selected: &Selected, variables: &[(&str, &str)]) -> bool {
    // A variable with a stricter alignment would have raised the kernel's.
    let is_of_bytes = |definition: &str| match splits_at(definition, ", align ").next() {
        Some((kind, rest)) => holds(kind, "[0 x ") && rest.split(',').next().map(str::trim) == Some("1"),
        None => holds(definition, "[0 x i8]"),
    };
    let is_used = |&(name, definition): &(&str, &str)| is_of_bytes(definition) && kernel.uses_global(name);
    !selected.by_global_isel && (selected.dynamic_lds_alignment > 1 || variables.iter().any(is_used))
}

/// llc gives a kernel the argument `hidden_dynamic_lds_size` if a variable of this name exists.
fn dynamic_lds_marker(kernel: &IrFunction) -> (String, String) {
    let name = format!("llvm.amdgcn.{}.dynlds", kernel.spelling.trim_matches('"'));
    (name, "external addrspace(3) global [0 x i8]".to_owned())
}

/// A callee whose every caller is known saves no registers, and relies on them being told what it overwrites. After
/// the cut they are not. With its address taken, in a section that is never emitted, it saves what it must.
fn address_taker(callee: &IrFunction) -> (String, String) {
    let name = format!("wavelift.saves.{}", callee.spelling.trim_matches('"'));
    (name, format!("private addrspace(1) constant ptr @{}, section \"llvm.metadata\"", callee.spelling))
}
