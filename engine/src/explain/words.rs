//! An explanation in words and tables, for the terminal and the page alike.

use serde::Serialize;

use super::trials::spills;
use super::{Cause, Explanation, Group, Kind, Loop, Peak, Place, Site, Trial};
use crate::counted;
use crate::stats::Allocation;

/// A screen has room for so many groups of the fullest file and of each other, and so many loops of each build.
const MAX_GROUPS: [usize; 2] = [6, 3];
const MAX_SITES: usize = 3;

const KINDS: [(Kind, &str); 4] = [
    (Kind::Carried, "carried round the loop"),
    (Kind::LoadedAhead, "loaded ahead"),
    (Kind::Hoisted, "hoisted"),
    (Kind::Temporary, "temporary"),
];

/// One topic of an explanation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Section {
    /// Its heading.
    pub title: String,
    /// What stands under it.
    pub parts: Vec<Part>,
}

/// A piece of a [`Section`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// Sentences.
    Text(String),
    /// The headings, and then the rows. A column whose heading begins with `#` holds numbers.
    Table(Vec<Vec<String>>),
    /// Lines of source, each after its place.
    Source(Vec<(String, String)>),
}

fn capitalised(text: &str) -> String {
    match text.split_once(' ') {
        Some((article @ ("the" | "a"), rest)) => {
            format!("{}{} {rest}", article[..1].to_uppercase(), &article[1..])
        }
        _ => text.to_owned(),
    }
}

fn table<const COLUMNS: usize>(
    headings: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> Part {
    let rows: Vec<_> = [headings.map(str::to_owned)].into_iter().chain(rows).collect();
    let is_filled = |&column: &usize| rows[1..].iter().any(|row| !row[column].is_empty());
    let columns: Vec<_> = (0..COLUMNS).filter(is_filled).collect();
    Part::Table(rows.iter().map(|row| columns.iter().map(|&column| row[column].clone()).collect()).collect())
}

fn where_is(in_loop: Option<&Loop>) -> String {
    let Some(Loop { header, depth, place }) = in_loop else { return "outside any loop".to_owned() };
    let depth = if *depth > 1 { format!(", {depth} deep") } else { String::new() };
    format!("in the loop at {}{depth}", place.as_ref().map_or_else(|| header.clone(), Place::to_string))
}

fn at_waves(build: Allocation) -> String {
    build.occupancy.map(|waves| format!(", at {}", counted(waves, "wave"))).unwrap_or_default()
}

/// What a build spills, as the rest of a sentence.
fn what_spills(vgprs: u32, sgprs: u32) -> String {
    match (vgprs, sgprs) {
        (0, 0) => "nothing".to_owned(),
        (0, _) => format!("only {}, to lanes of VGPRs", counted(sgprs, "SGPR")),
        _ => counted(vgprs, "VGPR"),
    }
}

pub(super) fn summary(it: &Explanation) -> Vec<String> {
    let (budget, plain) = (&it.budget, it.plain_compiler);
    let limit = match budget.cause {
        Cause::Hardware | Cause::Lds => format!("a wave can have only {} vector registers", budget.vector),
        _ => format!("{} allows {} vector registers", budget.setting, budget.vector),
    };
    let mut sentences = vec![match (it.vgpr_spills(), it.plain.filter(|build| build.vgpr_spills > 0)) {
        (1.., _) if it.vector_peak() > budget.capacity => {
            format!("It spills because {limit}, and {} are live at its peak.", it.vector_peak())
        }
        (1.., _) if it.excess.vgpr > 0 => format!(
            "It spills because {limit}, at most {} of them VGPRs, and {} VGPRs are live at its peak.",
            budget.vgpr, it.pressure.vgpr
        ),
        (1.., _) => format!(
            "It spills because {limit}. The {} that are live at its peak leave too little for {}.",
            it.vector_peak(),
            if it.is_kernel {
                "alignment, calls and spilled SGPRs"
            } else {
                "its caller's, which it must save"
            },
        ),
        (0, Some(build)) => {
            format!(
                "{plain} spills {} because {limit}. With wavelift it fits.",
                counted(build.vgpr_spills, "VGPR")
            )
        }
        (0, None) => format!("It spills {}{}.", what_spills(0, it.sgpr_spills()), waves_and_why(it)),
    }];
    if it.vgpr_spills() > 0 && it.is_kernel && budget.looser.is_empty() {
        sentences.push("No setting allows more, so it must hold fewer values at once.".to_owned());
    }
    sentences.extend(it.trials.iter().filter_map(outcome));
    sentences
}

fn waves_and_why(it: &Explanation) -> String {
    let Some(waves) = it.wavelift.and_then(|build| build.occupancy) else { return String::new() };
    let why = match it.budget.max_waves_cause {
        _ if waves < it.budget.max_waves => "its registers stand in the way of more".to_owned(),
        "hardware" => "the hardware has room for no more".to_owned(),
        "waves_per_eu" => format!("{} keeps it from more", it.budget.max_waves_setting),
        _ => format!("there is no room for more with {}", it.budget.max_waves_setting),
    };
    let plain = it.plain.and_then(|build| build.occupancy).filter(|&plain| plain != waves);
    let plain = plain.map(|plain| format!(" with wavelift and {plain} with {}", it.plain_compiler));
    format!(", and runs {}{}; {why}", counted(waves, "wave"), plain.unwrap_or_default())
}

fn outcome(trial: &Trial) -> Option<String> {
    let result = |build: Allocation| {
        format!("spills {}{}", what_spills(build.vgpr_spills, build.sgpr_spills), at_waves(build))
    };
    let (setting, compiler) = (&trial.setting, trial.plain_compiler);
    Some(match (trial.plain.map(result), trial.wavelift.map(result)) {
        (Some(plain), Some(ours)) => format!("With {setting}, wavelift {ours}; {compiler} {plain}."),
        (Some(plain), None) if spills(trial.plain) => format!("With {setting}, {compiler} {plain}."),
        (Some(plain), None) => format!("With {setting}, it {plain}."),
        (None, ours) => format!("With {setting}, wavelift {}.", ours?),
    })
}

/// Gathers the sections, and the lines of source that they name.
struct Writer<'a> {
    it: &'a Explanation,
    is_whole: bool,
    places: Vec<&'a Place>,
}

impl Explanation {
    /// All that follows the summary. Unless it `is_whole`, long tables are cut to fit a screen.
    pub fn sections(&self, is_whole: bool) -> Vec<Section> {
        let mut writer = Writer { it: self, is_whole, places: Vec::new() };
        let mut sections = vec![writer.builds(), writer.budget()];
        let scalars_matter = is_whole || self.sgpr_spills() > 0 || self.peaks.len() == 1;
        let peaks = self.peaks.iter().filter(|peak| peak.file != "sgpr" || scalars_matter);
        sections.extend(peaks.enumerate().map(|(index, peak)| writer.peak(peak, MAX_GROUPS[index.min(1)])));
        sections.extend([writer.floor(), writer.spills(), writer.source()]);
        let notes = self.notes.iter().map(|note| Part::Text(note.clone())).collect();
        sections.push(Section { title: "Notes".to_owned(), parts: notes });
        sections.retain(|section| !section.parts.is_empty());
        sections
    }
}

impl<'a> Writer<'a> {
    fn name(&mut self, place: Option<&'a Place>) -> String {
        self.places.extend(place);
        place.map(Place::to_string).unwrap_or_default()
    }

    fn builds(&self) -> Section {
        let it = self.it;
        let pairs = [(String::new(), it.plain_compiler, it.plain, it.wavelift)].into_iter();
        let pairs = pairs.chain(it.trials.iter().map(|trial| {
            (format!(", {}", trial.setting), trial.plain_compiler, trial.plain, trial.wavelift)
        }));
        let builds = pairs.flat_map(|(setting, compiler, plain, ours)| {
            [(compiler, plain), ("wavelift", ours)]
                .map(|(by, build)| Some((format!("{by}{setting}"), build?)))
        });
        let builds: Vec<_> = builds.flatten().collect();
        let has_agprs = builds.iter().any(|(_, build)| build.agpr > Some(0));
        let count = |count: Option<u32>| count.map(|count| count.to_string()).unwrap_or_default();
        let row = |(name, build): (String, Allocation)| {
            let Allocation { vgpr, agpr, sgpr, occupancy, vgpr_spills, sgpr_spills, scratch_bytes, .. } =
                build;
            let figures = [
                vgpr,
                agpr.filter(|_| has_agprs),
                sgpr,
                occupancy,
                Some(vgpr_spills),
                Some(sgpr_spills),
                scratch_bytes,
            ];
            std::array::from_fn(|column| {
                column.checked_sub(1).map_or_else(|| name.clone(), |it| count(figures[it]))
            })
        };
        let vector = if has_agprs { "#vector" } else { "#VGPRs" };
        let headings = [
            "built by",
            vector,
            "#AGPRs",
            "#SGPRs",
            "#waves",
            "#VGPR spills",
            "#SGPR spills",
            "#scratch bytes",
        ];
        let mut parts =
            Vec::from_iter((!builds.is_empty()).then(|| table(headings, builds.into_iter().map(row))));
        if let (None, Some(assigned)) = (it.wavelift, it.assigned) {
            let agprs = if assigned.agpr > 0 {
                format!(" and {}", counted(assigned.agpr, "AGPR"))
            } else {
                String::new()
            };
            let (vgprs, spilled) = (counted(assigned.vgpr, "VGPR"), what_spills(assigned.vgpr_spills, 0));
            parts.push(Part::Text(format!(
                "wavelift's allocator takes {vgprs}{agprs}, and spills {spilled}."
            )));
        }
        let failure = |trial: &Trial| {
            Some(format!("The build with {} failed: {}", trial.setting, trial.failure.as_ref()?))
        };
        parts.extend(it.trials.iter().filter_map(failure).map(Part::Text));
        Section { title: "Builds".to_owned(), parts }
    }

    fn budget(&mut self) -> Section {
        let budget = &self.it.budget;
        let vector = match budget.agpr > 0 {
            true if budget.capacity > budget.vector => "VGPRs, and as many AGPRs".to_owned(),
            true => format!("vector registers, at most {} of them VGPRs", budget.vgpr),
            false => "vector registers".to_owned(),
        };
        let title = format!("Budget: {} {vector}; {} SGPRs", budget.vector, budget.sgpr);
        let at = budget
            .place
            .as_ref()
            .map(|place| format!(", at {},", self.name(Some(place))))
            .unwrap_or_default();
        let setting = capitalised(&budget.setting);
        let mut text = match budget.cause {
            Cause::Hardware => "A wave can have no more on this GPU.".to_owned(),
            Cause::WavesPerEu => format!("{setting}{at} sets it: so many waves must share a SIMD."),
            Cause::WorkGroupSize if !self.it.is_kernel => {
                format!("It is called, and must fit in {}.", budget.setting)
            }
            Cause::WorkGroupSize => {
                format!("{setting}{at} sets it: a whole work-group must fit on one compute unit.")
            }
            Cause::NumVgpr => format!("{setting}{at} sets it."),
            Cause::Lds => format!("{setting} set it: the few waves that fit share all registers."),
        };
        let others: Vec<_> =
            budget.looser.iter().map(|(setting, count)| format!("{count} with {setting}")).collect();
        text.extend((!others.is_empty()).then(|| format!(" It would be {}.", others.join(", "))));
        if self.it.is_kernel && budget.max_waves_cause != "hardware" {
            let (setting, waves) = (&budget.max_waves_setting, counted(budget.max_waves, "wave"));
            text += &format!(" With {setting}, at most {waves} can run, however few registers they use");
            let asked = budget.waves_asked.filter(|&asked| asked > budget.max_waves);
            text +=
                &asked.map_or_else(|| ".".to_owned(), |asked| format!(", so asking for {asked} is in vain."));
        }
        Section { title, parts: vec![Part::Text(text)] }
    }

    fn peak(&mut self, peak: &'a Peak, max_groups: usize) -> Section {
        let at = peak
            .place
            .as_ref()
            .map_or_else(|| format!("in bb.{}", peak.block), |place| format!("at {place}"));
        self.places.extend(&peak.place);
        self.places.extend(peak.in_loop.iter().flat_map(|it| &it.place));
        let registers = counted(peak.registers, &peak.file.to_uppercase());
        let title = format!("Peak: {registers} {at}, {}", where_is(peak.in_loop.as_ref()));
        let kinds = KINDS.map(|(kind, name)| (peak.registers_of(kind), name));
        let kinds: Vec<_> =
            kinds.iter().filter(|row| row.0 > 0).map(|(count, name)| format!("{count} {name}")).collect();
        let is_cut = !self.is_whole && peak.groups.len() > max_groups + 1;
        let (shown, rest) = peak.groups.split_at(if is_cut { max_groups } else { peak.groups.len() });
        let mut rows: Vec<_> = shown.iter().map(|group| self.group(group)).collect();
        let registers: u32 = rest.iter().map(|group| group.registers).sum();
        rows.extend(is_cut.then(|| {
            [registers.to_string(), format!("in {} smaller groups", rest.len()), String::new(), String::new()]
        }));
        let parts = vec![
            Part::Text(format!("In wavelift's order: {}.", kinds.join(", "))),
            table(["#registers", "kind", "what", "from"], rows),
        ];
        Section { title, parts }
    }

    fn group(&mut self, Group { registers, origin }: &'a Group) -> [String; 4] {
        let kind =
            if origin.is_idle { "hoisted, not read in the loop" } else { KINDS[origin.kind as usize].1 };
        let what = match (&origin.variable, origin.is_address) {
            (Some(variable), true) if origin.is_intermediate => format!("addresses for {variable}"),
            (Some(variable), true) => format!("{variable}, as addresses"),
            (Some(variable), false) if origin.is_intermediate => format!("for {variable}"),
            (None, true) => "addresses".to_owned(),
            (variable, false) => variable.clone().unwrap_or_default(),
        };
        let from = origin.written_by.map_or_else(|| self.name(origin.place.as_ref()), str::to_owned);
        [registers.to_string(), kind.to_owned(), what, from]
    }

    fn floor(&self) -> Section {
        let (it, floor) = (self.it, self.it.floor);
        let waves = it.wavelift.and_then(|build| build.occupancy).unwrap_or(it.occupancy);
        // Where nothing spills, wavelift has had no reason to move and recompute all that it could.
        let is_leaner = |build: Allocation| {
            build.vgpr_spills == 0 && build.occupancy > Some(waves) && build.vgpr < Some(floor.registers)
        };
        let leaner =
            it.trials.iter().find(|trial| trial.plain.into_iter().chain(trial.wavelift).any(is_leaner));
        let text = match floor.registers.saturating_sub(it.budget.capacity) {
            over @ 1.. => format!(
                "That is {over} more than the budget, so no scheduler can help. To keep this budget, change the \
                 algorithm to hold fewer values at once, as with a smaller tile or less unrolling."
            ),
            _ if it.vgpr_spills() > 0 => {
                "That is within the budget, so an order that fits may exist, though \
                wavelift has found none."
                    .to_owned()
            }
            _ if let Some(Trial { setting, .. }) =
                leaner.filter(|trial| trial.budget <= it.budget.vector) =>
            {
                format!(
                    "The build with {setting} gets below that, by moving values between blocks or recomputing them."
                )
            }
            _ if !it.is_kernel || waves >= it.budget.max_waves => {
                "Fewer registers would gain nothing.".to_owned()
            }
            _ if floor.waves <= waves => {
                "So no order gains a wave. For that, change the algorithm to hold fewer values at once."
                    .to_owned()
            }
            _ if floor.waves >= it.budget.max_waves => {
                "So the algorithm does not stand in the way of more waves.".to_owned()
            }
            _ => format!(
                "So few would allow {}; for more, the algorithm must change.",
                counted(floor.waves, "wave")
            ),
        };
        let title = format!(
            "Any order within the blocks needs at least {}",
            counted(floor.registers, "vector register")
        );
        Section { title, parts: vec![Part::Text(text)] }
    }

    fn spills(&mut self) -> Section {
        let it = self.it;
        let mut rows = Vec::new();
        let has_lanes = it
            .spills
            .plain
            .iter()
            .chain(&it.spills.wavelift)
            .any(|site| site.lane_writes + site.lane_reads > 0);
        let row = |by: &str, sites: &[Site], place: String, busiest: String| {
            let sum = |count: fn(&Site) -> u32| sites.iter().map(count).sum::<u32>().to_string();
            let lanes = if has_lanes { sum(|it| it.lane_writes + it.lane_reads) } else { String::new() };
            [by.to_owned(), sum(|it| it.stores), sum(|it| it.reloads), lanes, place, busiest]
        };
        for (by, sites) in [(it.plain_compiler, &it.spills.plain), ("wavelift", &it.spills.wavelift)] {
            let is_cut = !self.is_whole && sites.len() > MAX_SITES + 1;
            let (shown, rest) = sites.split_at(if is_cut { MAX_SITES } else { sites.len() });
            for site in shown {
                self.places.extend(site.in_loop.iter().flat_map(|it| &it.place));
                let busiest = self.name(site.busiest.as_ref());
                rows.push(row(by, std::slice::from_ref(site), where_is(site.in_loop.as_ref()), busiest));
            }
            rows.extend(
                is_cut.then(|| row(by, rest, format!("in {} other places", rest.len()), String::new())),
            );
        }
        let headings = ["built by", "#stores", "#reloads", "#SGPR moves", "where", "most at"];
        let parts = Vec::from_iter((!rows.is_empty()).then(|| table(headings, rows)));
        Section { title: "Spill instructions".to_owned(), parts }
    }

    fn source(&mut self) -> Section {
        self.places.sort();
        self.places.dedup();
        let lines: Vec<_> =
            self.places.iter().filter_map(|place| Some((place.to_string(), place.text.clone()?))).collect();
        Section {
            title: "Source".to_owned(),
            parts: Vec::from_iter((!lines.is_empty()).then_some(Part::Source(lines))),
        }
    }
}
