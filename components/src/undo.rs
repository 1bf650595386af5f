//! A vector whose changes can be undone, for tables that are too large to copy at each checkpoint.

/// What happens to a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckpointEvent {
    /// One opens.
    Begin,
    /// The innermost closes, and its changes stay.
    Commit,
    /// The innermost closes, and its changes are undone.
    RollBack,
}

/// A vector that only grows, and logs the old value of each item that changes under a checkpoint.
#[derive(Clone, Debug)]
pub struct UndoVec<T> {
    items: Vec<T>,
    log: Vec<(u32, T)>,
    /// For each open checkpoint, the lengths of `items` and `log` when it began.
    marks: Vec<(usize, usize)>,
    /// The items that are older than the innermost checkpoint. A rollback simply drops the others.
    logged_below: usize,
}

impl<T> Default for UndoVec<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T> From<Vec<T>> for UndoVec<T> {
    fn from(items: Vec<T>) -> Self {
        Self { items, log: Vec::new(), marks: Vec::new(), logged_below: 0 }
    }
}

impl<T> std::ops::Deref for UndoVec<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<T: Copy> UndoVec<T> {
    /// Adds an item at the end.
    #[inline]
    pub fn push(&mut self, item: T) {
        self.items.push(item);
    }

    /// An item, to be changed.
    #[inline]
    pub fn change(&mut self, index: usize) -> &mut T {
        let item = &mut self.items[index];
        if index < self.logged_below {
            self.log.push((index as u32, *item));
        }
        item
    }

    /// Follows a checkpoint. The end of one that began before this vector did is ignored.
    pub fn follow(&mut self, event: CheckpointEvent) {
        if event == CheckpointEvent::Begin {
            self.marks.push((self.items.len(), self.log.len()));
        } else if let Some((length, logged)) = self.marks.pop()
            && event == CheckpointEvent::RollBack
        {
            for (index, old) in self.log.drain(logged..).rev() {
                self.items[index as usize] = old;
            }
            self.items.truncate(length);
        }
        if self.marks.is_empty() {
            self.log.clear();
        }
        self.logged_below = self.marks.last().map_or(0, |&(length, _)| length);
    }
}
