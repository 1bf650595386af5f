//! A world and its schedule, reused from one function to the next.

use bevy_ecs::entity_disabling::DefaultQueryFilters;
use bevy_ecs::prelude::*;
use bevy_ecs::resource::IsResource;

use crate::Pipeline;

/// Beyond this many entities, a new world and schedule cost less than despawning each.
const MAX_ENTITIES_TO_DESPAWN: u32 = 4096;

/// Runs a pipeline on one function after another.
///
/// After a panic in a system, drop the worker: its schedule would skip systems on the next run.
pub struct Worker {
    pipeline: Pipeline,
    world: World,
    schedule: Schedule,
}

impl Worker {
    /// A worker for `pipeline`.
    pub fn new(pipeline: Pipeline) -> Self {
        Self { world: World::new(), schedule: pipeline.build(), pipeline }
    }

    /// Empties the world, has `load` put a function in it, and runs the pipeline.
    pub fn run<E>(&mut self, load: impl FnOnce(&mut World) -> Result<(), E>) -> Result<&mut World, E> {
        self.clear();
        load(&mut self.world)?;
        self.pipeline.prepare(&mut self.world);
        self.schedule.run(&mut self.world);
        Ok(&mut self.world)
    }

    fn clear(&mut self) {
        if self.world.entities().len() > MAX_ENTITIES_TO_DESPAWN {
            self.world = World::new();
            self.schedule = self.pipeline.build();
            return;
        }
        self.world.despawn_all::<Without<IsResource>>();
        self.world.clear_resources();
        self.world.init_resource::<DefaultQueryFilters>();
        self.world.clear_trackers();
    }
}
