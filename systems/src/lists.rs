//! Many short lists in two arrays (compressed sparse rows).

/// A list of `T` for each index from zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lists<T> {
    /// Where each list starts, and after them where the last one ends.
    starts: Vec<u32>,
    items: Vec<T>,
}

impl<T> Default for Lists<T> {
    fn default() -> Self {
        Self::with_capacity(0, 0)
    }
}

impl<T> Lists<T> {
    /// No lists yet, with room for that many lists and items.
    pub fn with_capacity(lists: usize, items: usize) -> Self {
        let mut starts = Vec::with_capacity(lists + 1);
        starts.push(0);
        Self { starts, items: Vec::with_capacity(items) }
    }

    /// Drops all lists, and keeps their room.
    pub fn clear(&mut self) {
        self.starts.truncate(1);
        self.items.clear();
    }

    /// Adds an item to the open list.
    #[inline]
    pub fn push(&mut self, item: T) {
        self.items.push(item);
    }

    /// The items pushed since the last list was closed.
    #[inline]
    pub fn open(&mut self) -> &mut [T] {
        let start = self.starts[self.starts.len() - 1];
        &mut self.items[start as usize..]
    }

    /// Closes the open list, which gets the next index.
    #[inline]
    pub fn close(&mut self) {
        self.starts.push(self.items.len() as u32);
    }

    /// Adds a whole list.
    pub fn push_list(&mut self, items: impl IntoIterator<Item = T>) {
        self.items.extend(items);
        self.close();
    }

    /// How many lists there are.
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// Whether there are no lists.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The items of all lists, one list after another.
    pub fn items(&self) -> &[T] {
        &self.items
    }

    /// Where list `index` lies in [`Self::items`].
    #[inline]
    pub fn range(&self, index: usize) -> std::ops::Range<usize> {
        self.starts[index] as usize..self.starts[index + 1] as usize
    }

    /// Each list in turn.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &[T]> + ExactSizeIterator + Clone {
        self.starts.windows(2).map(|ends| &self.items[ends[0] as usize..ends[1] as usize])
    }
}

impl<T: Copy> Lists<T> {
    /// `count` lists from pairs of an index and an item. Each list keeps the order of the pairs.
    pub fn grouped(count: usize, pairs: impl Iterator<Item = (usize, T)> + Clone) -> Self {
        let mut starts = vec![0u32; count + 2];
        let mut any = None;
        pairs.clone().for_each(|(index, item)| {
            starts[index + 2] += 1;
            any = Some(item);
        });
        for index in 2..count + 2 {
            starts[index] += starts[index - 1];
        }
        // Filling moves each list's cursor, one place further on, from its start to its end.
        let mut items = any.map_or(Vec::new(), |item| vec![item; starts[count + 1] as usize]);
        pairs.for_each(|(index, item)| {
            items[starts[index + 1] as usize] = item;
            starts[index + 1] += 1;
        });
        starts.pop();
        Self { starts, items }
    }
}

impl<T> std::ops::Index<usize> for Lists<T> {
    type Output = [T];

    #[inline]
    fn index(&self, index: usize) -> &[T] {
        &self.items[self.range(index)]
    }
}

impl<T> std::ops::IndexMut<usize> for Lists<T> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut [T] {
        let range = self.range(index);
        &mut self.items[range]
    }
}
