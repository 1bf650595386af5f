//! Making the index of uses, and keeping it right when a system changes components by itself.

use bevy_ecs::change_detection::Tick;
use bevy_ecs::entity::Entities;
use bevy_ecs::prelude::*;
use bevy_ecs::system::{SystemChangeTick, SystemParam};
use smallvec::SmallVec;
use wavelift_components::target::{Opcode, RegClass};
use wavelift_components::{
    Annotations, Instruction, InstructionId, InstructionOrder, Operand, OperandOf, OperandRows, Operands,
    PhysicalLiveIns, ReadFunction, VirtualRegister,
};

use super::Editor;
use crate::changes::{Change, ChangeLog};
use crate::derived::Derived;
use crate::uses::{DefUse, Named};

/// What it takes to make the [`DefUse`] index.
#[derive(SystemParam)]
pub struct Indexer<'w, 's> {
    order: Res<'w, InstructionOrder>,
    instructions: Query<'w, 's, (&'static Instruction, &'static Operands)>,
    operands: Query<'w, 's, (Entity, &'static Operand)>,
    locations: &'w Entities,
    registers: Query<'w, 's, &'static VirtualRegister>,
    ticks: SystemChangeTick,
    log: ResMut<'w, ChangeLog>,
    index: Derived<'w, 's, DefUse>,
}

/// Makes the [`DefUse`] index, unless there is one. From then on, edits keep it right.
pub fn index_uses(mut indexer: Indexer) {
    indexer.run();
}

impl Indexer<'_, '_> {
    /// Does what [`index_uses`] does.
    pub fn run(&mut self) {
        if self.index.get().is_none() {
            let index = self.build();
            self.index.set(index);
            self.log.invalidate();
            self.log.notice_until(self.ticks.this_run());
        }
    }

    fn build(&self) -> DefUse {
        let mut classes = vec![RegClass(0); self.registers.iter().len()];
        self.registers.iter().for_each(|register| classes[register.id.index()] = register.class);
        let with_room = |count: usize| count + count / 4;
        let mut index =
            DefUse::new(classes, with_room(self.order.count()), with_room(self.operands.iter().len()));
        let mut rows = OperandRows::of(self.operands.as_readonly(), self.locations);
        for id in self.order.ids() {
            let Ok((&Instruction { opcode, .. }, list)) = self.instructions.get(self.order.entity(id)) else {
                index.add(Opcode::IMPLICIT_DEF, std::iter::empty(), false);
                continue;
            };
            let look_up = |&entity| *self.operands.get(entity).expect("an instruction holds operands").1;
            match rows.get(list) {
                Some(operands) => index.add(opcode, operands.iter().copied(), self.order.is_placed(id)),
                None => index.add(opcode, list.0.iter().map(look_up), self.order.is_placed(id)),
            }
        }
        index
    }
}

/// Enters in the index and the log what earlier systems have done to instructions, operands, classes and
/// live-ins through queries of their own. It takes constant time if none of those has been touched.
pub fn notice_edits(world: &mut World) {
    if !world.contains_resource::<DefUse>() {
        return;
    }
    let now = world.change_tick();
    let since = world.resource_mut::<ChangeLog>().notice_until(now);
    let operands = changed::<Operand>(world, since);
    let mut instructions = changed::<Instruction>(world, since);
    instructions.extend(changed::<Operands>(world, since));
    instructions.extend(changed::<Annotations>(world, since));
    let registers = changed::<VirtualRegister>(world, since);
    if !changed::<PhysicalLiveIns>(world, since).is_empty() {
        world.resource_mut::<ChangeLog>().invalidate();
    }

    // The index tells whether a register is news. Of the rest it cannot, so those count as rewritten.
    let id = |instruction: Entity| *world.component::<InstructionId>(instruction);
    let owners = operands.into_iter().map(|operand| {
        (
            id(world.component::<OperandOf>(operand).0),
            world.component::<Operand>(operand).register().is_none(),
        )
    });
    let mut suspects: Vec<_> =
        owners.chain(instructions.into_iter().map(|entity| (id(entity), true))).collect();
    suspects.sort_unstable();
    suspects.dedup();

    let mut editor = Editor::new(world);
    for (instruction, is_rewritten) in suspects {
        editor.reindex(instruction, is_rewritten);
    }
    for register in registers {
        let VirtualRegister { id, class, .. } = *editor.world().component(register);
        if editor.index().class(id) != class {
            editor.index_class(id, class);
        }
    }
}

/// The entities whose `T` has changed after `since`, other than by being made.
fn changed<T: Component>(world: &mut World, since: Tick) -> Vec<Entity> {
    let now = world.change_tick();
    let Some(id) = world.component_id::<T>() else { return Vec::new() };
    let mut summaries = world.storages().tables.iter().filter_map(|table| table.get_summary_tick(id));
    if !summaries.any(|newest| newest.get().is_newer_than(since, now)) {
        return Vec::new();
    }
    let mut query = world.query_filtered::<(Entity, Ref<T>), Changed<T>>();
    world.last_change_tick_scope(since, |world| {
        let altered =
            query.iter(world).filter(|(_, component)| component.last_changed() != component.added());
        altered.map(|(entity, _)| entity).collect()
    })
}

impl Editor<'_> {
    fn reindex(&mut self, id: InstructionId, mut is_rewritten: bool) {
        let instruction: Instruction = *self.component(id);
        if instruction.opcode != self.index().opcode(id) {
            self.index_opcode(id, instruction);
        }
        let operands: SmallVec<[Operand; 12]> = self.world().operands(self.order().entity(id)).collect();
        if operands.len() != self.index().operands(id).len() {
            return self.index_operands(id, &operands);
        }
        for (index, named) in operands.into_iter().map(Named::from).enumerate() {
            if self.index().operand(id, index) != Some(named) {
                self.index_operand(id, index, named);
                is_rewritten = true;
            }
        }
        if is_rewritten {
            self.log.record(Change::Rewritten(id));
        }
    }
}
