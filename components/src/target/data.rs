//! Typed views of `tables.bin`, a directory of named little-endian columns.
//!
//! Views are made in constants, so a missing column or a wrong width fails the build, and a look-up
//! at run time is a bounds check and a load. `engine/llvm/tables/table_file.h` writes the format.

static FILE: [u8; include_bytes!("tables.bin").len()] = *include_bytes!("tables.bin");

const NAME_BYTES: usize = 52;
const ENTRY_BYTES: usize = NAME_BYTES + 12;
const ABSENT: u16 = u16::MAX;

const fn slice<T>(items: &[T], start: usize, length: usize) -> &[T] {
    items.split_at(start).1.split_at(length).0
}

const fn word_at(offset: usize) -> usize {
    u32::from_le_bytes([FILE[offset], FILE[offset + 1], FILE[offset + 2], FILE[offset + 3]]) as usize
}

/// The bytes that are left of a name after its whole words, as a word. Overlapping loads take the place of
/// a loop, whose end the processor could not predict.
#[inline]
const fn tail_word(bytes: &[u8]) -> u64 {
    let length = bytes.len();
    if let Some(last) = bytes.last_chunk() {
        u64::from_le_bytes(*last) >> 8 >> (8 * (7 - length % 8))
    } else if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u32::from_le_bytes(*first) as u64 | (u32::from_le_bytes(*last) as u64) << (8 * (length - 4))
    } else if let (Some(&first), Some(&last)) = (bytes.first(), bytes.last()) {
        first as u64 | (bytes[length / 2] as u64) << (8 * (length / 2)) | (last as u64) << (8 * (length - 1))
    } else {
        0
    }
}

/// `==` on slices is not `const`.
#[inline]
const fn equal(mut left: &[u8], mut right: &[u8]) -> bool {
    if left.len() != right.len() || tail_word(left) != tail_word(right) {
        return false;
    }
    while let (Some(a), Some(b)) = (left.split_first_chunk(), right.split_first_chunk()) {
        if u64::from_le_bytes(*a.0) != u64::from_le_bytes(*b.0) {
            return false;
        }
        (left, right) = (a.1, b.1);
    }
    true
}

/// Must agree with `hashName` in the generator.
#[inline]
const fn hash(mut bytes: &[u8]) -> usize {
    const fn mix(hash: u64, word: u64) -> u64 {
        (hash.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }
    let (mut hash, tail) = (bytes.len() as u64, tail_word(bytes));
    while let Some((word, rest)) = bytes.split_first_chunk() {
        hash = mix(hash, u64::from_le_bytes(*word));
        bytes = rest;
    }
    (mix(hash, tail) >> 40) as usize
}

/// An array of `WIDTH`-byte numbers.
#[derive(Clone, Copy)]
pub(super) struct Column<const WIDTH: usize>(&'static [[u8; WIDTH]]);

impl<const WIDTH: usize> Column<WIDTH> {
    pub const fn named(name: &str) -> Self {
        Self::part(name, "")
    }

    const fn part(name: &str, suffix: &str) -> Self {
        let mut index = 0;
        while index < word_at(0) {
            let entry = 4 + index * ENTRY_BYTES;
            if FILE[entry + name.len() + suffix.len()] == 0
                && equal(slice(&FILE, entry, name.len()), name.as_bytes())
                && equal(slice(&FILE, entry + name.len(), suffix.len()), suffix.as_bytes())
            {
                let fields = entry + NAME_BYTES;
                assert!(word_at(fields) == WIDTH, "the column has another width");
                return Self(slice(&FILE, word_at(fields + 4), word_at(fields + 8)).as_chunks().0);
            }
            index += 1;
        }
        panic!("tables.bin has no such column")
    }

    #[inline]
    pub const fn len(self) -> usize {
        self.0.len()
    }

    #[inline]
    pub const fn slice(self, start: usize, length: usize) -> Self {
        Self(slice(self.0, start, length))
    }
}

macro_rules! column_of {
    ($($number:ty),*) => {$(
        impl Column<{ size_of::<$number>() }> {
            #[inline]
            pub const fn get(self, index: usize) -> $number {
                <$number>::from_le_bytes(self.0[index])
            }
        }
    )*};
}
column_of!(u8, u16, u32, u64);

impl Column<1> {
    /// One of the column's bit sets, each with room for `members`.
    #[inline]
    pub fn bit_set(self, row: usize, members: usize) -> &'static [u8] {
        let bytes = members.div_ceil(8);
        self.slice(row * bytes, bytes).0.as_flattened()
    }
}

#[inline]
pub(super) fn has_bit(set: &[u8], member: u16) -> bool {
    set[usize::from(member / 8)] >> (member % 8) & 1 != 0
}

impl Column<2> {
    #[inline]
    pub const fn optional(self, index: usize) -> Option<u16> {
        match self.get(index) {
            ABSENT => None,
            value => Some(value),
        }
    }

    #[inline]
    pub fn iter(self) -> impl ExactSizeIterator<Item = u16> + Clone {
        self.0.iter().map(|bytes| u16::from_le_bytes(*bytes))
    }
}

/// A list of numbers per row.
#[derive(Clone, Copy)]
pub(super) struct Lists<const WIDTH: usize> {
    items: Column<WIDTH>,
    start: Column<4>,
    length: Column<2>,
}

impl<const WIDTH: usize> Lists<WIDTH> {
    pub const fn named(name: &str) -> Self {
        Self::parts(name, [".items", ".start", ".length"])
    }

    const fn parts(name: &str, [items, start, length]: [&str; 3]) -> Self {
        Self {
            items: Column::part(name, items),
            start: Column::part(name, start),
            length: Column::part(name, length),
        }
    }

    #[inline]
    pub const fn row(self, row: usize) -> Column<WIDTH> {
        self.items.slice(self.start.get(row) as usize, self.length.get(row) as usize)
    }
}

/// A sparse map per row.
#[derive(Clone, Copy)]
pub(super) struct Maps {
    keys: Lists<2>,
    values: Lists<2>,
}

impl Maps {
    pub const fn named(name: &str) -> Self {
        Self {
            keys: Lists::parts(name, [".keys.items", ".keys.start", ".keys.length"]),
            values: Lists::parts(name, [".values.items", ".values.start", ".values.length"]),
        }
    }

    #[inline]
    pub fn get(self, row: usize, key: u16) -> Option<u16> {
        let index = self.keys.row(row).0.binary_search_by_key(&key, |key| u16::from_le_bytes(*key)).ok()?;
        Some(self.values.row(row).get(index))
    }
}

/// Names by id, and ids by name through an open-addressed hash table.
#[derive(Clone, Copy)]
pub(super) struct Names {
    texts: Lists<1>,
    /// All the texts, known to be UTF-8 once the build has checked that.
    joined: &'static str,
    slots: Column<2>,
}

impl Names {
    pub const fn named(name: &str) -> Self {
        let texts = Lists::<1>::named(name);
        let Ok(joined) = str::from_utf8(texts.items.0.as_flattened()) else {
            panic!("names in the tables are ASCII")
        };
        Self { texts, joined, slots: Column::part(name, ".slots") }
    }

    pub const fn len(self) -> usize {
        self.texts.start.len()
    }

    #[inline]
    const fn bytes(self, id: u16) -> &'static [u8] {
        self.texts.row(id as usize).0.as_flattened()
    }

    #[inline]
    pub const fn text(self, id: u16) -> &'static str {
        let (start, length) = (self.texts.start.get(id as usize), self.texts.length.get(id as usize));
        self.joined.split_at(start as usize).1.split_at(length as usize).0
    }

    #[inline]
    pub const fn find(self, name: &str) -> Option<u16> {
        let mut slot = hash(name.as_bytes());
        while let Some(id) = self.slots.optional(slot & (self.slots.len() - 1)) {
            if equal(self.bytes(id), name.as_bytes()) {
                return Some(id);
            }
            slot += 1;
        }
        None
    }

    /// For constants, where an unknown name fails the build.
    pub const fn id(self, name: &str) -> u16 {
        self.find(name).expect("the generator does not list this name")
    }
}

/// Gives an id type its `COUNT`, `all`, `named`, `name` and formatting, from a table of names.
macro_rules! named_id {
    ($id:ident, $table:literal) => {
        impl $id {
            const NAMES: $crate::target::data::Names = $crate::target::data::Names::named($table);

            /// One more than the largest id.
            pub const COUNT: usize = Self::NAMES.len();

            /// Every id, in order.
            pub fn all() -> impl ExactSizeIterator<Item = Self> + Clone {
                (0..Self::COUNT as u16).map(Self)
            }

            /// Looks up a name as MIR spells it, without any sigil.
            #[inline]
            pub const fn named(name: &str) -> Option<Self> {
                match Self::NAMES.find(name) {
                    Some(id) => Some(Self(id)),
                    None => None,
                }
            }

            /// The name as MIR spells it, without any sigil.
            #[inline]
            pub const fn name(self) -> &'static str {
                Self::NAMES.text(self.0)
            }

            /// The id, for indexing a table of `COUNT` entries.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl std::fmt::Display for $id {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(self.name())
            }
        }

        impl std::fmt::Debug for $id {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let mut tuple = formatter.debug_tuple(stringify!($id));
                if self.index() < Self::COUNT { tuple.field(&self.name()) } else { tuple.field(&self.0) }
                    .finish()
            }
        }
    };
}
pub(super) use named_id;

/// Declares an enum whose discriminants are ids in a table of names, which it must cover.
macro_rules! named_enum {
    ($(#[$doc:meta])* $enum:ident in $table:literal: $($variant:ident = $name:literal,)*) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u16)]
        pub enum $enum {
            $(#[doc = concat!("`", $name, "`")] $variant = $crate::target::data::Names::named($table).id($name),)*
        }

        impl $enum {
            const NAMES: $crate::target::data::Names = $crate::target::data::Names::named($table);

            /// How many there are.
            pub const COUNT: usize = Self::NAMES.len();

            /// Every variant.
            pub const ALL: [Self; Self::COUNT] = [$(Self::$variant),*];

            /// LLVM's spelling.
            pub const fn name(self) -> &'static str {
                Self::NAMES.text(self as u16)
            }
        }
    };
}
pub(super) use named_enum;
