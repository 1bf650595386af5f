//! Where the spill code lies in a function's final assembly, by the comments that llc puts there.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ahash::{AHashMap, AHashSet};
use serde::Serialize;

use super::debug_info::{DebugInfo, Place};
use super::peak::Loop;
use crate::llc::{FUNCTION_START, holder_of_sgprs};

/// The spill instructions in one loop, without its inner ones, or outside all loops.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Site {
    /// The loop.
    #[serde(rename = "loop")]
    pub in_loop: Option<Loop>,
    /// Stores to scratch memory.
    pub stores: u32,
    /// Loads from there.
    pub reloads: u32,
    /// Writes of an SGPR to a lane of a VGPR.
    pub lane_writes: u32,
    /// Reads from there.
    pub lane_reads: u32,
    /// The line that has the most of all these.
    pub busiest: Option<Place>,
}

impl Site {
    /// All its spill instructions.
    pub fn total(&self) -> u32 {
        self.stores + self.reloads + self.lane_writes + self.lane_reads
    }
}

/// What is seen of one loop. Locations are llc's comments.
#[derive(Default)]
struct Tally<'a> {
    site: Site,
    depth: u32,
    branches: Vec<&'a str>,
    locations: BTreeMap<&'a str, u32>,
}

/// Each function's name and code.
pub(super) fn bodies(assembly: &str) -> AHashMap<&str, &str> {
    let functions = assembly.split(FUNCTION_START).skip(1).filter_map(|text| text.split_once('\n'));
    functions
        .map(|(name, text)| (name, text.split_once("\n.Lfunc_end").map_or(text, |parts| parts.0)))
        .collect()
}

/// The sites of one function: the deepest loop first, and then the busiest.
pub(super) fn sites(body: &str, debug: &DebugInfo) -> Vec<Site> {
    let holders: AHashSet<_> = body.lines().filter_map(holder_of_sgprs).collect();
    let mut tallies: BTreeMap<Option<&str>, Tally> = BTreeMap::new();
    let (mut label, mut header, mut location) = ("", None, "");
    for line in body.lines() {
        let (code, comment) = line.split_once(';').unwrap_or((line, ""));
        if code.starts_with(".LBB") || comment.starts_with(" %bb.") {
            (label, header) = (code.trim().trim_start_matches(".L").trim_end_matches(':'), None);
        }
        let named = comment.split_once("in Loop: Header=").and_then(|(_, rest)| rest.split(' ').next());
        if let Some(own) = named.or(comment.contains("Loop Header:").then_some(label)) {
            header = Some(own);
            let depth = comment.rsplit_once("Depth=").and_then(|(_, depth)| depth.trim().parse().ok());
            tallies.entry(header).or_default().depth = depth.unwrap_or(1);
        }
        let mut words = code.split([' ', '\t', ',']).filter(|word| !word.is_empty());
        let is_holder =
            |word: Option<&str>| word.is_some_and(|word| holders.contains(word.trim_start_matches('v')));
        let tally = tallies.entry(header).or_default();
        let count = match words.next().unwrap_or_default() {
            ".loc" => {
                location = comment;
                continue;
            }
            mnemonic if mnemonic.starts_with("s_cbranch") => {
                tally.branches.push(location);
                continue;
            }
            _ if comment.contains("Folded Spill") => &mut tally.site.stores,
            _ if comment.contains("Folded Reload") => &mut tally.site.reloads,
            "v_writelane_b32" if is_holder(words.next()) => &mut tally.site.lane_writes,
            "v_readlane_b32" if is_holder(words.nth(1)) => &mut tally.site.lane_reads,
            _ => continue,
        };
        *count += 1;
        *tally.locations.entry(location).or_default() += 1;
    }
    let spilling = tallies.into_iter().filter(|(_, tally)| tally.site.total() > 0);
    let mut sites: Vec<_> = spilling.map(|(header, tally)| tally.into_site(header, debug)).collect();
    sites.sort_by_key(|site| Reverse((site.in_loop.as_ref().map(|it| it.depth), site.total())));
    sites
}

impl Tally<'_> {
    fn into_site(self, header: Option<&str>, debug: &DebugInfo) -> Site {
        let mut lines: BTreeMap<Place, u32> = BTreeMap::new();
        for (location, count) in self.locations {
            if let Some(place) =
                debug.frames_in_comment(location).first().and_then(|&frame| debug.place_of(frame))
            {
                *lines.entry(place).or_default() += count;
            }
        }
        let place = debug.loop_place(self.branches.iter().map(|branch| debug.frames_in_comment(branch)));
        Site {
            in_loop: header.map(|header| Loop { header: format!(".L{header}"), depth: self.depth, place }),
            busiest: lines.into_iter().max_by_key(|&(_, count)| count).map(|(place, _)| place),
            ..self.site
        }
    }
}
