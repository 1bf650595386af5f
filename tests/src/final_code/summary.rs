//! Counts what a run found, and what its kernels exercised.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::{Coverage, Outcome, Problem, Route};
use crate::interpreter::device::{Kernel, Stop};

type Trait = (&'static str, fn(&Kernel, &Coverage) -> bool);

/// What a right build may show. A run in which one never shows has not tested it.
const TRAITS: [Trait; 12] = [
    ("VGPR spills", |kernel, _| kernel.spills[0] > 0),
    ("SGPR spills", |kernel, _| kernel.spills[1] > 0),
    ("AGPRs", |_, run| run.has("V_ACCVGPR_")),
    ("scratch", |kernel, _| kernel.field("private_segment_fixed_size") > 0),
    ("indexed registers", |_, run| run.has("V_MOVREL") || run.has("S_SET_GPR_IDX_ON")),
    ("LDS over 32 KiB", |kernel, _| kernel.field("group_segment_fixed_size") > 32 << 10),
    ("barriers", |_, run| run.has("S_BARRIER")),
    ("divergent loops", |_, run| run.has("S_CBRANCH_EXECNZ")),
    ("calls", |_, run| run.has("SI_CALL")),
    ("inline assembly", |_, run| run.has("INLINEASM")),
    ("atomics", |_, run| run.has("GLOBAL_ATOMIC_")),
    ("VOPD", |_, run| run.has("V_DUAL_")),
];

const RESULTS: [&str; 5] = ["right", "wrong", "not built", "not judged", "spoilt by the allocator"];

/// The totals of some [`Outcome`]s.
#[derive(Default)]
pub struct Summary {
    modules: usize,
    kept_plain: usize,
    plugin_declined: usize,
    routes: BTreeMap<Route, Column>,
    opcodes: BTreeSet<String>,
}

#[derive(Default)]
struct Column {
    results: [usize; RESULTS.len()],
    traits: [usize; TRAITS.len()],
    instructions: usize,
    reached: usize,
    spills: [usize; 2],
    waves: usize,
}

impl Coverage {
    fn has(&self, start: &str) -> bool {
        self.opcodes.iter().any(|opcode| opcode.starts_with(start))
    }
}

impl Summary {
    /// Counts one more module.
    pub fn add(&mut self, outcome: &Outcome) {
        self.modules += 1;
        self.kept_plain += usize::from(outcome.kept_plain.is_some());
        self.plugin_declined += usize::from(outcome.plugin_declined);
        for verdict in &outcome.verdicts {
            let column = self.routes.entry(verdict.route).or_default();
            column.results[match verdict.result {
                Ok(_) => 0,
                Err(Problem::Differs { .. } | Problem::Stopped(Stop::Fault(_))) => 1,
                Err(Problem::NotBuilt(_)) => 2,
                Err(Problem::Allocator(_)) => 4,
                Err(Problem::NoReference | Problem::Stopped(Stop::Unsupported(_))) => 3,
            }] += 1;
            let (Some(build), Ok(coverage)) = (&verdict.build, &verdict.result) else { continue };
            let kernels = build.kernels().unwrap_or_default();
            for (count, (_, shows)) in column.traits.iter_mut().zip(TRAITS) {
                *count += usize::from(kernels.iter().any(|kernel| shows(kernel, coverage)));
            }
            for (sum, file) in column.spills.iter_mut().zip(0..) {
                *sum += kernels.iter().map(|kernel| kernel.spills[file] as usize).sum::<usize>();
            }
            // With calls, llc gives a formula.
            let waves = build
                .assembly
                .lines()
                .filter_map(|line| line.strip_prefix("; Occupancy: ")?.parse::<usize>().ok());
            column.waves += waves.sum::<usize>();
            column.instructions += coverage.instructions;
            column.reached += coverage.reached;
            self.opcodes.extend(coverage.opcodes.iter().cloned());
        }
    }

    /// What no right build of a route has shown, such as `calls`.
    pub fn untested(&self, route: Route) -> Vec<&'static str> {
        let counts = self.routes.get(&route).map(|column| column.traits).unwrap_or_default();
        TRAITS.iter().zip(counts).filter(|&(_, count)| count == 0).map(|((name, _), _)| *name).collect()
    }

    /// The opcodes that right builds have run.
    pub fn opcodes(&self) -> &BTreeSet<String> {
        &self.opcodes
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let heads: String = self.routes.keys().map(|route| format!("{route:>10}")).collect();
        writeln!(out, "{:24}{heads}", format!("{} modules", self.modules))?;
        let mut row = |name: &str, count: &dyn Fn(&Column) -> usize| {
            let cells: String = self.routes.values().map(|column| format!("{:10}", count(column))).collect();
            writeln!(out, "{name:24}{cells}")
        };
        for (index, name) in RESULTS.iter().enumerate() {
            row(name, &|column| column.results[index])?;
        }
        for (index, (name, _)) in TRAITS.iter().enumerate() {
            row(&format!("with {name}"), &|column| column.traits[index])?;
        }
        row("VGPR spills", &|column| column.spills[0])?;
        row("SGPR spills", &|column| column.spills[1])?;
        row("waves, without calls", &|column| column.waves)?;
        row("instructions", &|column| column.instructions)?;
        row("of which ran", &|column| column.reached)?;
        writeln!(out, "{} opcodes ran.", self.opcodes.len())?;
        writeln!(out, "`compile` kept plain llc's build of {} modules.", self.kept_plain)?;
        write!(out, "The plugin left a pass to LLVM in {}.", self.plugin_declined)
    }
}
