//! Memory operands, such as `(volatile load (s32) from %ir.p + 4, align 8, !tbaa !3, addrspace 1)`.

use wavelift_components::{AccessFlags, AccessRange, AddressSpace, MemoryAccess, MemoryObject, Span};

use super::body::BodyReader;
use super::cursor::{Cursor, WORD};
use crate::mir::error::Fault;
use crate::mir::ir::Address;
use crate::mir::spelling::look_up;

const ACCESS_WORDS: [(&str, AccessFlags); 12] = [
    ("load", AccessFlags::LOAD),
    ("store", AccessFlags::STORE),
    ("dereferenceable", AccessFlags::DEREFERENCEABLE),
    ("invariant", AccessFlags::INVARIANT),
    ("volatile", AccessFlags::VOLATILE),
    ("non-temporal", AccessFlags::empty()),
    ("unordered", AccessFlags::empty()),
    ("monotonic", AccessFlags::ORDERED),
    ("acquire", AccessFlags::ORDERED),
    ("release", AccessFlags::ORDERED),
    ("acq_rel", AccessFlags::ORDERED),
    ("seq_cst", AccessFlags::ORDERED),
];

impl BodyReader<'_, '_> {
    /// Reads what follows `::`.
    pub fn read_memory_operands(&mut self) -> Result<(Span, AccessRange), Fault> {
        self.cursor.skip_spaces();
        let (start, first) = (self.cursor.at, self.staging.memory.accesses.len() as u32);
        loop {
            self.cursor.expect("(")?;
            let mut access =
                MemoryAccess { flags: read_manner(&mut self.cursor)?, ..MemoryAccess::default() };
            access.size = read_size(&mut self.cursor)?;
            self.read_address(&mut access)?;
            while self.cursor.eat(",") {
                self.read_property(&mut access)?;
            }
            // The offset from a descriptor is in the instruction's registers, not in the memory operand.
            if access.address_space >= AddressSpace::BUFFER_FAT_POINTER {
                access.pointer = None;
            }
            self.staging.memory.accesses.push(access);
            let text = Span::new(start, self.cursor.at + 1);
            self.cursor.expect(")")?;
            if !self.cursor.eat(",") {
                return Ok((
                    text,
                    AccessRange { start: first, end: self.staging.memory.accesses.len() as u32 },
                ));
            }
        }
    }

    fn read_address(&mut self, access: &mut MemoryAccess) -> Result<(), Fault> {
        if !(self.cursor.eat("from") || self.cursor.eat("into") || self.cursor.eat("on")) {
            return Ok(());
        }
        self.cursor.skip_spaces();
        let start = self.cursor.at;
        let address = if self.cursor.eat("%ir.") {
            self.pointers.local(self.cursor.ir_name())
        } else if self.cursor.eat("@") {
            self.cursor.ir_name();
            self.pointers.constant(self.cursor.slice(self.cursor.span_from(start)))
        } else if self.cursor.peek() == b'`' {
            self.cursor.skip_quoted();
            self.pointers.constant(self.cursor.slice(self.cursor.span_from(start)).trim_matches('`'))
        } else if self.cursor.eat("%stack.") {
            let slot = self.cursor.small_number()?;
            let name = self.cursor.slice(self.cursor.span_from(start));
            self.pointers.stack_slot(name, MemoryObject::StackSlot(slot))
        } else {
            Address::default()
        };
        // What is left is an offset, after anything that this reader has no use for.
        let rest = self.cursor.balanced(b",)")?;
        let offset =
            read_offset(self.cursor.slice(rest)).and_then(|offset| offset.checked_add(address.offset));
        access.object = address.object;
        (access.pointer, access.offset) = offset.map_or((None, 0), |offset| (address.pointer, offset));
        access.address_space = address.space.unwrap_or_default();
        Ok(())
    }

    fn read_property(&mut self, access: &mut MemoryAccess) -> Result<(), Fault> {
        self.cursor.skip_spaces();
        let cursor = &mut self.cursor;
        if cursor.eat("addrspace") {
            cursor.skip_spaces();
            // Spaces that AMDGPU does not have may be anywhere, as flat addresses may.
            access.address_space = AddressSpace(cursor.number()?.try_into().unwrap_or(0));
        } else if cursor.eat("!tbaa") {
            access.access_type = read_node(cursor).and_then(|node| self.pointers.metadata.access_type(node));
        } else if cursor.eat("!alias.scope") {
            access.scopes = read_node(cursor).and_then(|node| self.pointers.metadata.scope_list(node));
        } else if cursor.eat("!noalias ") {
            access.no_alias = read_node(cursor).and_then(|node| self.pointers.metadata.scope_list(node));
        }
        self.cursor.balanced(b",)").map(drop)
    }
}

fn read_manner(cursor: &mut Cursor) -> Result<AccessFlags, Fault> {
    let mut flags = AccessFlags::empty();
    loop {
        if cursor.peek() == b'"' {
            cursor.skip_quoted();
        } else if cursor.eat("syncscope(") {
            cursor.balanced(b")")?;
            cursor.expect(")")?;
        } else if let Some(flag) = look_up(&ACCESS_WORDS, cursor.peek_word()) {
            flags |= flag;
            cursor.take(&WORD);
        } else if flags.intersects(AccessFlags::LOAD | AccessFlags::STORE) {
            return Ok(flags);
        } else {
            return Err(cursor.fault("expected `load` or `store`"));
        }
        cursor.skip_spaces();
    }
}

/// Reads `(s32)`, `(<2 x s16>)`, `(p1)`, a bare count of bytes, or `unknown-size`.
fn read_size(cursor: &mut Cursor) -> Result<Option<u32>, Fault> {
    let size = if cursor.eat("unknown-size") {
        None
    } else if cursor.peek().is_ascii_digit() {
        Some(cursor.small_number()?)
    } else {
        cursor.expect("(")?;
        let name = cursor.balanced(b")")?;
        cursor.expect(")")?;
        let name = cursor.slice(name).trim_matches(['<', '>']);
        let (count, element) = name
            .split_once('x')
            .map_or(("1", name), |(count, element)| (count.trim_end(), element.trim_start()));
        let bits = element.strip_prefix(['s', 'i', 'f']).and_then(|bits| bits.parse::<u32>().ok());
        bits.zip(count.parse().ok())
            .and_then(|(bits, count)| bits.checked_mul(count))
            .map(|bits| bits.div_ceil(8))
    };
    cursor.skip_spaces();
    Ok(size.filter(|&bytes| bytes > 0))
}

/// The value of a trailing `+ 8` or `- 8`; zero if there is none, `None` if it is unreadable.
fn read_offset(text: &str) -> Option<i64> {
    if text.is_empty() {
        return Some(0);
    }
    match text.rsplit_once('+') {
        Some((_, offset)) => offset.trim().parse().ok(),
        None => text
            .rsplit_once(" -")
            .map_or(Some(0), |(_, offset)| offset.trim().parse::<i64>().ok()?.checked_neg()),
    }
}

/// Reads `!12`. A node that is written out in place yields nothing.
fn read_node(cursor: &mut Cursor) -> Option<u32> {
    cursor.skip_spaces();
    (cursor.peek_ahead(1).is_ascii_digit() && cursor.eat("!")).then(|| cursor.small_number().ok())?
}
