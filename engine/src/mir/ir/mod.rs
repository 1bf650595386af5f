//! The little that is needed from a module's IR: each function's attributes, where its pointers come
//! from, and alias metadata.
//!
//! The IR is scanned, not parsed: one pass notes where things are defined, and they are read on demand.
//! Whatever is not understood counts as unknown, which only costs freedom to reorder.

mod metadata;
mod pointers;
mod syntax;

use std::sync::OnceLock;

use ahash::{AHashMap, AHashSet};
use wavelift_components::Span;
use wavelift_components::target::CallingConvention;

use super::error::Fault;
use super::release::is_amdgpu;
use super::stream::{lines, span_of};
pub(super) use pointers::{Address, PointerResolver};
use syntax::items;
pub(crate) use syntax::{closing_bracket, decode_name, holds, is_comdat, split_name, splits_at, words};

/// The only synchronisation scope with a name that LLVM knows before it reads a module.
pub(super) const SINGLE_THREAD_SCOPE: &str = "singlethread";

const SYNC_SCOPE: &str = " syncscope(\"";
const NAMED_BARRIER: &str = "target(\"amdgcn.named.barrier\"";

/// Where the things of an IR module are defined.
#[derive(Clone, Debug, Default)]
pub(super) struct IrModule {
    /// The module's text; empty if there is none.
    pub whole: Span,
    pub triple: Span,
    pub data_layout: Span,
    /// From `define` to the start of whatever follows the function; `None` if there is no module.
    functions: Option<AHashMap<String, Span>>,
    attribute_groups: AHashMap<u32, Span>,
    /// The text after the `=`, by the name as written.
    globals: AHashMap<String, Span>,
    /// The text between the braces of each tuple.
    metadata: AHashMap<u32, Span>,
    /// The variables that are named barriers, by their names as written.
    pub named_barriers: Vec<Span>,
    has_barrier_type: bool,
    /// The definitions of the functions that have code, in the order in which llc emits them.
    emitted: Vec<Span>,
    /// The names of synchronisation scopes, as they first appear in what is written.
    sync_scopes: OnceLock<Vec<Span>>,
}

impl IrModule {
    pub fn scan(source: &str, ir: Span) -> Result<Self, Fault> {
        let mut module = Self { whole: ir, ..Self::default() };
        let mut functions = AHashMap::new();
        let mut open: Option<(String, usize)> = None;
        for (start, line) in lines(source, ir) {
            let line = line.trim_ascii_start();
            let is_definition = line.starts_with("define ");
            if is_definition || module.scan_line(source, line)? {
                functions.extend(open.take().map(|(name, first)| (name, Span::new(first, start))));
            }
            if is_definition {
                let name = splits_at(&source[start..ir.end as usize], "@")
                    .next()
                    .map(|(_, rest)| split_name(rest).0);
                open = name.map(|name| (decode_name(name), start));
            }
        }
        functions.extend(open.map(|(name, first)| (name, Span::new(first, ir.end as usize))));
        module.functions = (!ir.is_empty()).then_some(functions);
        Ok(module)
    }

    /// Notes what a line defines, and returns whether the line can only stand outside a function.
    fn scan_line(&mut self, source: &str, line: &str) -> Result<bool, Fault> {
        let definition = |text| str::split_once(text, '=').map(|(name, value)| (name.trim(), value.trim()));
        match line.as_bytes().first() {
            Some(b'!') => {
                if let Some((number, value)) = definition(&line[1..])
                    && let Some(fields) = value.trim_start_matches("distinct ").strip_prefix("!{")
                    && let (Ok(number), Some((fields, _))) = (number.parse(), fields.rsplit_once('}'))
                {
                    self.metadata.insert(number, span_of(source, fields));
                }
            }
            Some(b'@') => {
                let (name, rest) = split_name(&line[1..]);
                if rest.contains(NAMED_BARRIER) || self.has_barrier_type && holds(rest, " %") {
                    self.named_barriers.push(span_of(source, name));
                }
                self.globals.insert(name.to_owned(), span_of(source, rest));
            }
            // Types stand before variables. Any of a named type may then hold a barrier.
            Some(b'%') if split_name(&line[1..]).1.starts_with(" = type ") => {
                self.has_barrier_type |= line.contains(NAMED_BARRIER)
            }
            Some(b'a') if line.starts_with("attributes #") => {
                if let Some((number, group)) = definition(&line["attributes #".len()..]) {
                    self.attribute_groups
                        .extend(number.parse().map(|number| (number, span_of(source, group))));
                }
            }
            Some(b't') if line.starts_with("target triple") => {
                let triple = definition(line).map_or(line, |(_, triple)| triple.trim_matches('"'));
                if !triple.is_empty() && !is_amdgpu(triple) {
                    return Err(Fault::new(
                        span_of(source, triple),
                        format!("the MIR is for `{triple}`, not for amdgcn"),
                    ));
                }
                self.triple = span_of(source, triple);
            }
            Some(b't') if line.starts_with("target datalayout") => self.data_layout = span_of(source, line),
            _ => return Ok(line.starts_with("declare ")),
        }
        Ok(true)
    }

    /// The names of the functions that have bodies, in order.
    pub fn function_names(&self) -> Vec<&str> {
        let mut functions: Vec<_> = self.functions.iter().flatten().collect();
        functions.sort_by_key(|(_, span)| span.start);
        functions.into_iter().map(|(name, _)| name.as_str()).collect()
    }

    /// Where a function is defined.
    pub fn definition(&self, name: &str) -> Option<Span> {
        self.functions.as_ref()?.get(name).copied()
    }

    /// Notes the order in which llc has selected the functions.
    pub fn set_emitted(&mut self, names: impl Iterator<Item = String>) {
        let mut seen = AHashSet::new();
        self.emitted =
            names.filter_map(|name| self.definition(&name)).filter(|span| seen.insert(span.start)).collect();
    }

    /// Each place of a definition, and the one that must be written there for a resumed llc to keep that order.
    pub fn moves(&self) -> Vec<(Span, Span)> {
        let mut places = self.emitted.clone();
        places.sort_by_key(|span| span.start);
        places.into_iter().zip(self.emitted.iter().copied()).filter(|(place, moved)| place != moved).collect()
    }

    /// Each global variable's name as it is written, and what follows that.
    pub fn globals<'a>(&'a self, source: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.globals.iter().map(|(name, span)| (name.as_str(), &source[span.range()]))
    }

    /// Where the synchronisation scope `name` stands among those that the module names.
    pub fn sync_scope_rank(&self, source: &str, name: &str) -> Option<usize> {
        let scopes = self.sync_scopes.get_or_init(|| {
            let mut seen = AHashSet::from_iter([SINGLE_THREAD_SCOPE, ""]);
            let (mut pieces, mut copied) = (Vec::new(), self.whole.start);
            for (place, moved) in self.moves() {
                pieces.extend([Span { start: copied, end: place.start }, moved]);
                copied = place.end;
            }
            pieces.push(Span { start: copied, ..self.whole });
            let names = pieces.iter().flat_map(|piece| sync_scopes(&source[piece.range()]));
            names.filter(|name| seen.insert(name)).map(|name| span_of(source, name)).collect()
        });
        scopes.iter().position(|scope| &source[scope.range()] == name)
    }

    /// The IR of the machine function `name`. Without a module, every function is a plain one.
    pub fn function<'a>(&self, source: &'a str, name: &str, position: Span) -> Result<IrFunction<'a>, Fault> {
        let mut function = IrFunction {
            source,
            head: "",
            spelling: "",
            parameters: "",
            attributes: Vec::new(),
            body: Span::EMPTY,
        };
        let Some(functions) = &self.functions else { return Ok(function) };
        let missing = || Fault::new(position, format!("the IR module does not define the function `{name}`"));
        let span = *functions.get(name).ok_or_else(missing)?;
        let (head, rest) = splits_at(&source[span.range()], "@").next().ok_or_else(missing)?;
        let (spelling, rest) = split_name(rest);
        let rest = rest.trim_start();
        let (parameters, rest) = rest.split_at(closing_bracket(rest).ok_or_else(missing)?);
        let (inline, body) = splits_at(rest, "{").next().ok_or_else(missing)?;
        let numbers = words(inline).filter_map(|word| word.strip_prefix('#')?.parse().ok());
        let groups = numbers.filter_map(|number: u32| self.attribute_groups.get(&number));
        function.attributes = groups.map(|group| &source[group.range()]).chain([inline]).collect();
        Ok(IrFunction {
            head,
            spelling,
            parameters: &parameters[1..],
            body: span_of(source, body),
            ..function
        })
    }
}

/// The lines of `text` without their indentation, apart from comments, debug records and metadata.
fn instructions(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim_ascii_start).filter(|line| !line.starts_with([';', '#', '!']))
}

/// The synchronisation scopes that the instructions in `text` name.
fn sync_scopes(text: &str) -> impl Iterator<Item = &str> {
    let mut searched = 0;
    let lines = memchr::memmem::find_iter(text.as_bytes(), SYNC_SCOPE).filter_map(move |at| {
        let start = searched + text.get(searched..at)?.rfind('\n').map_or(0, |end| end + 1);
        searched = text[at..].find('\n').map_or(text.len(), |end| at + end);
        Some(&text[start..searched])
    });
    lines.flat_map(instructions).map(sync_scope)
}

/// The synchronisation scope of an instruction; empty for that of the whole system.
pub(super) fn sync_scope(instruction: &str) -> &str {
    let name = splits_at(instruction, SYNC_SCOPE).next().and_then(|(_, rest)| rest.split_once('"'));
    name.map_or("", |(name, _)| name)
}

/// Whether a parameter has an attribute without a value.
fn is_marked(parameter: &str, keyword: &str) -> bool {
    let is_whole = |(before, after): (&str, &str)| {
        before.ends_with(char::is_whitespace) && after.chars().next().is_none_or(char::is_whitespace)
    };
    splits_at(parameter, keyword).any(is_whole)
}

/// One function of the IR.
pub(super) struct IrFunction<'a> {
    source: &'a str,
    /// What stands before the name.
    head: &'a str,
    /// The name as it is written.
    pub spelling: &'a str,
    parameters: &'a str,
    attributes: Vec<&'a str>,
    body: Span,
}

impl<'a> IrFunction<'a> {
    pub fn calling_convention(&self) -> CallingConvention {
        words(self.head).find_map(CallingConvention::from_ir_keyword).unwrap_or_default()
    }

    /// The keyword that keeps the function within its module, if it has one.
    pub fn local_linkage(&self) -> Option<&'a str> {
        words(self.head).find(|word| matches!(*word, "internal" | "private"))
    }

    /// The words that put it in a comdat.
    pub fn comdat(&self) -> Option<&'a str> {
        words(self.attributes.last()?).find(|word| is_comdat(word))
    }

    /// Whether a parameter is marked `inreg`.
    pub fn has_register_parameters(&self) -> bool {
        items(self.parameters).any(|parameter| is_marked(parameter, "inreg"))
    }

    /// The labels and instructions, a line each.
    pub fn lines(&self) -> impl Iterator<Item = &'a str> {
        instructions(&self.source[self.body.range()])
    }

    /// Whether an instruction names the global that is written as `spelling`.
    pub fn uses_global(&self, spelling: &str) -> bool {
        self.lines().any(|line| splits_at(line, "@").any(|(_, rest)| split_name(rest).0 == spelling))
    }

    /// Whether the function has an attribute without a value.
    pub fn has_keyword(&self, keyword: &str) -> bool {
        self.attributes.iter().any(|group| words(group).any(|word| word == keyword))
    }

    /// The value of `"name"="value"`, and where it stands.
    pub fn attribute(&self, name: &str) -> Option<(&'a str, Span)> {
        let key = format!("\"{name}\"");
        self.attributes.iter().flat_map(|group| splits_at(group, &key)).find_map(|(_, rest)| {
            let value = rest.trim_start().strip_prefix('=')?.trim_start().strip_prefix('"')?;
            let value = value.split_once('"')?.0;
            Some((value, span_of(self.source, value)))
        })
    }

    /// The value of an attribute that holds one or two numbers.
    pub fn numbers(&self, name: &str) -> Result<Option<(u32, Option<u32>)>, Fault> {
        let Some((value, position)) = self.attribute(name) else { return Ok(None) };
        let parse = |text: &str| {
            text.trim()
                .parse()
                .map_err(|_| Fault::new(position, format!("\"{name}\" must be one or two numbers")))
        };
        let mut parts = value.split(',');
        let first = parse(parts.next().unwrap_or_default())?;
        Ok(Some((first, parts.find(|part| !part.trim().is_empty()).map(parse).transpose()?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_strings_are_taken_for_no_attributes() {
        let source = r#"define %"a internal @b" @f(ptr %"a inreg b") section "{ strictfp comdat " comdat($"c d")
            "note"="limit" "limit"="7" {
            call void asm "@g", ""(ptr @h)
        }"#;
        let module = IrModule::scan(source, Span::new(0, source.len())).unwrap();
        let function = module.function(source, "f", Span::EMPTY).unwrap();
        assert!(!function.has_register_parameters() && !function.has_keyword("strictfp"));
        assert_eq!((function.local_linkage(), function.comdat()), (None, Some(r#"comdat($"c d")"#)));
        assert_eq!(["g", "h"].map(|name| function.uses_global(name)), [false, true]);
        assert_eq!(function.numbers("limit").unwrap(), Some((7, None)));
        let marked = ["ptr noalias %p", "ptr noalias", "ptr %noalias", r#"ptr %"a noalias b""#];
        assert_eq!(marked.map(|parameter| is_marked(parameter, "noalias")), [true, true, false, false]);
    }
}
