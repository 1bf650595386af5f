//! The numbers by which a function names metadata, which may be stale before LLVM 22.
//!
//! llc numbers the nodes in the order of the module, and prints each function as soon as it is selected, callees
//! first. Before LLVM 22, the functions that come later have yet to pass through their last IR passes, which add and
//! drop nodes. If one of those stands earlier in the module, the IR that is printed at the end is numbered otherwise.

use wavelift_components::Span;
use wavelift_components::target::Release;

use super::{HandOff, LossKind};
use crate::mir::Module;
use crate::mir::ir::{decode_name, holds, split_name, splits_at};
use crate::mir::stream::span_of;
use crate::mir::yaml::unquote;

/// Facts that code is right without. The last is inline assembly's place in the source.
const HINTS: [&str; 5] = [", !tbaa !", ", !alias.scope !", ", !noalias !", ", !range !", ", !"];
const ESSENTIAL: [&str; 3] = ["debug-location !", "debug-info-variable: '!", "pcsections !"];

/// The name of a document's function.
pub(in crate::mir) fn name_in(source: &str, document: Span) -> Option<String> {
    source[document.range()].lines().find_map(|line| Some(unquote(line.strip_prefix("name:")?.trim())))
}

/// The documents whose numbers cannot be trusted, in order.
pub(in crate::mir) fn stale_documents(module: &Module) -> Vec<Span> {
    if module.release >= Release::Llvm22 {
        return Vec::new();
    }
    let (mut stale, mut earliest) = (Vec::new(), u32::MAX);
    for &document in module.documents.iter().rev() {
        let Some(start) =
            name_in(&module.source, document).and_then(|name| Some(module.ir.definition(&name)?.start))
        else {
            continue;
        };
        stale.extend((earliest < start).then_some(document));
        earliest = earliest.min(start);
    }
    stale.reverse();
    stale
}

/// Overwrites the hints in a stale document with spaces, which leaves every position as it is.
pub(in crate::mir) fn blank_hints(source: &mut String, document: Span) {
    let mut found = Vec::new();
    for line in source[document.range()].lines() {
        for hint in &HINTS[..HINTS.len() - usize::from(!line.trim_ascii_start().starts_with("INLINEASM"))] {
            for (before, after) in splits_at(line, hint) {
                let digits = after.bytes().take_while(u8::is_ascii_digit).count();
                found.extend(
                    (digits > 0).then(|| span_of(source, &line[before.len()..][..hint.len() + digits])),
                );
            }
        }
    }
    for span in found {
        source.replace_range(span.range(), &" ".repeat(span.range().len()));
    }
}

impl HandOff {
    /// Debug information cannot just be left out.
    pub(super) fn mind_metadata(&mut self, module: &Module, document: Span) {
        let text = &module.source[document.range()];
        if module.stale_documents.binary_search_by_key(&document.start, |stale| stale.start).is_ok()
            && let Some(mention) = text.lines().find(|line| ESSENTIAL.iter().any(|mark| holds(line, mark)))
        {
            self.lose(LossKind::MetadataNumbers, span_of(&module.source, mention.trim_ascii()));
        }
    }
}

impl Module {
    /// The IR that this module was selected from, with its functions in the order in which llc printed them. From
    /// that, llc prints no stale number. `None` if it has printed none.
    pub(crate) fn with_callees_first(&self, ir: &str) -> Option<String> {
        self.stale_documents.first()?;
        let names = self.documents.iter().filter_map(|&document| name_in(&self.source, document));
        let ranks: ahash::AHashMap<_, _> = names.zip(0..).collect();
        // Everything else stays where it is, and the definitions change places among themselves.
        let (mut between, mut definitions, mut rest) = (Vec::new(), Vec::new(), ir);
        while let Some(start) = rest.find("\ndefine ") {
            let end = start + rest[start..].find("\n}")? + "\n}".len();
            between.push(&rest[..start]);
            definitions.push(&rest[start..end]);
            rest = &rest[end..];
        }
        let rank =
            |text: &str| ranks.get(&decode_name(split_name(splits_at(text, "@").next()?.1).0)).copied();
        definitions.sort_by_cached_key(|text| rank(text).unwrap_or(usize::MAX));
        Some(between.into_iter().zip(definitions).flat_map(<[&str; 2]>::from).chain([rest]).collect())
    }
}
