//! Checkpoints: try an edit, then commit it or roll it back.
//!
//! A checkpoint is a change tick. Before a component is first changed after that tick, a copy of
//! it is kept; a component whose own tick is already newer needs none. Rolling back visits only
//! the copies, and restores those whose component's tick says that it really changed, together
//! with the old tick. So the cost follows what was touched, and analyses that were fresh at the
//! checkpoint are fresh again afterwards.
//!
//! The order of instructions and the index of uses are too large to copy. They log the entries that change.
//!
//! A despawned id cannot come back, so deleted entities are only unlinked, and are despawned when
//! the outermost checkpoint commits.

use std::marker::PhantomData;

use bevy_ecs::change_detection::Tick;
use bevy_ecs::component::Mutable;
use bevy_ecs::prelude::*;
use smallvec::SmallVec;
use wavelift_components::{
    Annotations, CheckpointEvent, Instruction, InstructionOrder, Operand, Operands, ReadFunction, Registers,
};

use crate::changes::ChangeLog;
use crate::uses::DefUse;

/// An open checkpoint. Checkpoints nest, and must be closed innermost first.
///
/// Edits through [`EditFunction`](crate::edit::EditFunction) are undone by a rollback without more
/// ado. Before changing components directly, call [`Checkpoint::cover`].
#[derive(Debug)]
#[must_use = "a checkpoint must be committed or rolled back"]
pub struct Checkpoint {
    depth: usize,
}

/// The open checkpoints, innermost last.
#[derive(Resource, Default)]
struct OpenCheckpoints(Vec<Frame>);

struct Frame {
    tick: Tick,
    saved: Vec<Box<dyn Restore>>,
    spawned: Vec<Entity>,
    deleted: Vec<Entity>,
    register_count: usize,
    next_register_number: u32,
}

/// A component as it was when a checkpoint opened.
struct Saved<T> {
    entity: Entity,
    value: T,
    changed: Tick,
}

trait Restore: Send + Sync {
    /// The tick of the value that it puts back; `None` if it takes away what was added.
    fn last_changed(&self) -> Option<Tick>;
    fn restore_if_changed_after(self: Box<Self>, tick: Tick, world: &mut World);
}

impl<T: Component<Mutability = Mutable>> Restore for Saved<T> {
    fn last_changed(&self) -> Option<Tick> {
        Some(self.changed)
    }

    fn restore_if_changed_after(self: Box<Self>, tick: Tick, world: &mut World) {
        if let Some(mut component) = world.get_mut::<T>(self.entity)
            && component.is_changed_after(tick)
        {
            *component.bypass_change_detection() = self.value;
            component.set_last_changed(self.changed);
        }
    }
}

/// A component that an entity did not have when a checkpoint opened.
struct Added<T>(Entity, PhantomData<T>);

impl<T: Component> Restore for Added<T> {
    fn last_changed(&self) -> Option<Tick> {
        None
    }

    fn restore_if_changed_after(self: Box<Self>, _: Tick, world: &mut World) {
        if let Ok(mut entity) = world.get_entity_mut(self.0) {
            entity.remove::<T>();
        }
    }
}

/// A resource that the world did not have.
struct AddedResource<T>(PhantomData<T>);

impl<T: Resource> Restore for AddedResource<T> {
    fn last_changed(&self) -> Option<Tick> {
        None
    }

    fn restore_if_changed_after(self: Box<Self>, _: Tick, world: &mut World) {
        world.remove_resource::<T>();
    }
}

impl Checkpoint {
    /// Opens a checkpoint.
    pub fn begin(world: &mut World) -> Self {
        let registers = world.resource::<Registers>();
        let (register_count, next_register_number) = (registers.count(), registers.next_number);
        let frame = Frame {
            tick: world.increment_change_tick(),
            saved: Vec::new(),
            spawned: Vec::new(),
            deleted: Vec::new(),
            register_count,
            next_register_number,
        };
        tell_tables(world, CheckpointEvent::Begin);
        let open = &mut world.get_resource_or_init::<OpenCheckpoints>().into_inner().0;
        open.push(frame);
        Self { depth: open.len() }
    }

    /// Lets the checkpoint undo direct changes to an instruction and its operands.
    pub fn cover(&self, world: &mut World, instruction: Entity) {
        save::<Instruction>(world, instruction);
        save::<Operands>(world, instruction);
        save::<Annotations>(world, instruction);
        for operand in world.component::<Operands>(instruction).0.clone() {
            save::<Operand>(world, operand);
        }
    }

    /// Keeps the edits. An enclosing checkpoint can still undo them.
    pub fn commit(self, world: &mut World) {
        let frame = self.close(world, CheckpointEvent::Commit);
        let now = world.change_tick();
        match innermost(world) {
            Some(outer) => {
                // A copy that is newer than the outer checkpoint has an older one there already.
                let tick = outer.tick;
                let needed = frame.saved.into_iter().filter(|saved| {
                    saved.last_changed().is_none_or(|changed| !changed.is_newer_than(tick, now))
                });
                outer.saved.extend(needed);
                outer.spawned.extend(frame.spawned);
                outer.deleted.extend(frame.deleted);
            }
            None => despawn(world, frame.deleted),
        }
    }

    /// Undoes every edit since the checkpoint opened.
    pub fn roll_back(self, world: &mut World) {
        let frame = self.close(world, CheckpointEvent::RollBack);
        for saved in frame.saved.into_iter().rev() {
            saved.restore_if_changed_after(frame.tick, world);
        }
        despawn(world, frame.spawned);
        let mut registers = world.resource_mut::<Registers>();
        registers.entities.truncate(frame.register_count);
        registers.next_number = frame.next_register_number;
    }

    fn close(self, world: &mut World, event: CheckpointEvent) -> Frame {
        let open = &mut world.resource_mut::<OpenCheckpoints>().into_inner().0;
        assert_eq!(open.len(), self.depth, "checkpoints must be closed innermost first");
        let frame = open.pop().expect("the depth is at least one");
        tell_tables(world, event);
        frame
    }
}

fn tell_tables(world: &mut World, event: CheckpointEvent) {
    world.resource_mut::<InstructionOrder>().follow(event);
    world.resource_mut::<ChangeLog>().follow(event);
    if let Some(mut uses) = world.get_resource_mut::<DefUse>() {
        uses.follow(event);
    }
}

fn innermost(world: &mut World) -> Option<&mut Frame> {
    world.get_resource_mut::<OpenCheckpoints>()?.into_inner().0.last_mut()
}

fn despawn(world: &mut World, entities: Vec<Entity>) {
    for entity in entities {
        world.despawn(entity);
    }
}

/// Keeps a copy of a component, unless no checkpoint is open or the innermost has one already.
fn save<T: Component<Mutability = Mutable> + Clone>(world: &mut World, entity: Entity) {
    let Some(tick) = innermost(world).map(|frame| frame.tick) else { return };
    let Some(component) = world.get_mut::<T>(entity) else { return };
    if !component.is_changed_after(tick) {
        let saved = Saved { entity, value: component.clone(), changed: component.last_changed() };
        innermost(world).expect("a checkpoint is open").saved.push(Box::new(saved));
    }
}

/// A component to change, in a way that open checkpoints can undo.
///
/// # Panics
/// If the entity has no such component.
#[track_caller]
pub fn change<T: Component<Mutability = Mutable> + Clone>(world: &mut World, entity: Entity) -> &mut T {
    save::<T>(world, entity);
    world.get_mut::<T>(entity).expect("the entity has the component").into_inner()
}

/// Replaces components in a way that open checkpoints can undo, without copying the old values.
///
/// # Panics
/// If an entity has no such component.
pub fn replace_all<T: Component<Mutability = Mutable>>(
    world: &mut World,
    values: impl IntoIterator<Item = (Entity, T)>,
) {
    let (tick, mut saved) =
        (innermost(world).map(|frame| frame.tick), SmallVec::<[Box<dyn Restore>; 1]>::new());
    for (entity, value) in values {
        let mut component = world.get_mut::<T>(entity).expect("the entity has the component");
        let (needs_saving, changed) =
            (tick.is_some_and(|tick| !component.is_changed_after(tick)), component.last_changed());
        let value = std::mem::replace(&mut *component, value);
        if needs_saving {
            saved.push(Box::new(Saved { entity, value, changed }));
        }
    }
    if !saved.is_empty() {
        innermost(world).expect("a checkpoint is open").saved.extend(saved);
    }
}

/// Gives an entity a component, whether it has one or not, in a way that open checkpoints can undo.
pub fn put<T: Component<Mutability = Mutable>>(world: &mut World, entity: Entity, value: T) {
    if world.get::<T>(entity).is_some() {
        return replace_all(world, [(entity, value)]);
    }
    world.entity_mut(entity).insert(value);
    if let Some(frame) = innermost(world) {
        frame.saved.push(Box::new(Added::<T>(entity, PhantomData)));
    }
}

/// The same for a resource.
pub fn put_resource<T: Resource<Mutability = Mutable>>(world: &mut World, value: T) {
    if let Some(entity) = world.resource_entity::<T>().filter(|_| world.contains_resource::<T>()) {
        return replace_all(world, [(entity, value)]);
    }
    world.insert_resource(value);
    if let Some(frame) = innermost(world) {
        frame.saved.push(Box::new(AddedResource::<T>(PhantomData)));
    }
}

/// Whether any checkpoint is open.
pub fn is_open(world: &World) -> bool {
    world.get_resource::<OpenCheckpoints>().is_some_and(|open| !open.0.is_empty())
}

/// A resource to change, in a way that open checkpoints can undo.
#[track_caller]
pub fn change_resource<T: Resource<Mutability = Mutable> + Clone>(world: &mut World) -> &mut T {
    let entity = world.resource_entity::<T>().expect("the world has the resource");
    change(world, entity)
}

/// Spawns an entity that a rollback despawns.
pub fn spawn(world: &mut World, bundle: impl Bundle) -> Entity {
    let entity = world.spawn(bundle).id();
    note_spawned(world, &[entity]);
    entity
}

/// Has a rollback despawn entities that have just been spawned.
pub fn note_spawned(world: &mut World, entities: &[Entity]) {
    if let Some(frame) = innermost(world) {
        frame.spawned.extend_from_slice(entities);
    }
}

/// Despawns an entity that nothing refers to any more, as soon as no rollback can want it back.
pub fn discard(world: &mut World, entity: Entity) {
    match innermost(world) {
        Some(frame) => frame.deleted.push(entity),
        None => drop(world.despawn(entity)),
    }
}
