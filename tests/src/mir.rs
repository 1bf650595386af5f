//! Short ways from text to a world and back.

use bevy_ecs::world::World;
use wavelift::components::{Function, ReadFunction};
use wavelift::mir::{Module, ReadOptions, print_instruction};
use wavelift::systems::verify::verify;
use wavelift::{Engine, Pipeline};

/// Options for functions that name no GPU.
pub fn options(gpu: &str) -> ReadOptions {
    ReadOptions { gpu: Some(gpu.to_owned()), ..ReadOptions::default() }
}

/// A file with one kernel `@kernel` that has these IR attributes and this body, indented in any way.
pub fn kernel(attributes: &str, body: &str) -> String {
    let lines: String = body.lines().map(|line| format!("  {}\n", line.trim())).collect();
    format!(
        "--- |\n  define amdgpu_kernel void @kernel() {attributes} {{ ret void }}\n...\n---\nname: kernel\n\
         tracksRegLiveness: true\nmachineFunctionInfo:\n  isEntryFunction: true\nbody: |\n  {}\n...\n",
        lines.trim()
    )
}

/// The first function of `mir`.
#[track_caller]
pub fn load(gpu: &str, mir: &str) -> World {
    let mut world = World::new();
    let module = Module::parse(mir.to_owned()).and_then(|module| module.load(0, &options(gpu), &mut world));
    module.unwrap_or_else(|error| panic!("{}", error.render("test")));
    world
}

/// Every function of `mir`, by name, since llc may print them in another order.
#[track_caller]
pub fn functions(options: &ReadOptions, mir: &str) -> Vec<World> {
    let module = Module::parse(mir.to_owned()).unwrap_or_else(|error| panic!("{}", error.render("test")));
    let load = |index| {
        let mut world = World::new();
        module.load(index, options, &mut world).unwrap_or_else(|error| panic!("{}", error.render("test")));
        world
    };
    let mut worlds: Vec<_> = (0..module.function_count()).map(load).collect();
    worlds.sort_by_cached_key(|world| world.resource::<Function>().name.clone());
    worlds
}

/// `pipeline`, with the world's invariants verified after each step.
pub fn verified(pipeline: Pipeline) -> Pipeline {
    pipeline.after_each_step(|step, world| {
        verify(world).unwrap_or_else(|broken| panic!("after `{step}`: {broken}"))
    })
}

/// `mir` after `pipeline`, or why it was refused or rejected.
pub fn try_optimise(pipeline: Pipeline, options: ReadOptions, mir: &str) -> Result<String, String> {
    let module = Module::parse(mir.to_owned()).map_err(|error| error.to_string())?;
    let result =
        Engine::new(verified(pipeline), options).optimise(&module).map_err(|error| error.to_string())?;
    match result.functions.iter().find(|function| function.is_rejected()) {
        Some(function) => Err(format!("{} was rejected: {:?}", function.name, function.diagnostics)),
        None => Ok(result.text(&module)),
    }
}

/// `mir` after `pipeline`.
#[track_caller]
pub fn optimise(pipeline: Pipeline, gpu: &str, mir: &str) -> String {
    try_optimise(pipeline, options(gpu), mir).unwrap_or_else(|error| panic!("{error}"))
}

/// Each instruction of the function, printed afresh.
pub fn printed_instructions(world: &World) -> Vec<String> {
    world.instructions().map(|instruction| print_instruction(world, instruction)).collect()
}

/// The first line in which two texts differ, as an error.
pub fn compare(expected: &str, found: &str) -> Result<(), String> {
    let end = || std::iter::once("(the end)");
    let mut pairs = expected.lines().chain(end()).zip(found.lines().chain(end())).zip(1..);
    match pairs.find(|((expected, found), _)| expected != found) {
        Some(((expected, found), line)) => {
            Err(format!("line {line}:\n  expected {expected}\n     found {found}"))
        }
        None => Ok(()),
    }
}
