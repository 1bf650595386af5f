//! A pipeline: named systems in a row, from which each worker builds its own bevy `Schedule`.

use std::sync::Arc;

use bevy_ecs::prelude::*;
use bevy_ecs::schedule::ScheduleConfigs;
use bevy_ecs::system::ScheduleSystem;
use wavelift_components::Diagnostics;

type Systems = ScheduleConfigs<ScheduleSystem>;
type Hook = Arc<dyn Fn(&'static str, &mut World) + Send + Sync>;
type SetUp = Arc<dyn Fn(&mut World) + Send + Sync>;

#[derive(Clone)]
struct Step {
    name: &'static str,
    /// A schedule serves one world only, so every worker needs its own copy of the systems.
    instantiate: Arc<dyn Fn() -> Systems + Send + Sync>,
}

impl Step {
    fn new<M>(name: &'static str, system: impl StepSystem<M>) -> Self {
        Self { name, instantiate: Arc::new(move || system.clone().into_configs().chain()) }
    }
}

/// Any bevy system that can be copied to each worker, or a tuple of them, which run in order.
pub trait StepSystem<M>: IntoScheduleConfigs<ScheduleSystem, M> + Clone + Send + Sync + 'static {}

impl<M, S: IntoScheduleConfigs<ScheduleSystem, M> + Clone + Send + Sync + 'static> StepSystem<M> for S {}

/// A step that a pipeline does not have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the pipeline has no step `{name}`; its steps are: {}", known.join(", "))]
pub struct UnknownStep {
    /// The name asked for.
    pub name: String,
    /// The names that there are.
    pub known: Vec<&'static str>,
}

/// The systems to run on each function, in order. It stops early once a step reports a failure.
///
/// The default pipeline has no steps.
#[derive(Clone, Default)]
pub struct Pipeline {
    steps: Vec<Step>,
    set_up: Vec<SetUp>,
    hooks: Vec<Hook>,
}

impl Pipeline {
    /// Adds a step at the end.
    pub fn then<M>(mut self, name: &'static str, system: impl StepSystem<M>) -> Self {
        self.steps.push(Step::new(name, system));
        self
    }

    /// Adds all steps of `other` at the end, with its resources and hooks.
    pub fn followed_by(mut self, other: Self) -> Self {
        self.steps.extend(other.steps);
        self.set_up.extend(other.set_up);
        self.hooks.extend(other.hooks);
        self
    }

    /// Adds a step just after the step named `previous`.
    pub fn insert_after<M>(
        mut self,
        previous: &str,
        name: &'static str,
        system: impl StepSystem<M>,
    ) -> Result<Self, UnknownStep> {
        self.steps.insert(self.position(previous)? + 1, Step::new(name, system));
        Ok(self)
    }

    /// Takes the step of that name out.
    pub fn without(mut self, name: &str) -> Result<Self, UnknownStep> {
        self.steps.remove(self.position(name)?);
        Ok(self)
    }

    /// Drops all steps after the one of that name.
    pub fn up_to(mut self, name: &str) -> Result<Self, UnknownStep> {
        self.steps.truncate(self.position(name)? + 1);
        Ok(self)
    }

    /// Gives each function's world a copy of `resource` before the first step.
    pub fn with_resource(mut self, resource: impl Resource + Clone) -> Self {
        self.set_up.push(Arc::new(move |world| world.insert_resource(resource.clone())));
        self
    }

    /// Calls `hook` with the name of each step that has just run.
    pub fn after_each_step(
        mut self,
        hook: impl Fn(&'static str, &mut World) + Send + Sync + 'static,
    ) -> Self {
        self.hooks.push(Arc::new(hook));
        self
    }

    /// The names of the steps, in order.
    pub fn step_names(&self) -> impl Iterator<Item = &'static str> {
        self.steps.iter().map(|step| step.name)
    }

    /// The index of the first step of that name.
    pub fn position(&self, name: &str) -> Result<usize, UnknownStep> {
        let unknown = || UnknownStep { name: name.to_owned(), known: self.step_names().collect() };
        self.step_names().position(|step| step == name).ok_or_else(unknown)
    }

    /// Runs the pipeline once on a world of the caller's. A [`Worker`](crate::Worker) is faster for many functions.
    pub fn run(&self, world: &mut World) {
        self.prepare(world);
        self.build().run(world);
    }

    pub(crate) fn prepare(&self, world: &mut World) {
        self.set_up.iter().for_each(|set_up| set_up(world));
    }

    pub(crate) fn build(&self) -> Schedule {
        let mut schedule = Schedule::default();
        let steps = self.steps.iter().map(|step| {
            let hooks = self.hooks.iter().cloned().map(|hook| {
                let name = step.name;
                (move |world: &mut World| hook(name, world)).into_configs()
            });
            in_a_row([(step.instantiate)()].into_iter().chain(hooks)).run_if(is_going_well)
        });
        schedule.add_systems(in_a_row(steps));
        schedule
    }
}

fn in_a_row(systems: impl Iterator<Item = Systems>) -> Systems {
    Systems::Configs {
        configs: systems.collect(),
        collective_conditions: Vec::new(),
        metadata: Default::default(),
    }
    .chain()
}

fn is_going_well(diagnostics: Res<Diagnostics>) -> bool {
    !diagnostics.has_failed()
}
