//! Comparing two runs, function by function.
//!
//! Functions pair up by file and name, and by GPU too where a run has one for several. Where both records
//! have llc's allocation, that is compared; otherwise the engine's figures are: the registers that it
//! assigned in both runs, or else the pressure, with the registers beyond the allocator's limit as spills.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::{Assigned, Record};

/// The figures of one function that are compared.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Figures {
    occupancy: Option<u32>,
    vgpr: u64,
    sgpr: u64,
    vgpr_spills: u64,
    sgpr_spills: u64,
    time: Option<f64>,
    rejected: bool,
    is_allocated_by_engine: bool,
}

impl Figures {
    fn allocated(record: &Record) -> Option<Self> {
        record.allocation.map(|allocation| Self {
            occupancy: allocation.occupancy,
            vgpr: allocation.vgpr.unwrap_or(0).into(),
            sgpr: allocation.sgpr.unwrap_or(0).into(),
            vgpr_spills: allocation.vgpr_spills.into(),
            sgpr_spills: allocation.sgpr_spills.into(),
            time: Some(allocation.estimated_time()),
            rejected: record.rejected,
            is_allocated_by_engine: record.is_allocated_by_engine(),
        })
    }

    fn assigned(record: &Record) -> Option<Self> {
        let Assigned { vgpr, agpr, vgpr_spills } = record.assigned?;
        let vgpr = u64::from(vgpr) + u64::from(agpr);
        Some(Self { vgpr, vgpr_spills: vgpr_spills.into(), ..Self::estimated(record)? })
    }

    fn estimated(record: &Record) -> Option<Self> {
        record.after.as_ref().map(|pressure| Self {
            occupancy: Some(pressure.occupancy),
            vgpr: u64::from(pressure.vgpr) + u64::from(pressure.agpr),
            sgpr: pressure.sgpr.into(),
            vgpr_spills: pressure.excess_vgpr.into(),
            sgpr_spills: pressure.excess_sgpr.into(),
            time: None,
            rejected: record.rejected,
            is_allocated_by_engine: record.is_allocated_by_engine(),
        })
    }
}

/// How a function fared in waves, spills, estimated time and with the checker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Better in some, worse in none.
    Helped,
    /// Worse in some, better in none.
    Hurt,
    /// Better in some and worse in others.
    Mixed,
    /// The same in all, though perhaps with other numbers of registers.
    Unchanged,
}

/// One function that both runs have.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// `file: function`, and the GPU if a run has the function for several.
    pub name: String,
    /// How it fared.
    pub verdict: Verdict,
    old: Figures,
    new: Figures,
}

fn ratio(old: f64, new: f64) -> f64 {
    new.max(1.0) / old.max(1.0)
}

impl Change {
    fn new(name: String, old: Figures, new: Figures, tolerance: f64) -> Self {
        let is_worse = |one: &Figures, other: &Figures| {
            one.occupancy.zip(other.occupancy).is_some_and(|(one, other)| one < other)
                || one.vgpr_spills > other.vgpr_spills
                || one.sgpr_spills > other.sgpr_spills
                || one.time.zip(other.time).is_some_and(|(one, other)| ratio(other, one) > 1.0 + tolerance)
                || (one.rejected && !other.rejected)
        };
        let verdict = match (is_worse(&old, &new), is_worse(&new, &old)) {
            (true, false) => Verdict::Helped,
            (false, true) => Verdict::Hurt,
            (true, true) => Verdict::Mixed,
            (false, false) => Verdict::Unchanged,
        };
        Self { name, verdict, old, new }
    }

    fn occupancy_ratio(&self) -> Option<f64> {
        Some(ratio(self.old.occupancy?.into(), self.new.occupancy?.into()))
    }

    fn time_ratio(&self) -> Option<f64> {
        Some(ratio(self.old.time?, self.new.time?))
    }

    /// For sorting. Doubling the waves counts as much as halving the time, or as about 70 VGPR spills.
    fn size(&self) -> f64 {
        let ratios = [self.occupancy_ratio(), self.time_ratio()].into_iter().flatten();
        ratios.map(|ratio| ratio.ln().abs()).sum::<f64>()
            + self.old.vgpr_spills.abs_diff(self.new.vgpr_spills) as f64 / 100.0
            + self.old.sgpr_spills.abs_diff(self.new.sgpr_spills) as f64 / 1000.0
    }

    fn describe(&self) -> String {
        let (old, new) = (self.old, self.new);
        let waves = |figures: Figures| figures.occupancy.unwrap_or(0).into();
        let counts = [
            ("waves", waves(old), waves(new)),
            ("VGPRs", old.vgpr, new.vgpr),
            ("VGPR spills", old.vgpr_spills, new.vgpr_spills),
            ("SGPR spills", old.sgpr_spills, new.sgpr_spills),
        ];
        let changed = counts.into_iter().filter(|(_, old, new)| old != new);
        let mut parts: Vec<_> = changed.map(|(what, old, new)| format!("{what} {old} -> {new}")).collect();
        parts.extend(self.time_ratio().map(|ratio| format!("time x{ratio:.2}")));
        let checker = if new.rejected { "now rejected" } else { "no longer rejected" };
        parts.extend((old.rejected != new.rejected).then(|| checker.to_owned()));
        format!("{}: {}", self.name, parts.join(", "))
    }
}

/// Two runs, compared.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Diff {
    /// The functions that both have, the largest change first.
    pub changes: Vec<Change>,
    /// The functions that only the old run has.
    pub missing: Vec<String>,
    /// The functions that only the new run has.
    pub added: Vec<String>,
    /// The functions that the engine allocated in the old run and llc in the new, each with the reason.
    pub left_to_llc: Vec<String>,
}

/// Functions, as their file and name.
type Functions<'a> = BTreeSet<(&'a str, &'a str)>;

fn built_for_several_gpus(records: &[Record]) -> Functions<'_> {
    let mut first_gpus = BTreeMap::new();
    let functions = records.iter().map(|record| ((&*record.file, &*record.function), &record.gpu));
    let on_further_gpus =
        functions.filter(|&(function, gpu)| *first_gpus.entry(function).or_insert(gpu) != gpu);
    on_further_gpus.map(|(function, _)| function).collect()
}

fn by_name<'a>(
    records: &'a [Record],
    needs_gpu: &Functions,
    run: &str,
) -> Result<BTreeMap<String, &'a Record>, String> {
    let mut named = BTreeMap::new();
    for record @ Record { file, function, gpu, .. } in records {
        let name = match needs_gpu.contains(&(file, function)) {
            true => format!("{file}: {function} ({gpu})"),
            false => format!("{file}: {function}"),
        };
        if named.insert(name.clone(), record).is_some() {
            return Err(format!(
                "the {run} run has two records for {name}; was a shard joined in twice, or a run left unfinished?"
            ));
        }
    }
    Ok(named)
}

impl Diff {
    /// Compares two runs. Estimated times that differ by at most the fraction `tolerance` count as equal.
    ///
    /// # Errors
    /// If a run has one function twice for one GPU, or a pair has no figures of the same kind.
    pub fn new(old: &[Record], new: &[Record], tolerance: f64) -> Result<Self, String> {
        let needs_gpu = &built_for_several_gpus(old) | &built_for_several_gpus(new);
        let mut new = by_name(new, &needs_gpu, "new")?;
        let mut diff = Self::default();
        for (name, old) in by_name(old, &needs_gpu, "old")? {
            let Some(new) = new.remove(&name) else {
                diff.missing.push(name);
                continue;
            };
            if let (true, Some(why)) = (old.is_allocated_by_engine(), &new.why_llc) {
                diff.left_to_llc.push(format!("{name}: {why}"));
            }
            let both = |figures: fn(&Record) -> Option<Figures>| figures(old).zip(figures(new));
            let pair = both(Figures::allocated).or(both(Figures::assigned)).or(both(Figures::estimated));
            let (old, new) =
                pair.ok_or_else(|| format!("the records for {name} have no figures in common"))?;
            diff.changes.push(Change::new(name, old, new, tolerance));
        }
        diff.changes.sort_by(|one, other| other.size().total_cmp(&one.size()));
        diff.added = new.into_keys().collect();
        Ok(diff)
    }

    /// The functions with this verdict, the largest change first.
    pub fn with(&self, verdict: Verdict) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(move |change| change.verdict == verdict)
    }

    /// Whether a function got worse in any way, or is gone.
    pub fn has_regression(&self) -> bool {
        !self.missing.is_empty() || self.with(Verdict::Hurt).chain(self.with(Verdict::Mixed)).next().is_some()
    }

    /// The totals, and the first `top` functions of each kind.
    pub fn render(&self, top: usize) -> String {
        let described = |verdict| self.with(verdict).map(Change::describe).collect::<Vec<_>>();
        let [helped, hurt, mixed] = [Verdict::Helped, Verdict::Hurt, Verdict::Mixed].map(described);
        let mut out = format!(
            "functions in both runs: {} ({} helped, {} hurt, {} mixed, {} unchanged)\n\n{}",
            self.changes.len(),
            helped.len(),
            hurt.len(),
            mixed.len(),
            self.with(Verdict::Unchanged).count(),
            self.totals(),
        );
        let lists = [
            ("hurt", &hurt),
            ("mixed", &mixed),
            ("helped", &helped),
            ("now allocated by llc", &self.left_to_llc),
            ("only in the old run", &self.missing),
            ("only in the new run", &self.added),
        ];
        for (title, lines) in lists.into_iter().filter(|(_, lines)| !lines.is_empty()) {
            let _ = writeln!(out, "\n{title} ({}):", lines.len());
            out.extend(lines.iter().take(top).flat_map(|line| ["  ", line, "\n"]));
            out.extend((lines.len() > top).then(|| format!("  and {} more\n", lines.len() - top)));
        }
        out
    }

    fn totals(&self) -> String {
        let mut out = format!("{:32}{:>10}{:>10}{:>10}\n", "", "old", "new", "change");
        let mut sum = |title: &str, figure: fn(&Figures) -> u64| {
            let old: u64 = self.changes.iter().map(|change| figure(&change.old)).sum();
            let new: u64 = self.changes.iter().map(|change| figure(&change.new)).sum();
            let _ = writeln!(out, "{title:32}{old:>10}{new:>10}{:>+10}", i128::from(new) - i128::from(old));
        };
        sum("vector registers", |figures| figures.vgpr);
        sum("SGPRs", |figures| figures.sgpr);
        sum("VGPR spills", |figures| figures.vgpr_spills);
        sum("SGPR spills", |figures| figures.sgpr_spills);
        sum("functions allocated by wavelift", |figures| figures.is_allocated_by_engine.into());
        let mut mean = |title: &str, ratio: fn(&Change) -> Option<f64>| {
            let logs: Vec<f64> = self.changes.iter().filter_map(ratio).map(f64::ln).collect();
            if !logs.is_empty() {
                let mean = (logs.iter().sum::<f64>() / logs.len() as f64).exp();
                let _ = writeln!(out, "{title:32}{:>30}", format!("x{mean:.3}"));
            }
        };
        mean("occupancy, geometric mean", Change::occupancy_ratio);
        mean("estimated time, geometric mean", Change::time_ratio);
        out
    }
}
