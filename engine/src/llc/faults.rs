//! Signs, in a function's assembly, of known faults of llc's register allocator.
//!
//! Whether one strikes depends on the order of the code. So our schedule may bring it out where llc's own does
//! not, and no proof about the schedule can see that.

use ahash::AHashSet;

/// What llc's allocator has done to a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AllocatorFault {
    /// Where lanes join, it has put a spill or a copy before the instruction that switches them on again. Those
    /// lanes lose their values.
    #[error("has spill code that runs before its lanes are switched on again")]
    BeforeJoin,
    /// LLVM 19 may give one VGPR both ordinary values and spilled SGPRs, which overwrite the lanes that are off.
    #[error("spills SGPRs to a VGPR that also holds other values")]
    SharedSpillLanes,
    /// In spilling that VGPR itself, as around a call, LLVM 22 may drop the last write to it.
    #[error("spills the VGPR that holds its spilled SGPRs")]
    SpilledSpillLanes,
}

const SPILL_LANES: &str = " : SGPR spill to VGPR lane";

/// The `254` of `; implicit-def: $vgpr254 : SGPR spill to VGPR lane`.
pub(crate) fn holder_of_sgprs(line: &str) -> Option<&str> {
    Some(line.strip_suffix(SPILL_LANES)?.rsplit_once("$vgpr")?.1)
}

impl AllocatorFault {
    /// The first fault that shows in `body`.
    pub(super) fn find(body: &str) -> Option<Self> {
        let lines = lines_by_lane(body);
        let holders: Vec<u32> = body.lines().filter_map(|line| holder_of_sgprs(line)?.parse().ok()).collect();
        // A callee saves the lanes that are off before it writes any.
        let once_written = body.lines().skip_while(|line| !line.ends_with(SPILL_LANES));
        let mut stores = once_written.filter(|line| line.ends_with("Folded Spill"));
        if has_code_before_join(&lines) {
            Some(Self::BeforeJoin)
        } else if holders.is_empty() {
            None
        } else if lines.iter().any(|line| line.is_vector() && names_any(line.operands, &holders)) {
            Some(Self::SharedSpillLanes)
        } else {
            stores.any(|line| names_any(line, &holders)).then_some(Self::SpilledSpillLanes)
        }
    }
}

/// A label or an instruction, and its comment.
struct Line<'a> {
    word: &'a str,
    operands: &'a str,
    comment: &'a str,
}

impl Line<'_> {
    fn starts_block(&self) -> bool {
        self.word.starts_with(".LBB") || self.word.is_empty()
    }

    fn is_vector(&self) -> bool {
        !self.starts_block() && !self.word.starts_with("s_") && !self.word.contains("lane_b32")
    }

    fn writes_exec(&self) -> bool {
        self.operands.starts_with("exec") || self.word.contains("saveexec") || self.word.starts_with("v_cmpx")
    }

    /// The end of a branch or a loop, or the start of an `else`.
    fn joins_lanes(&self) -> bool {
        const ELSE: [&str; 3] = ["s_or_saveexec", "s_andn2_saveexec", "s_and_not1_saveexec"];
        self.word.starts_with("s_or_b") && self.writes_exec()
            || ELSE.iter().any(|start| self.word.starts_with(start))
    }
}

/// The code, without the stretches that run with all lanes on.
fn lines_by_lane(body: &str) -> Vec<Line<'_>> {
    let (mut lines, mut is_whole_wave) = (Vec::new(), false);
    for text in body.lines() {
        let (code, comment) = text.split_once(';').unwrap_or((text, ""));
        let (word, operands) = code.trim().split_once(' ').unwrap_or((code.trim(), ""));
        let line = Line { word, operands: operands.trim(), comment };
        if word.ends_with("or_saveexec_b32") || word.ends_with("or_saveexec_b64") {
            is_whole_wave |= line.operands.ends_with("-1");
        }
        if is_whole_wave {
            is_whole_wave = !(word.starts_with("s_mov_b") && line.writes_exec());
        } else if word.starts_with(char::is_lowercase) && !word.ends_with(':')
            || word.starts_with(".LBB")
            || text.starts_with("; %bb.")
        {
            lines.push(line);
        }
    }
    lines
}

/// Vector code before a join is right in the last block of a branch, to which llc may have added the join.
fn has_code_before_join(lines: &[Line]) -> bool {
    let skipped_to: AHashSet<_> =
        lines.iter().filter(|line| line.word == "s_cbranch_execz").map(|line| line.operands).collect();
    lines.iter().enumerate().filter(|(_, line)| line.starts_block()).any(|(at, label)| {
        let block = &lines[at + 1..];
        let Some(end) = block.iter().position(|line| line.starts_block() || line.writes_exec()) else {
            return false;
        };
        let vector: Vec<_> = block[..end].iter().filter(|line| line.is_vector()).collect();
        let previous = at.checked_sub(1).map(|before| &lines[before]);
        let has_no_lanes = skipped_to.contains(label.word.trim_end_matches(':'))
            || previous.is_some_and(|line| line.word == "s_cbranch_execnz");
        let is_spill = |line: &&Line| line.comment.contains("Folded");
        let is_allocators = vector.iter().any(is_spill)
            && vector.iter().all(|line| is_spill(line) || line.word.starts_with("v_mov_b"))
            && previous.is_some_and(|line| !line.writes_exec() && !line.word.contains("exec"));
        block[end].joins_lanes() && !vector.is_empty() && (has_no_lanes || is_allocators)
    })
}

/// Whether one of the VGPRs of these numbers is among `operands`.
fn names_any(operands: &str, vgprs: &[u32]) -> bool {
    let range = |operand: &str| {
        let numbers = operand.trim_start_matches(['-', '|']).strip_prefix('v')?.trim_start_matches('[');
        let mut bounds = numbers.split([':', ']', '.', '|']).map_while(|number| number.parse::<u32>().ok());
        let first = bounds.next()?;
        Some(first..=bounds.next().unwrap_or(first))
    };
    operands.split([',', ' ']).filter_map(range).any(|range| vgprs.iter().any(|vgpr| range.contains(vgpr)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPILL: &str = "scratch_store_b32 off, v1, off ; 4-byte Folded Spill";
    const JOIN: &str = "s_or_b32 exec_lo, exec_lo, s4";

    fn find(code: &str) -> Option<AllocatorFault> {
        AllocatorFault::find(&code.replace(" / ", "\n"))
    }

    #[test]
    fn vector_code_may_stand_before_a_join_only_at_the_end_of_a_branch() {
        let branch = "s_and_saveexec_b32 s4, vcc_lo / s_cbranch_execz .LBB0_2 / ; %bb.1: / v_not_b32 v0, v0";
        for wrong in [
            format!("{branch} / .LBB0_2: / {SPILL} / {JOIN}"),
            format!("{branch} / .LBB0_2: / s_mov_b32 s1, s2 / v_mov_b32 v1, v2 / s_or_saveexec_b32 s4, s4"),
            format!("s_cbranch_execnz .LBB0_1 / ; %bb.2: / v_accvgpr_write_b32 a0, v0 / {JOIN}"),
            format!("v_not_b32 v0, v0 / ; %bb.2: / {SPILL} / {JOIN}"),
        ] {
            assert_eq!(find(&wrong), Some(AllocatorFault::BeforeJoin), "{wrong}");
        }
        for right in [
            format!("{branch} / {SPILL} / {JOIN} / .LBB0_2: / {JOIN} / {SPILL}"),
            format!("{branch} / .LBB0_2: / v_readlane_b32 s4, v9, 0 / {JOIN}"),
            format!(
                "{branch} / .LBB0_2: / s_or_saveexec_b32 s9, -1 / {SPILL} / s_mov_b32 exec_lo, s9 / {JOIN}"
            ),
            format!("s_and_saveexec_b32 s4, vcc_lo / ; %bb.1: / {SPILL} / {JOIN}"),
        ] {
            assert_eq!(find(&right), None, "{right}");
        }
    }

    #[test]
    fn the_vgpr_for_spilled_sgprs_holds_nothing_else() {
        let spills = format!("; implicit-def: $vgpr11{SPILL_LANES} / v_writelane_b32 v11, s0, 0");
        for shared in ["v_not_b32 v11, v0", "ds_read_b128 v[8:11], v0", "v_add_f32 v0, -|v11|, v1"] {
            assert_eq!(
                find(&format!("{spills} / {shared}")),
                Some(AllocatorFault::SharedSpillLanes),
                "{shared}"
            );
        }
        let saved = "s_xor_saveexec_b64 s[4:5], -1 / scratch_store_dword off, v11, s32 ; 4-byte Folded Spill / s_mov_b64 exec, s[4:5]";
        assert_eq!(find(&format!("{saved} / {spills} / v_add_f32 v110, v1, vcc_lo")), None);
        let spilled =
            "s_or_saveexec_b64 s[4:5], -1 / scratch_store_dword off, v11, off ; 4-byte Folded Spill";
        assert_eq!(find(&format!("{spills} / {spilled}")), Some(AllocatorFault::SpilledSpillLanes));
    }
}
