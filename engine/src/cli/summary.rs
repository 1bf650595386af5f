//! What `opt` and `compile` say at the end.

use wavelift::llc::PLAIN_LLC;
use wavelift::stats::{Allocation, Pressure, Record};

/// Up to so many functions get a line each.
pub const SMALL_RUN: usize = 12;

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn function_line(record: &Record) -> String {
    let figures = match (&record.allocation, &record.before, &record.after) {
        (Some(allocation), ..) => allocated(allocation),
        (None, Some(before), Some(after)) => before_and_after(before, after),
        _ => counted(record.instructions, "instruction"),
    };
    let remark = match record.built_by.as_deref() {
        Some(PLAIN_LLC) => " (plain llc)",
        _ if record.rejected => " (rejected, so unchanged)",
        _ => "",
    };
    format!("{} ({}): {figures}{remark}", record.function.escape_debug(), record.gpu)
}

fn before_and_after(before: &Pressure, after: &Pressure) -> String {
    let pair =
        |title, figure: fn(&Pressure) -> u32| format!("{title} {} -> {}", figure(before), figure(after));
    let mut parts = vec![pair("VGPRs", |it| it.vgpr)];
    parts.extend((before.agpr + after.agpr > 0).then(|| pair("AGPRs", |it| it.agpr)));
    parts.extend([pair("SGPRs", |it| it.sgpr), pair("occupancy", |it| it.occupancy)]);
    parts.join(", ")
}

fn allocated(allocation: &Allocation) -> String {
    let some = |count: u32| Some(count).filter(|&count| count > 0);
    let figures = [
        ("VGPRs", allocation.vgpr),
        ("of them AGPRs", allocation.agpr.and_then(some)),
        ("SGPRs", allocation.sgpr),
        ("occupancy", allocation.occupancy),
        ("VGPR spills", Some(allocation.vgpr_spills)),
        ("SGPR spills", some(allocation.sgpr_spills)),
    ];
    let known = figures.into_iter().filter_map(|(title, figure)| Some(format!("{title} {}", figure?)));
    known.collect::<Vec<_>>().join(", ")
}

/// The functions of a whole run, in one line.
pub fn totals(records: &[Record]) -> String {
    let count = |holds: &dyn Fn(&Record) -> bool| records.iter().filter(|record| holds(record)).count();
    let waves = |record: &Record| Some((record.before.as_ref()?.occupancy, record.after.as_ref()?.occupancy));
    let mut parts = vec![counted(records.len(), "function")];
    if count(&|record| waves(record).is_some()) > 0 {
        let up = count(&|record| waves(record).is_some_and(|(before, after)| after > before));
        let down = count(&|record| waves(record).is_some_and(|(before, after)| after < before));
        parts.push(format!("occupancy by pressure up in {up} and down in {down}"));
    }
    let others = [
        (count(&|record| record.built_by.as_deref() == Some(PLAIN_LLC)), "built by plain llc"),
        (count(&|record| record.rejected), "rejected"),
    ];
    parts
        .extend(others.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")));
    parts.join(", ")
}
