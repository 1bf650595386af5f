//! Typed indices into dense arrays.

/// Declares an index type, with which slices and vectors can be indexed through `.index()`.
macro_rules! index_type {
    ($(#[$doc:meta])* $visibility:vis $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility struct $name(pub u32);

        impl $name {
            /// The id of the item at `index`.
            #[inline]
            $visibility const fn new(index: usize) -> Self {
                Self(index as u32)
            }

            /// For indexing arrays.
            #[inline]
            $visibility const fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

pub(crate) use index_type;
