//! Having llc emit a module in one or more ways, and keeping one of the results.

use ahash::AHashMap;
use rayon::prelude::*;

use super::descriptor::set_user_sgpr_count;
use super::process::Printed;
use super::source::Machine;
use super::{Compiler, Emit, Figures, Objection, Source, ToolError, choose};
use crate::stats::Allocation;

/// `-start-after` would skip whole-quad mode, which llc inserts behind the scheduler.
pub(super) const RESUME: [&str; 2] = ["-x=mir", "-start-before=machine-scheduler"];
pub(super) const NO_SCHEDULER: &str = "-enable-misched=false";

/// One way to have llc emit a module's code.
pub(super) struct Recipe<'a> {
    pub name: &'a str,
    pub arguments: Vec<&'a str>,
    pub input: &'a [u8],
    /// The kernels whose counts of user SGPRs llc will get wrong, with the right ones.
    pub user_sgpr_counts: &'a [(String, u32)],
}

impl<'a> Recipe<'a> {
    /// All of llc, on IR.
    pub fn plain(name: &'a str, source: &'a Source) -> Self {
        Self { name, arguments: Vec::new(), input: source.bytes(), user_sgpr_counts: &[] }
    }
}

/// How one of several recipes is picked. Plain llc's is the last.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rule {
    /// The first, unless the guard objects.
    Guard,
    /// The best of those that the guard lets through.
    Best,
}

/// The recipe that was kept, in the form that was asked for.
pub(super) struct Build {
    pub built_by: String,
    pub tried: usize,
    pub printed: Printed,
    pub allocations: Vec<(String, Allocation)>,
    /// What the guard had against the recipes that lost.
    pub objections: Vec<Objection>,
}

/// The occupancy that each function has at most. llc does not know of the LDS that is allocated at launch.
pub(super) type Ceilings<'a> = AHashMap<&'a str, u32>;

pub(super) fn cap_occupancy(allocations: &mut [(String, Allocation)], ceilings: &Ceilings) {
    for (name, allocation) in allocations {
        let ceiling = ceilings.get(name.as_str()).copied().unwrap_or(u32::MAX);
        allocation.occupancy = allocation.occupancy.map(|waves| waves.min(ceiling));
    }
}

impl Compiler {
    pub(super) fn build(
        &self,
        machine: &Machine,
        recipes: &[Recipe],
        rule: Rule,
        ceilings: &Ceilings,
    ) -> Result<Build, ToolError> {
        let needs_figures = recipes.len() > 1 || self.emit == Emit::Asm || self.reads_allocations;
        let try_one = |recipe: &Recipe| {
            let printed = self.follow(machine, recipe, "-filetype=asm")?;
            let mut figures = Figures::of(&String::from_utf8_lossy(&printed.output), machine.target);
            cap_occupancy(&mut figures.allocations, ceilings);
            Ok((printed, figures))
        };
        let tried = if needs_figures { recipes } else { &[] };
        let trials: Vec<Result<_, ToolError>> = tried.par_iter().with_max_len(1).map(try_one).collect();
        let (mut assemblies, mut figures): (Vec<_>, Vec<_>) = trials.into_iter().collect::<Result<_, _>>()?;

        let (winner, objections) = pick(&figures, rule);
        let assembly = needs_figures.then(|| assemblies.swap_remove(winner));
        Ok(Build {
            built_by: recipes[winner].name.to_owned(),
            tried: recipes.len(),
            printed: self.emit(machine, &recipes[winner], assembly)?,
            allocations: if needs_figures { figures.swap_remove(winner).allocations } else { Vec::new() },
            objections,
        })
    }

    /// The output of a recipe, whose `assembly` may be known.
    pub(super) fn emit(
        &self,
        machine: &Machine,
        recipe: &Recipe,
        assembly: Option<Printed>,
    ) -> Result<Printed, ToolError> {
        let run = |file_type| self.follow(machine, recipe, file_type);
        match self.emit {
            Emit::Asm => assembly.map_or_else(|| run("-filetype=asm"), Ok),
            Emit::Obj => run("-filetype=obj"),
            Emit::Hsaco => {
                let object = run("-filetype=obj")?;
                Ok(Printed { output: self.tools.link(&object.output)?, ..object })
            }
        }
    }

    fn follow(&self, machine: &Machine, recipe: &Recipe, file_type: &str) -> Result<Printed, ToolError> {
        let mut printed = self.llc(machine, &[&recipe.arguments[..], &[file_type]].concat(), recipe.input)?;
        for (kernel, count) in recipe.user_sgpr_counts {
            set_user_sgpr_count(&mut printed.output, kernel, *count)
                .ok_or_else(|| ToolError::NoDescriptor { kernel: kernel.clone() })?;
        }
        Ok(printed)
    }

    pub(super) fn llc(
        &self,
        machine: &Machine,
        arguments: &[&str],
        input: &[u8],
    ) -> Result<Printed, ToolError> {
        let common = machine.arguments.iter().map(String::as_str).chain(["-O3"]);
        self.tools.llc(common.chain(arguments.iter().copied()), input)
    }
}

/// The index of the build to keep, and the guard's objections to the others.
fn pick(builds: &[Figures], rule: Rule) -> (usize, Vec<Objection>) {
    let Some((plain, ours)) = builds.split_last() else { return (0, Vec::new()) };
    let objections: Vec<_> = ours.iter().map(|build| build.objection(plain)).collect();
    let allowed: Vec<_> = (0..ours.len()).filter(|&index| objections[index].is_none()).collect();
    let among_allowed = match rule {
        Rule::Guard => Some(0),
        Rule::Best => {
            let candidates: Vec<_> = allowed.iter().map(|&index| &ours[index].allocations[..]).collect();
            choose(&plain.allocations, &candidates)
        }
    };
    let winner = among_allowed.and_then(|index| allowed.get(index).copied());
    (winner.unwrap_or(ours.len()), objections.into_iter().flatten().collect())
}
