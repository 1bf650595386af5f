//! A pipeline: named systems in a row, of which each worker makes its own copy.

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
        self.run_schedules(&mut self.schedules(), world);
    }

    pub(crate) fn prepare(&self, world: &mut World) {
        self.set_up.iter().for_each(|set_up| set_up(world));
    }

    /// A schedule for each step. Building one for them all would take time in the square of their number.
    pub(crate) fn schedules(&self) -> Vec<Schedule> {
        let schedule = |step: &Step| {
            let mut schedule = Schedule::default();
            schedule.add_systems((step.instantiate)());
            schedule
        };
        self.steps.iter().map(schedule).collect()
    }

    pub(crate) fn run_schedules(&self, schedules: &mut [Schedule], world: &mut World) {
        self.prepare(world);
        for (step, schedule) in self.steps.iter().zip(schedules) {
            if world.resource::<Diagnostics>().has_failed() {
                return;
            }
            schedule.run(world);
            self.hooks.iter().for_each(|hook| hook(step.name, world));
        }
    }
}
