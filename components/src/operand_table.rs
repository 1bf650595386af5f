//! Reading the operands of many instructions.

use bevy_ecs::entity::Entities;
use bevy_ecs::prelude::*;

use crate::{Operand, Operands, ReadFunction};

/// The operands as they lie in their table. Those of one instruction are spawned together, so most lie in a
/// row, and one look-up finds them all.
pub struct OperandRows<'w> {
    locations: &'w Entities,
    entities: &'w [Entity],
    operands: &'w [Operand],
    /// The row after those that were last asked for, where the next instruction's most often start.
    next_row: usize,
}

impl<'w> OperandRows<'w> {
    /// The largest table that a query finds. A user's component on some operands puts those in another.
    pub fn of(query: Query<'w, '_, (Entity, &'static Operand)>, locations: &'w Entities) -> Self {
        let tables = query.contiguous_iter_inner().into_iter().flatten();
        let (entities, operands) = tables.max_by_key(|(entities, _)| entities.len()).unwrap_or_default();
        Self { locations, entities, operands, next_row: 0 }
    }

    /// An instruction's operands, if they lie in a row.
    #[inline]
    pub fn get(&mut self, Operands(list): &Operands) -> Option<&'w [Operand]> {
        let Some(first) = list.first() else { return Some(&[]) };
        let row = match self.entities.get(self.next_row) == Some(first) {
            true => self.next_row,
            false => self.locations.get_spawned(*first).ok()?.table_row.index(),
        };
        let rows = row..row + list.len();
        (self.entities.get(rows.clone())? == &list[..]).then(|| {
            self.next_row = rows.end;
            &self.operands[rows]
        })
    }
}

/// [`OperandRows`] for a whole world, which also gathers the operands that lie apart.
pub struct OperandTable<'w> {
    world: &'w World,
    rows: Option<OperandRows<'w>>,
    scattered: Vec<Operand>,
}

impl<'w> OperandTable<'w> {
    /// The operands of the function in `world`.
    pub fn of(world: &'w World) -> Self {
        let rows = world
            .try_query::<(Entity, &Operand)>()
            .map(|mut state| OperandRows::of(state.query(world), world.entities()));
        Self { world, rows, scattered: Vec::new() }
    }

    /// An instruction's operands.
    #[inline]
    pub fn get(&mut self, list: &Operands) -> &[Operand] {
        self.rows.as_mut().and_then(|rows| rows.get(list)).unwrap_or_else(|| {
            self.scattered.clear();
            self.scattered.extend(list.0.iter().map(|&operand| *self.world.component::<Operand>(operand)));
            &self.scattered
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Component)]
    struct Mark;

    #[test]
    fn operands_are_found_wherever_they_lie() {
        let mut world = World::new();
        let all: Vec<_> = (0..9).map(|value| world.spawn(Operand::Immediate(value)).id()).collect();
        // The last two fill the rows that these leave.
        world.despawn(all[3]);
        world.entity_mut(all[5]).insert(Mark);
        let mut table = OperandTable::of(&world);
        for list in [&[0, 1][..], &[2], &[], &[0, 1, 2], &[2, 1], &[4, 5, 6], &[5], &[6, 7, 8], &[2, 8, 4]] {
            let expected: Vec<_> = list.iter().map(|&index| Operand::Immediate(index as i64)).collect();
            assert_eq!(table.get(&Operands(list.iter().map(|&index| all[index]).collect())), expected);
        }
    }
}
