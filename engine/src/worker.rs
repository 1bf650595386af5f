//! A world and its schedules, reused from one function to the next.

use bevy_ecs::entity_disabling::DefaultQueryFilters;
use bevy_ecs::prelude::*;
use bevy_ecs::resource::IsResource;
use wavelift_components::Function;

use crate::Pipeline;

/// A world keeps room for its largest function, and every later one pays to have that room initialised.
/// Up to this many entities, that costs less than a new world and its schedules.
const ROOM_ALWAYS_KEPT: u32 = 1 << 14;
/// More room is kept only while functions fill at least this part of it.
const LEAST_FILLED_PART: u32 = 4;

/// Runs a pipeline on one function after another.
///
/// After a panic in a system, drop the worker: its schedules would skip systems on the next run.
pub struct Worker {
    pipeline: Pipeline,
    world: World,
    schedules: Vec<Schedule>,
}

impl Worker {
    /// A worker for `pipeline`.
    pub fn new(pipeline: Pipeline) -> Self {
        let (mut world, mut schedules) = (World::new(), pipeline.schedules());
        // This registers the resources that the steps name, so that loading can reserve their entities.
        pipeline.prepare(&mut world);
        for schedule in &mut schedules {
            schedule.initialize(&mut world).expect("systems in a row have an order");
        }
        Self { pipeline, world, schedules }
    }

    /// Empties the world, has `load` put a function in it, and runs the pipeline.
    pub fn run<E>(&mut self, load: impl FnOnce(&mut World) -> Result<(), E>) -> Result<&mut World, E> {
        self.clear();
        load(&mut self.world)?;
        log::debug!(
            "function {}",
            self.world.get_resource::<Function>().map_or("", |function| &function.name)
        );
        self.pipeline.run_schedules(&mut self.schedules, &mut self.world);
        Ok(&mut self.world)
    }

    /// Keeps the world if it can, because a new one needs new schedules.
    fn clear(&mut self) {
        let world = &mut self.world;
        // `clear_entities` would leave dangling references to observers.
        let has_observers = world.component_id::<Observer>().is_some();
        let filled: u32 = world.archetypes().iter().map(|archetype| archetype.len()).sum();
        let is_too_roomy = world.entities().len() > ROOM_ALWAYS_KEPT.max(LEAST_FILLED_PART * filled);
        if has_observers || is_too_roomy {
            *self = Self::new(self.pipeline.clone());
            return;
        }
        // The schedules of analyses serve this world, whatever function it holds.
        let schedules = world.remove_resource::<Schedules>();
        // Resources are entities too, and the world forgets one only when it loses this marker.
        let resources: Vec<Entity> = world.resource_entities().iter().map(|(_, entity)| entity).collect();
        for resource in resources {
            world.entity_mut(resource).remove::<IsResource>();
        }
        world.flush();
        world.clear_entities();
        world.init_resource::<DefaultQueryFilters>();
        schedules.into_iter().for_each(|schedules| world.insert_resource(schedules));
        world.clear_trackers();
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use wavelift_components::Diagnostics;

    use super::*;

    #[derive(Component)]
    struct Mark;

    #[derive(Resource, Default)]
    struct Count(u32);

    fn load(world: &mut World) -> Result<(), Infallible> {
        world.init_resource::<Diagnostics>();
        world.init_resource::<Count>();
        world.spawn(Mark);
        Ok(())
    }

    fn count(marks: Query<&Mark>, mut count: ResMut<Count>) {
        count.0 += marks.count() as u32;
    }

    #[test]
    fn the_world_is_reused_and_nothing_is_left_in_it() {
        let mut worker = Worker::new(Pipeline::none().then("count", count));
        let first = worker.run(load).unwrap().id();
        let world = worker.run(load).unwrap();
        assert_eq!((world.id(), world.resource::<Count>().0), (first, 1));
    }

    #[test]
    fn an_observer_ends_with_its_function() {
        let mut worker = Worker::new(Pipeline::none().then("count", count));
        let world = worker.run(load).unwrap();
        world.add_observer(|_: On<Add<Mark>>, mut count: ResMut<Count>| count.0 += 10);
        assert_eq!(worker.run(load).unwrap().resource::<Count>().0, 1);
    }
}
