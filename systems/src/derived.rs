//! What analyses write their results through, so that a rollback can undo them.
//!
//! A result lands once its system has run, and so has a newer tick than all that it came from. It is stale
//! when that no longer holds. Unlike a `Changed` filter, that test does not depend on when a system last
//! ran, so it survives rollbacks, and any schedule may run the system.

use std::marker::PhantomData;

use bevy_ecs::change_detection::Tick;
use bevy_ecs::component::Mutable;
use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;

use crate::checkpoint;

/// Whether a result is missing, or no newer than one of its sources.
#[inline]
pub fn is_stale(result: Option<&impl DetectChanges>, sources: &[Tick]) -> bool {
    result.is_none_or(|result| sources.iter().any(|&source| !result.is_changed_after(source)))
}

/// The right to write the component `T`.
#[derive(SystemParam)]
pub struct Output<'w, 's, T: Component<Mutability = Mutable>> {
    commands: Commands<'w, 's>,
    kind: PhantomData<fn(T)>,
}

impl<T: Component<Mutability = Mutable>> Output<'_, '_, T> {
    /// Gives an entity this component.
    pub fn set(&mut self, entity: Entity, value: T) {
        self.commands.queue(move |world: &mut World| checkpoint::put(world, entity, value));
    }

    /// Spawns an entity with this component, and more.
    pub fn spawn(&mut self, value: T, rest: impl Bundle) -> Entity {
        let entity = self.commands.spawn((value, rest)).id();
        self.commands.queue(move |world: &mut World| checkpoint::note_spawned(world, &[entity]));
        entity
    }

    /// Despawns an entity, as soon as no rollback can want it back.
    pub fn discard(&mut self, entity: Entity) {
        self.commands.queue(move |world: &mut World| checkpoint::discard(world, entity));
    }

    /// Writes many at once, by a function that goes through [`checkpoint`] itself.
    pub(crate) fn write_with(&mut self, write: impl FnOnce(&mut World) + Send + 'static) {
        self.commands.queue(write);
    }
}

/// A resource that the system derives: the present one, and the right to replace it.
#[derive(SystemParam)]
pub struct Derived<'w, 's, T: Resource<Mutability = Mutable>> {
    present: Option<Res<'w, T>>,
    commands: Commands<'w, 's>,
}

impl<T: Resource<Mutability = Mutable>> Derived<'_, '_, T> {
    /// The resource as it was when the system began.
    pub fn get(&self) -> Option<&T> {
        self.present.as_deref()
    }

    /// When it was made.
    pub fn last_changed(&self) -> Option<Tick> {
        self.present.as_ref().map(DetectChanges::last_changed)
    }

    /// Whether it is missing, or no newer than one of its sources.
    pub fn is_stale(&self, sources: &[Tick]) -> bool {
        is_stale(self.present.as_ref(), sources)
    }

    /// Replaces it.
    pub fn set(&mut self, value: T) {
        self.commands.queue(move |world: &mut World| checkpoint::put_resource(world, value));
    }

    /// Makes it anew if it is stale.
    pub fn update(&mut self, sources: &[Tick], make: impl FnOnce() -> T) {
        if self.is_stale(sources) {
            self.set(make());
        }
    }
}
