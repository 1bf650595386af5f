//! What an access may touch, and when two cannot meet.
//!
//! A [`Footprint`] describes one access or a whole set of them, so that one test can dismiss many.

use ahash::AHashMap;
use smallvec::{SmallVec, smallvec};
use wavelift_components::target::{OpcodeFlags, OpcodeRoles, OperandName, SCALE_OFFSET};
use wavelift_components::{
    AccessFlags, AccessTypeId, AddressSpace, MemoryAccess, MemoryFacts, MemoryObject, RegisterFlags,
    ScopeListId,
};

use super::snapshot::{Kind, Step};
use super::traits::Traits;
use super::values::{ReachingWrites, Source};

/// Bytes from some origin. Extents with different origins may lie anywhere to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Extent {
    origin: u32,
    start: i64,
    end: i64,
}

/// The order of the fields brings accesses that are told apart in the same way together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Footprint {
    /// One bit for each physical memory.
    memories: u8,
    /// The least and the greatest object, both of one kind.
    objects: (MemoryObject, MemoryObject),
    scopes: Option<ScopeListId>,
    no_alias: Option<ScopeListId>,
    access_type: Option<AccessTypeId>,
    /// From the values of the address operands.
    by_operands: Option<Extent>,
    /// From a pointer of the IR.
    by_pointer: Option<Extent>,
}

impl Footprint {
    /// A footprint that covers both.
    pub fn join(&self, other: &Self) -> Self {
        fn common<T: PartialEq>(left: Option<T>, right: Option<T>) -> Option<T> {
            if left == right { left } else { None }
        }
        let hull = |left: Option<Extent>, right: Option<Extent>| {
            let (left, right) = left.zip(right).filter(|(left, right)| left.origin == right.origin)?;
            Some(Extent {
                origin: left.origin,
                start: left.start.min(right.start),
                end: left.end.max(right.end),
            })
        };
        let objects = (self.objects.0.min(other.objects.0), self.objects.1.max(other.objects.1));
        let is_one_kind = std::mem::discriminant(&objects.0) == std::mem::discriminant(&objects.1);
        Self {
            memories: self.memories | other.memories,
            objects: if is_one_kind { objects } else { Default::default() },
            scopes: common(self.scopes, other.scopes),
            no_alias: common(self.no_alias, other.no_alias),
            access_type: common(self.access_type, other.access_type),
            by_operands: hull(self.by_operands, other.by_operands),
            by_pointer: hull(self.by_pointer, other.by_pointer),
        }
    }

    pub fn is_apart_from(&self, other: &Self, facts: &MemoryFacts) -> bool {
        let are_apart = |left: Option<Extent>, right: Option<Extent>| {
            left.zip(right).is_some_and(|(left, right)| {
                left.origin == right.origin && (left.end <= right.start || right.end <= left.start)
            })
        };
        self.memories & other.memories == 0
            || are_apart(self.by_operands, other.by_operands)
            || are_apart(self.by_pointer, other.by_pointer)
            || are_objects_apart(self.objects, other.objects)
            || is_excluded(self.scopes, other.no_alias, facts)
            || is_excluded(other.scopes, self.no_alias, facts)
            || self.access_type.zip(other.access_type).is_some_and(|types| are_types_apart(types, facts))
    }
}

fn memories(space: AddressSpace) -> u8 {
    let [device, region, local, private] = [1, 2, 4, 8];
    match space {
        AddressSpace::FLAT => device | local | private,
        AddressSpace::REGION => region,
        AddressSpace::LOCAL => local,
        AddressSpace::PRIVATE => private,
        _ if space <= AddressSpace::BUFFER_STRIDED_POINTER => device,
        _ => u8::MAX,
    }
}

fn are_objects_apart(left: (MemoryObject, MemoryObject), right: (MemoryObject, MemoryObject)) -> bool {
    use MemoryObject::{Alloca, Argument, Global, StackSlot, Unknown};
    match (left.0.min(right.0), left.0.max(right.0)) {
        (Unknown, _) | (Argument(_) | Global(_), Argument(_)) | (StackSlot(_), Alloca(_)) => false,
        _ => left.1 < right.0 || right.1 < left.0,
    }
}

/// Whether `no_alias` lists all the scopes that an access has in some domain.
fn is_excluded(scopes: Option<ScopeListId>, no_alias: Option<ScopeListId>, facts: &MemoryFacts) -> bool {
    scopes.zip(no_alias).is_some_and(|(scopes, no_alias)| {
        let excluded = &facts.scope_lists[no_alias.0 as usize];
        let mut domains =
            facts.scope_lists[scopes.0 as usize].chunk_by(|left, right| left.domain == right.domain);
        domains.any(|scopes| scopes.iter().all(|scope| excluded.binary_search(scope).is_ok()))
    })
}

fn are_types_apart((left, right): (AccessTypeId, AccessTypeId), facts: &MemoryFacts) -> bool {
    let lineage =
        |start| std::iter::successors(Some(start), |id: &AccessTypeId| facts.type_parents[id.0 as usize]);
    lineage(left).all(|id| id != right)
        && lineage(right).all(|id| id != left)
        && lineage(left).last() == lineage(right).last()
}

/// One part of what makes an address, other than its immediate offset.
#[derive(PartialEq, Eq, Hash)]
enum AddressPart<'a> {
    /// The memory and the way of addressing it, and the unit of the offset in a register.
    Mode(OpcodeFlags, OpcodeRoles, u32),
    Operand(OperandName),
    Lanes(Source, u8),
    Number(u64),
    Text(&'a str),
}

const ADDRESS_OPERANDS: [OperandName; 6] = {
    use OperandName::{Addr, Saddr, Sbase, Soffset, Srsrc, Vaddr};
    [Addr, Vaddr, Saddr, Sbase, Srsrc, Soffset]
};
/// An access with none of these goes through a buffer descriptor.
const FAMILIES: OpcodeFlags = OpcodeFlags::DS
    .union(OpcodeFlags::SMEM)
    .union(OpcodeFlags::FLAT)
    .union(OpcodeFlags::FLAT_GLOBAL)
    .union(OpcodeFlags::FLAT_SCRATCH);
const BUFFER_MODES: OpcodeRoles = OpcodeRoles::BUFFER_INDEX.union(OpcodeRoles::BUFFER_OFFSET);

/// Works out the footprints of the old function's accesses.
pub(super) struct Footprints<'a> {
    values: &'a ReachingWrites<'a>,
    origins: AHashMap<SmallVec<[AddressPart<'a>; 6]>, u32>,
}

impl<'a> Footprints<'a> {
    pub fn new(values: &'a ReachingWrites<'a>) -> Self {
        Self { values, origins: AHashMap::new() }
    }

    /// Calls `visit` with each footprint of `step`, and whether it is written.
    pub fn each(&mut self, step: &Step, mut visit: impl FnMut(Footprint, bool)) {
        let accesses = self.values.code.accesses_of(step);
        let is_store = |access: &MemoryAccess| access.flags.contains(AccessFlags::STORE);
        let is_all_written = step.is(Traits::STORES) && !accesses.iter().any(is_store);
        for by_operands in
            self.extents(step).map_or([None; 2], |extents| extents.map(Some)).chunk_by(PartialEq::eq)
        {
            for access in accesses {
                let by_pointer = access.pointer.zip(access.size).and_then(|(pointer, size)| {
                    Some(Extent {
                        origin: pointer.0,
                        start: access.offset,
                        end: access.offset.checked_add(size.into())?,
                    })
                });
                let footprint = Footprint {
                    memories: memories(access.address_space),
                    objects: (access.object, access.object),
                    scopes: access.scopes,
                    no_alias: access.no_alias,
                    access_type: access.access_type,
                    by_operands: by_operands[0],
                    by_pointer,
                };
                visit(footprint, is_all_written || is_store(access));
            }
        }
    }

    /// The two places that a DS pair touches, or twice the one place of any other access.
    fn extents(&mut self, step: &Step) -> Option<[Extent; 2]> {
        let (code, opcode) = (self.values.code, step.opcode());
        let (field, size) = (code.target.offset_field(opcode)?, opcode.access_bytes()?);
        let number = |name| match opcode.operand_index(name) {
            Some(index) => code.slots_of(step).get(index)?.number(),
            None => Some(0),
        };
        // With either bit, more than the operands' sum decides where a byte lies.
        if number(OperandName::Gds)? | number(OperandName::Swz)? != 0 {
            return None;
        }
        let is_pair = opcode.operand_index(OperandName::Offset0).is_some();
        let names =
            if is_pair { [OperandName::Offset0, OperandName::Offset1] } else { [OperandName::Offset; 2] };
        let [first, second] = names.map(|name| field.bytes(number(name)?).map(i64::from));
        let unit = if number(OperandName::Cpol)? & SCALE_OFFSET != 0 { size } else { 1 };
        let origin = self.origin(step, unit)?;
        Some([first?, second?].map(|start| Extent { origin, start, end: start + i64::from(size) }))
    }

    /// A number that is the same for accesses whose address operands hold the same values.
    fn origin(&mut self, step: &Step, unit: u32) -> Option<u32> {
        let (code, opcode) = (self.values.code, step.opcode());
        let mode = AddressPart::Mode(opcode.flags() & FAMILIES, opcode.roles() & BUFFER_MODES, unit);
        let mut parts: SmallVec<_> = smallvec![mode];
        for name in ADDRESS_OPERANDS {
            let Some(index) = opcode.operand_index(name) else { continue };
            let slot = code.slots_of(step).get(index).filter(|slot| !slot.has(RegisterFlags::UNDEF))?;
            parts.push(AddressPart::Operand(name));
            match slot.kind {
                Kind::Text => parts.push(AddressPart::Text(&code.text[slot.span()])),
                Kind::Scalar | Kind::Vector => {}
                _ => {
                    parts.push(AddressPart::Number(slot.payload ^ u64::from(slot.kind != Kind::Number) << 63))
                }
            }
            if slot.is_read() {
                let sources = self.values.sources(step.first_slot + index as u32);
                parts.extend(sources.map(|(value, lane)| AddressPart::Lanes(value, lane)));
            }
        }
        let next = self.origins.len() as u32;
        Some(*self.origins.entry(parts).or_insert(next))
    }
}
