//! Scheduled and rematerialised functions compute what they did before.

use bevy_ecs::world::World;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wavelift::Pipeline;
use wavelift::components::{Diagnostics, ReadFunction};
use wavelift::systems::motion::MotionLog;
use wavelift_tests::corpus::{CorpusFile, check_each, check_those};
use wavelift_tests::generate::{Recipe, recipes};
use wavelift_tests::interpreter::{End, Inputs, Program, agree, agree_on, agree_so_far};
use wavelift_tests::llvm;
use wavelift_tests::mir::{functions, load, optimise, try_optimise};

/// Instructions that ran with some lane active.
#[derive(Clone, Copy, Default)]
struct Coverage {
    total: usize,
    /// On the paths that the values choose.
    launched: usize,
    /// On those, or on explored ones.
    explored: usize,
    /// Functions in which something was rematerialised.
    rematerialised: usize,
}

/// Runs each function before and after: as launched, then exploring while that finds new code.
fn compare(file: &CorpusFile, output: &str) -> Result<Coverage, String> {
    const LAUNCHES: u64 = 2;
    const PATIENCE: u32 = 4;
    let mut coverage = Coverage::default();
    let [before, after] = [&file.text, output].map(|mir| functions(&file.options(), mir));
    for (index, (before, after)) in before.iter().zip(&after).enumerate() {
        coverage.rematerialised += usize::from(is_rematerialised(before, after));
        let (before, after) = (Program::of(before), Program::of(after));
        let mut reached = vec![false; before.instruction_count()];
        let (mut count, mut idle) = (0, 0);
        for seed in 0..LAUNCHES + 16 {
            let step_limit = 2 * reached.len() as u64 + 2000;
            let inputs = Inputs { explores: seed >= LAUNCHES, step_limit, ..Inputs::exploring(seed) };
            let run = agree_so_far(&before, &after, &inputs)
                .map_err(|error| format!("function {index}, seed {seed}: {error}"))?;
            reached.iter_mut().zip(run.reached).for_each(|(all, now)| *all |= now);
            let earlier =
                std::mem::replace(&mut count, reached.iter().filter(|&&is_reached| is_reached).count());
            coverage.launched += if inputs.explores { 0 } else { count - earlier };
            idle = if count > earlier || !inputs.explores { 0 } else { idle + 1 };
            if idle == PATIENCE || (count == reached.len() && run.end == End::Returned) {
                break;
            }
        }
        coverage.total += reached.len();
        coverage.explored += count;
    }
    Ok(coverage)
}

/// Whether some block has gained or lost instructions, which reordering alone never does.
fn is_rematerialised(before: &World, after: &World) -> bool {
    before
        .blocks()
        .iter()
        .any(|&block| before.instructions_of(block).count() != after.instructions_of(block).count())
}

fn report(files: &[Coverage]) {
    let sum = |field: fn(&Coverage) -> usize| files.iter().map(field).sum::<usize>();
    let (total, launched, explored) = (sum(|it| it.total), sum(|it| it.launched), sum(|it| it.explored));
    println!("of {total} instructions, launches reached {launched}, and with exploring {explored}");
    println!("{} functions had something rematerialised", sum(|it| it.rematerialised));
    assert!(4 * explored >= 3 * total, "too little was reached for agreement to mean much");
}

/// The interpreter raises no false alarm over what another scheduler does.
#[test]
#[ignore = "needs LLVM 22"]
fn llvms_scheduler_agrees_on_the_smaller_corpus_modules() {
    report(&check_those(
        "presched",
        |file| file.text.len() <= 120_000,
        |file| {
            let input = llvm::loadable(&file.text);
            compare(file, &llvm::llc(&file.gpu, &["-x=mir", "-run-pass=machine-scheduler"], &input)?)
        },
    ));
}

#[test]
fn scheduling_agrees_on_the_corpus() {
    report(&check_each("presched", |file| {
        compare(file, &try_optimise(schedule(), file.options(), &file.text)?)
    }));
}

fn schedule() -> Pipeline {
    Pipeline::schedule(Default::default())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn scheduling_agrees_on_generated_kernels(recipe in recipes(120), lanes: u64) {
        let text = recipe.text();
        let [before, after] = [&text, &optimise(schedule(), recipe.gpu, &text)].map(|mir| load(recipe.gpu, mir));
        for (is_launch, exec) in [(true, u64::MAX), (false, lanes | 1)] {
            let inputs = Inputs { is_launch, ..Inputs::seeded(recipe.seed).with_exec(exec) };
            prop_assert_eq!(agree_on(&before, &after, &inputs), Ok(()));
        }
    }
}

#[test]
fn rematerialisation_agrees_on_kernels_that_are_short_of_registers() {
    let mut count = 0;
    for seed in 0..100 {
        let recipe =
            Recipe { long_lived: 48, vgpr_limit: Some(24), sgpr_limit: Some(40), ..Recipe::new(seed, 60) };
        let text = recipe.text();
        let [before, after] =
            [&text, &optimise(schedule(), recipe.gpu, &text)].map(|mir| load(recipe.gpu, mir));
        assert_eq!(agree(&before, &after, seed), Ok(()), "{recipe:?}");
        count += usize::from(is_rematerialised(&before, &after));
    }
    assert!(count >= 25, "only {count} kernels had something rematerialised");
}

#[test]
fn motion_agrees_on_kernels_with_misplaced_work() {
    let mut count = 0;
    for seed in 0..std::env::var("WAVELIFT_SEEDS").map_or(100, |seeds| seeds.parse().expect("it is a number"))
    {
        let recipe = Recipe { vgpr_limit: Some(16), ..Recipe::misplaced(seed, 60) };
        let [before, mut after] = [(); 2].map(|()| load(recipe.gpu, &recipe.text()));
        schedule().run(&mut after);
        assert!(
            !after.resource::<Diagnostics>().has_failed(),
            "{recipe:?}: {:?}",
            after.resource::<Diagnostics>()
        );
        assert_eq!(agree(&before, &after, seed), Ok(()), "{recipe:?}");
        count += usize::from(after.get_resource::<MotionLog>().is_some_and(|log| !log.0.is_empty()));
    }
    assert!(count >= 50, "only {count} kernels had something moved");
}

/// In these, loads are recomputed for dead code, and in the last one their addresses too.
#[test]
fn copies_of_loads_for_dead_code_are_proven() {
    let recipes = [1127, 1708].map(|seed| Recipe { vgpr_limit: Some(16), ..Recipe::misplaced(seed, 60) });
    for recipe in
        recipes.into_iter().chain([Recipe { has_misplaced_work: true, ..Recipe::for_allocation(450, 50) }])
    {
        let mut world = load(recipe.gpu, &recipe.text());
        schedule().run(&mut world);
        assert!(
            !world.resource::<Diagnostics>().has_failed(),
            "{recipe:?}: {:?}",
            world.resource::<Diagnostics>()
        );
    }
}

/// Agreement means something only if the stores of generated kernels show a wrong order.
#[test]
fn blocks_in_which_a_read_has_passed_a_write_are_caught() {
    let (mut planted, mut caught) = (0, 0);
    for seed in 0..60 {
        let recipe = Recipe { depth: 0, ..Recipe::new(seed, 40) };
        let text = recipe.text();
        let mut lines: Vec<_> = text.lines().collect();
        let feeds = |pair: &[&str]| {
            let written =
                pair[0].trim().split_once(':').map(|(name, _)| name).filter(|name| name.starts_with('%'));
            let inputs = pair[1].split_once(" = ").map_or(pair[1], |(_, inputs)| inputs);
            written.is_some_and(|name| inputs.contains(&format!(" {name},")))
        };
        let Some(first) = lines.windows(2).rposition(feeds) else { continue };
        lines.swap(first, first + 1);
        planted += 1;
        caught +=
            usize::from(agree(&load(recipe.gpu, &text), &load(recipe.gpu, &lines.join("\n")), seed).is_err());
    }
    assert!(planted >= 30 && 10 * caught >= 9 * planted, "{caught} of {planted} were caught");
}
