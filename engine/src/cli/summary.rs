//! What `opt` and `compile` say at the end.

use wavelift::counted;
use wavelift::llc::PLAIN_LLC;
use wavelift::stats::{Allocation, Assigned, Pressure, Record, SWITCHED_OFF};

/// Up to so many functions get a line each.
pub const SMALL_RUN: usize = 12;

pub fn function_line(record: &Record) -> String {
    let figures = match (&record.allocation, &record.before, &record.after) {
        (Some(allocation), ..) => allocated(allocation),
        (None, Some(before), Some(after)) => before_and_after(before, after),
        _ => counted(record.instructions, "instruction"),
    };
    let remark = match (record.built_by.as_deref(), &record.why_llc, record.assigned) {
        (Some(PLAIN_LLC), ..) => " (plain llc)".to_owned(),
        (None, ..) if record.rejected => " (rejected, so unchanged)".to_owned(),
        (_, Some(why), _) if why != SWITCHED_OFF => format!(" (llc's allocator: {why})"),
        (None, _, Some(registers)) => format!("; allocated {}", assigned(registers)),
        _ => String::new(),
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

fn assigned(Assigned { vgpr, agpr, vgpr_spills }: Assigned) -> String {
    let agprs = if agpr > 0 { format!(" and {}", counted(agpr as usize, "AGPR")) } else { String::new() };
    format!("{}{agprs}, with {vgpr_spills} spilled", counted(vgpr as usize, "VGPR"))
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
    let is_plain = |record: &Record| record.built_by.as_deref() == Some(PLAIN_LLC);
    let others = [
        (count(&Record::is_allocated_by_engine), "allocated by wavelift"),
        (count(&|record| record.why_llc.is_some() && !is_plain(record)), "left to llc's allocator"),
        (count(&is_plain), "built by plain llc"),
        (count(&|record| record.rejected), "rejected"),
    ];
    parts
        .extend(others.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")));
    parts.join(", ")
}
