//! Following a pointer back through the IR: to a base and a constant offset, and to the object it lies in.

use ahash::AHashMap;
use smallvec::{SmallVec, smallvec};
use wavelift_components::{AccessTypeId, AddressSpace, AliasScope, MemoryObject, PointerId, Span};

use super::metadata::MetadataReader;
use super::syntax::{items, split_name, splits_at, words};
use super::{IrFunction, IrModule, is_marked};
use crate::mir::stream::lines;

/// How many values one query may visit. Beyond that, the answer is "unknown".
const MAX_STEPS: usize = 32;

/// Flags that may stand between `getelementptr` and its type.
const OFFSET_FLAGS: [&str; 3] = ["inbounds ", "nusw ", "nuw "];

/// What is known of an address.
#[derive(Clone, Copy, Default)]
pub(in crate::mir) struct Address {
    pub pointer: Option<PointerId>,
    pub offset: i64,
    pub object: MemoryObject,
    pub space: Option<AddressSpace>,
}

/// A pointer as the IR writes it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Value<'a> {
    Local(&'a str),
    Global(&'a str),
    Expression(&'a str),
}

/// One step back from a pointer.
#[derive(Clone)]
enum Source<'a> {
    Object(MemoryObject),
    /// Another pointer plus this many bytes.
    Offset(Value<'a>, i64),
    /// Somewhere in the same object as one of these.
    Derived(SmallVec<[Value<'a>; 2]>),
}

pub(in crate::mir) struct PointerResolver<'a> {
    source: &'a str,
    module: &'a IrModule,
    parameters: &'a str,
    body: Span,
    /// The text that defines each pointer, or for a parameter its object. Built on first use.
    definitions: Option<AHashMap<&'a str, Result<&'a str, MemoryObject>>>,
    sources: AHashMap<Value<'a>, Source<'a>>,
    addresses: AHashMap<Value<'a>, Address>,
    ids: AHashMap<Value<'a>, PointerId>,
    pub metadata: MetadataReader<'a>,
}

impl<'a> PointerResolver<'a> {
    pub fn new(source: &'a str, module: &'a IrModule, function: &IrFunction<'a>) -> Self {
        Self {
            source,
            module,
            parameters: function.parameters,
            body: function.body,
            definitions: None,
            sources: AHashMap::new(),
            addresses: AHashMap::new(),
            ids: AHashMap::new(),
            metadata: MetadataReader::new(source, module),
        }
    }

    /// The scope lists and the type trees that were asked for.
    pub fn finish(self) -> (Vec<Vec<AliasScope>>, Vec<Option<AccessTypeId>>) {
        (self.metadata.scope_lists, self.metadata.type_parents)
    }

    /// The address in the IR's value `%name`.
    pub fn local(&mut self, name: &'a str) -> Address {
        self.address(Value::Local(name))
    }

    /// The address of a global or a constant expression.
    pub fn constant(&mut self, text: &'a str) -> Address {
        value_of(text).map_or_else(Address::default, |value| self.address(value))
    }

    /// The address of a stack slot.
    pub fn stack_slot(&mut self, name: &'a str, object: MemoryObject) -> Address {
        Address {
            pointer: Some(self.id(Value::Expression(name))),
            offset: 0,
            object,
            space: Some(AddressSpace::PRIVATE),
        }
    }

    fn id(&mut self, value: Value<'a>) -> PointerId {
        let next = PointerId(self.ids.len() as u32);
        *self.ids.entry(value).or_insert(next)
    }

    fn address(&mut self, value: Value<'a>) -> Address {
        if let Some(&known) = self.addresses.get(&value) {
            return known;
        }
        let (mut base, mut offset) = (value, 0i64);
        for _ in 0..MAX_STEPS {
            let Source::Offset(next, bytes) = self.source_of(base) else { break };
            let Some(sum) = offset.checked_add(bytes) else { break };
            (base, offset) = (next, sum);
        }
        let address =
            Address { pointer: Some(self.id(base)), offset, object: self.object(base), space: None };
        self.addresses.insert(value, address);
        self.addresses.insert(base, Address { offset: 0, ..address });
        address
    }

    /// The one object that all ways back from `start` end in.
    fn object(&mut self, start: Value<'a>) -> MemoryObject {
        let mut seen: SmallVec<[Value; MAX_STEPS]> = smallvec![start];
        let (mut next, mut found) = (0, None);
        while let Some(&value) = seen.get(next) {
            next += 1;
            let known = self.addresses.get(&value).map(|address| Source::Object(address.object));
            let earlier = match known.unwrap_or_else(|| self.source_of(value)) {
                Source::Object(object)
                    if object == MemoryObject::Unknown || *found.get_or_insert(object) != object =>
                {
                    return MemoryObject::Unknown;
                }
                Source::Object(_) => continue,
                Source::Offset(base, _) => smallvec![base],
                Source::Derived(values) => values,
            };
            for value in earlier {
                if seen.len() == MAX_STEPS {
                    return MemoryObject::Unknown;
                }
                if !seen.contains(&value) {
                    seen.push(value);
                }
            }
        }
        found.unwrap_or_default()
    }

    fn source_of(&mut self, value: Value<'a>) -> Source<'a> {
        if let Some(known) = self.sources.get(&value) {
            return known.clone();
        }
        let source = match value {
            Value::Global(name) => self.global(name).map(Source::Object),
            Value::Expression(text) => read_source(text),
            Value::Local(name) => match self.definitions().get(name).copied() {
                Some(Ok(text)) if text.starts_with("alloca ") => {
                    Some(Source::Object(MemoryObject::Alloca(self.id(value).0)))
                }
                Some(Ok(text)) => read_source(text),
                Some(Err(object)) => Some(Source::Object(object)),
                None => None,
            },
        };
        let source = source.unwrap_or(Source::Object(MemoryObject::Unknown));
        self.sources.insert(value, source.clone());
        source
    }

    fn global(&self, name: &str) -> Option<MemoryObject> {
        let definition = *self.module.globals.get(name)?;
        let words = || words(&self.source[definition.range()]).take(8);
        if words().any(|word| word == "alias" || word == "ifunc") {
            return None;
        }
        // All LDS that is sized at launch starts at one address, whatever it is called.
        let is_dynamic_lds =
            words().any(|word| word == "external") && words().any(|word| word == "addrspace(3)");
        Some(MemoryObject::Global(if is_dynamic_lds { 0 } else { definition.start }))
    }

    fn definitions(&mut self) -> &AHashMap<&'a str, Result<&'a str, MemoryObject>> {
        self.definitions.get_or_insert_with(|| {
            let parameters = items(self.parameters).zip(0..).filter_map(|(parameter, index)| {
                let is_no_alias = is_marked(parameter, "noalias");
                let object = if is_no_alias { MemoryObject::NoAliasArgument } else { MemoryObject::Argument };
                Some((splits_at(parameter, " %").last()?.1, Err(object(index))))
            });
            let instructions = lines(self.source, self.body).filter_map(|(_, line)| {
                let (name, rest) = split_name(line.trim_ascii_start().strip_prefix('%')?);
                let text = rest.strip_prefix(" = ")?;
                may_derive_pointer(text).then_some((name, Ok(text)))
            });
            parameters.chain(instructions).collect()
        })
    }
}

/// A quick test that passes every instruction which [`read_source`] understands.
fn may_derive_pointer(text: &str) -> bool {
    match text.as_bytes().first() {
        Some(b'g') => true,
        Some(b'a') => text.starts_with("addrspacecast ") || text.starts_with("alloca "),
        Some(b'p') => text.starts_with("phi ptr"),
        Some(b's') => text.starts_with("select i1 ") && text.contains(", ptr"),
        Some(b't' | b'c') => text.trim_start_matches("tail ").starts_with("call ptr"),
        _ => false,
    }
}

/// Reads an instruction or a constant expression that yields a pointer.
fn read_source(text: &str) -> Option<Source<'_>> {
    let (operation, mut rest) = text.split_once(' ')?;
    let derived = |values: Option<_>| values.map(Source::Derived);
    match operation {
        "getelementptr" => {
            for flag in OFFSET_FLAGS {
                rest = rest.strip_prefix(flag).unwrap_or(rest);
            }
            let mut operands = items(rest.strip_prefix('(').unwrap_or(rest));
            let (element, base) = (operands.next()?, value_of(operands.next()?)?);
            // The optimiser writes every constant offset in bytes.
            let bytes = operands
                .next()
                .filter(|_| element == "i8")
                .and_then(|index| index.split_once(' ')?.1.parse().ok());
            Some(bytes.map_or_else(|| Source::Derived(smallvec![base]), |bytes| Source::Offset(base, bytes)))
        }
        "addrspacecast" => {
            derived([value_of(rest.trim_start_matches('(').rsplit_once(" to ")?.0)].into_iter().collect())
        }
        "select" => derived(items(rest).skip(1).take(2).map(value_of).collect()),
        "phi" => {
            let inputs = items(&rest[rest.find('[')?..]).filter_map(|input| input.strip_prefix('['));
            derived(inputs.map(|input| value_of(items(input).next()?)).collect())
        }
        _ => {
            let arguments = splits_at(rest, "@llvm.amdgcn.make.buffer.rsrc").next()?.1.split_once('(')?.1;
            derived(items(arguments).take(1).map(value_of).collect())
        }
    }
}

/// The value in an operand such as `ptr addrspace(1) nonnull %p`. Constants such as `null` yield nothing.
fn value_of(operand: &str) -> Option<Value<'_>> {
    let sigil = memchr::memchr2(b'%', b'@', operand.as_bytes())?;
    let starts = ["getelementptr ", "addrspacecast ", "inttoptr "].iter();
    if operand.ends_with(')')
        && let Some(start) = starts.filter_map(|word| operand[..sigil].find(word)).min()
    {
        return Some(Value::Expression(&operand[start..]));
    }
    let (name, rest) = split_name(&operand[sigil + 1..]);
    let value = if operand[sigil..].starts_with('%') { Value::Local(name) } else { Value::Global(name) };
    rest.is_empty().then_some(value)
}
