//! Fences: the number of their scope, and the annotation that relaxes them.

use ahash::AHashMap;
use wavelift_components::target::{Release, opcode};
use wavelift_components::{Operand, Span};

use crate::mir::ir::{
    IrFunction, SINGLE_THREAD_SCOPE, decode_name, split_name, splits_at, sync_scope, words,
};
use crate::mir::{Module, StagedInstruction, Staging};

/// The numbers of the two scopes that every module has. The others follow in the order in which LLVM meets them.
const SINGLE_THREAD: i64 = 0;
const SYSTEM: i64 = 1;

const MMRA: &str = "mmra !";

/// The orderings of fences, and LLVM's numbers for them.
const ORDERINGS: [(&str, i64); 4] = [("acquire", 4), ("release", 5), ("acq_rel", 6), ("seq_cst", 7)];

/// What stands before and after `mmra !N` in an instruction's trailer, if llc prints that but cannot read it. It only
/// exempts address spaces from an ordering, so the instruction is right without it.
pub(in crate::mir) fn relaxation(release: Release, trailer: &str) -> Option<(&str, &str)> {
    // Nearly no trailer has one, and `contains` is far quicker to say so.
    let (before, rest) =
        (release < Release::Llvm23 && trailer.contains(MMRA)).then(|| splits_at(trailer, MMRA).next())??;
    let after = rest.trim_start_matches(|character: char| character.is_ascii_digit());
    Some((before.trim_end_matches([',', ' ']), after.trim_start_matches([',', ' '])))
}

/// A fence's ordering, and its scope as a name or a number.
type Fence<Scope> = (i64, Scope);

/// Gives each fence the number that a resumed llc has for its scope.
///
/// The llc that stopped numbered the scopes as its input named them, and the next numbers them as the IR in the
/// MIR does, from which code has gone. The old numbers are read off the IR's fences, block by block. One that
/// stays in doubt becomes the system's scope, which includes all others.
pub(in crate::mir) fn renumber_fence_scopes(module: &Module, ir: &IrFunction, staging: &mut Staging) {
    let Staging { blocks, instructions, operands, .. } = staging;
    let read = |staged: &StagedInstruction, operands: &[Operand]| match operands[staged.operands.clone()] {
        _ if staged.instruction.opcode != opcode!("ATOMIC_FENCE") => None,
        [Operand::Immediate(ordering), Operand::Immediate(scope), ..] => Some((ordering, scope)),
        _ => None,
    };
    let label = |block: usize| ir_block(&module.source()[blocks[block].block.label.range()]);
    let mut machine: AHashMap<_, Vec<Fence<i64>>> = AHashMap::new();
    for (staged, fence) in instructions.iter().filter_map(|staged| Some((staged, read(staged, operands)?))) {
        machine.entry(label(staged.block)).or_default().push(fence);
    }
    if machine.is_empty() {
        return;
    }
    let named = ir_fences(ir, label(0));
    // Typed MIR need not match its IR, and its numbers are then meant for the llc that reads it.
    if named.is_empty() {
        return;
    }

    let names = scope_names(&machine, &named);
    for staged in instructions {
        let Some((_, old @ 2..)) = read(staged, operands) else { continue };
        let name = names.get(&old).copied().flatten();
        let rank = name.and_then(|name| module.ir.sync_scope_rank(module.source(), name));
        let new = rank.map_or(SYSTEM, |rank| SYSTEM + 1 + rank as i64);
        if new != old {
            operands[staged.operands.start + 1] = Operand::Immediate(new);
            staged.origin.lines = Span::EMPTY;
        }
    }
}

/// The name of each number, or `None` where the blocks disagree.
fn scope_names<'a>(
    machine: &AHashMap<Option<String>, Vec<Fence<i64>>>,
    named: &AHashMap<Option<String>, Vec<Fence<&'a str>>>,
) -> AHashMap<i64, Option<&'a str>> {
    let is_alike = |(&(ordering, number), &(named_ordering, name)): (&Fence<i64>, &Fence<&str>)| {
        ordering == named_ordering
            && (number == SYSTEM) == name.is_empty()
            && (number == SINGLE_THREAD) == (name == SINGLE_THREAD_SCOPE)
    };
    let mut names = AHashMap::new();
    for (block, numbers) in machine {
        let Some(fences) = named.get(block).filter(|fences| fences.len() == numbers.len()) else { continue };
        if numbers.iter().zip(fences).all(is_alike) {
            for (&(_, number), &(_, name)) in numbers.iter().zip(fences) {
                let known = names.entry(number).or_insert(Some(name));
                *known = known.filter(|&known| known == name);
            }
        }
    }
    // Where code has moved between blocks, a function that names one scope still leaves no doubt.
    let mut scopes = named.values().flatten().map(|fence| fence.1);
    if let Some(only) = scopes.clone().find(|name| !["", SINGLE_THREAD_SCOPE].contains(name))
        && scopes.all(|name| ["", SINGLE_THREAD_SCOPE, only].contains(&name))
    {
        names.extend(machine.values().flatten().map(|&(_, number)| (number, Some(only))));
    }
    names
}

/// The IR block in a machine block's label: `.name` or `(%ir-block.name)`.
fn ir_block(label: &str) -> Option<String> {
    let name = label.strip_prefix('.').or_else(|| Some(label.split_once("%ir-block.")?.1))?;
    Some(decode_name(split_name(name).0))
}

/// The fences of each block that has any. The first block may go without a label, and is then `block`.
fn ir_fences<'a>(
    ir: &IrFunction<'a>,
    mut block: Option<String>,
) -> AHashMap<Option<String>, Vec<Fence<&'a str>>> {
    let mut fences: AHashMap<_, Vec<_>> = AHashMap::new();
    for line in ir.lines() {
        let (word, rest) = split_name(line);
        if rest.starts_with(':') {
            block = Some(decode_name(word));
        } else if word == "fence" {
            let number = |word| ORDERINGS.iter().find(|(name, _)| *name == word).map(|row| row.1);
            let ordering =
                words(rest).map(|word| word.trim_end_matches(',')).find_map(number).unwrap_or_default();
            fences.entry(block.clone()).or_default().push((ordering, sync_scope(line)));
        }
    }
    fences
}
