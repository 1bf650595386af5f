//! What is known of the memory that instructions touch. These are facts only: the scheduler and the
//! checker each draw their own conclusions.

use bevy_ecs::prelude::*;
use bitflags::bitflags;

bitflags! {
    /// The manner of a memory access.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct AccessFlags: u8 {
        /// It reads.
        const LOAD = 1;
        /// It writes.
        const STORE = 1 << 1;
        /// It is volatile.
        const VOLATILE = 1 << 2;
        /// It is atomic, with an ordering stronger than `unordered`.
        const ORDERED = 1 << 3;
        /// The memory holds the same value wherever the address is valid.
        const INVARIANT = 1 << 4;
        /// The address is valid everywhere in the function.
        const DEREFERENCEABLE = 1 << 5;
    }
}

/// One of AMDGPU's address spaces, by LLVM's number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AddressSpace(pub u8);

impl AddressSpace {
    /// Global, local or private memory, told apart at run time.
    pub const FLAT: Self = Self(0);
    /// Device memory.
    pub const GLOBAL: Self = Self(1);
    /// The global data share.
    pub const REGION: Self = Self(2);
    /// The local data share (LDS).
    pub const LOCAL: Self = Self(3);
    /// Device memory that does not change while the kernel runs.
    pub const CONSTANT: Self = Self(4);
    /// Each lane's stack.
    pub const PRIVATE: Self = Self(5);
    /// [`Self::CONSTANT`] behind a 32-bit pointer.
    pub const CONSTANT_32_BIT: Self = Self(6);
    /// Device memory behind a buffer descriptor and an offset.
    pub const BUFFER_FAT_POINTER: Self = Self(7);
    /// Device memory behind a buffer descriptor.
    pub const BUFFER_RESOURCE: Self = Self(8);
    /// Device memory behind a buffer descriptor, an index and an offset.
    pub const BUFFER_STRIDED_POINTER: Self = Self(9);
}

/// A pointer value of the IR. Equal ids mean the same value; different ids say nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PointerId(pub u32);

/// The object that a pointer was derived from. Within a kind, different numbers are different objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MemoryObject {
    /// Could be any.
    #[default]
    Unknown,
    /// A stack slot of the machine function.
    StackSlot(u32),
    /// An `alloca` of the IR. It lives in one of the stack slots.
    Alloca(u32),
    /// A global variable that shares its storage with no other.
    Global(u32),
    /// An argument marked `noalias`.
    NoAliasArgument(u32),
    /// Any other argument. It may point into a global or the same object as another such argument.
    Argument(u32),
}

/// An index into [`MemoryFacts::scope_lists`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ScopeListId(pub u32);

/// An alias scope, by the metadata numbers of its domain and of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AliasScope {
    /// Scopes say something about each other only within a domain.
    pub domain: u32,
    /// The scope.
    pub scope: u32,
}

/// An index into [`MemoryFacts::type_parents`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AccessTypeId(pub u32);

/// One memory operand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct MemoryAccess {
    /// Its manner.
    pub flags: AccessFlags,
    /// Its address space.
    pub address_space: AddressSpace,
    /// Its size in bytes, if known.
    pub size: Option<u32>,
    /// The pointer that the address is `offset` bytes from, if known. For buffer descriptors there is none.
    pub pointer: Option<PointerId>,
    /// Bytes from `pointer`.
    pub offset: i64,
    /// What it lies in.
    pub object: MemoryObject,
    /// The scopes that it belongs to.
    pub scopes: Option<ScopeListId>,
    /// The scopes whose accesses it never meets.
    pub no_alias: Option<ScopeListId>,
    /// Its scalar type for type-based alias analysis.
    pub access_type: Option<AccessTypeId>,
}

/// An instruction's stretch of [`MemoryFacts::accesses`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AccessRange {
    /// The first.
    pub start: u32,
    /// Just past the last.
    pub end: u32,
}

/// The function's memory operands, and the metadata that they refer to.
#[derive(Resource, Clone, Debug, Default)]
pub struct MemoryFacts {
    /// All memory operands.
    pub accesses: Vec<MemoryAccess>,
    /// Lists of alias scopes, each sorted.
    pub scope_lists: Vec<Vec<AliasScope>>,
    /// The type trees of type-based alias analysis: each type's parent, which has a lower index, or
    /// `None` for a root. Types of one tree may meet only if one is an ancestor of the other.
    pub type_parents: Vec<Option<AccessTypeId>>,
}

impl std::ops::Index<AccessRange> for MemoryFacts {
    type Output = [MemoryAccess];

    fn index(&self, range: AccessRange) -> &[MemoryAccess] {
        &self.accesses[range.start as usize..range.end as usize]
    }
}
