//! The few YAML keys of a function that matter. The rest is skipped by its indentation.

use wavelift_components::target::{PhysReg, RegClass};
use wavelift_components::{Frame, Span};

use super::registers::RegisterTable;
use crate::mir::error::Fault;
use crate::mir::hand_off::OTHER_ROUTES;
use crate::mir::stream::{is_content, span_of};
use crate::mir::yaml::{Pairs, Section, indentation, number, scalar, sections, unquote};

/// Where a new `occupancy` is to be written.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::mir) enum OccupancySlot {
    /// Over the old value.
    Value(Span),
    /// As a new line of `machineFunctionInfo`.
    Key { at: usize, indent: usize },
    /// In a new `machineFunctionInfo`.
    Section { at: usize, indent: usize },
    /// Nowhere: llc then works out a default.
    #[default]
    None,
}

/// Where new stack objects are to be written.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::mir) struct StackKey {
    /// What stands after `stack:`, or the empty place for that key if there is none.
    pub value: Span,
    pub is_present: bool,
    pub indent: usize,
}

#[derive(Default)]
pub(super) struct Keys {
    pub name: String,
    pub name_position: Span,
    pub is_ssa: Option<bool>,
    pub is_allocated: bool,
    pub no_phis_claim: Option<Span>,
    pub is_entry: Option<bool>,
    pub has_calls: bool,
    pub has_stack: bool,
    pub lds_bytes: u32,
    pub preloaded_sgprs: u32,
    pub agpr_copy_vgpr: Option<u32>,
    pub occupancy: Option<u32>,
    pub occupancy_slot: OccupancySlot,
    /// What stands under `machineFunctionInfo:`.
    pub function_info: Span,
    /// What stands under `stack:`.
    pub stack: Span,
    pub stack_key: StackKey,
    pub frame: Frame,
    pub body: Span,
    pub body_indent: usize,
}

impl Keys {
    pub fn read(source: &str, document: Span, registers: &mut RegisterTable) -> Result<Self, Fault> {
        let mut keys =
            Self { body: Span::new(document.end as usize, document.end as usize), ..Self::default() };
        let sections = sections(source, document)?;
        if let Some(first) = sections.first() {
            keys.occupancy_slot = OccupancySlot::Section { at: first.start, indent: first.indent };
            let value = Span::new(first.start, first.start);
            keys.stack_key = StackKey { value, is_present: false, indent: first.indent };
        }
        for section in &sections {
            keys.read_section(source, section, registers)?;
        }
        let has = |key| sections.iter().any(|section| section.key == key);
        if !has("name") {
            return Err(Fault::new(document, "this is no machine function: it has no `name:`"));
        }
        if keys.name.is_empty() {
            let cause = "the function's name is empty, and llc cannot read such MIR back";
            return Err(Fault::new(keys.name_position, format!("{cause}; {OTHER_ROUTES}")));
        }
        // llc always prints these two keys, the body last.
        if has("exposesReturnsTwice") && !has("body") {
            return Err(Fault::new(
                keys.name_position,
                "the function has no `body:`; the file may be cut off",
            ));
        }
        Ok(keys)
    }

    fn read_section(
        &mut self,
        source: &str,
        section: &Section,
        registers: &mut RegisterTable,
    ) -> Result<(), Fault> {
        let value = || scalar(section.value.trim_ascii_start()).0;
        let has_entries = || Pairs(section.value).any(|(key, _)| key == "id");
        match section.key {
            "name" => {
                self.name = unquote(section.value.trim_ascii_start());
                self.name_position = span_of(source, value());
            }
            "isSSA" => self.is_ssa = Some(value() == "true"),
            "noVRegs" => self.is_allocated = value() == "true",
            "noPhis" => self.no_phis_claim = (value() == "true").then(|| span_of(source, value())),
            "registers" => read_registers(source, section.value, registers)?,
            "stack" => self.read_stack(source, section)?,
            "fixedStack" => self.has_stack |= has_entries(),
            "frameInfo" => self.has_calls = Pairs(section.value).any(|pair| pair == ("hasCalls", "true")),
            "machineFunctionInfo" => self.read_function_info(source, section)?,
            "body" => self.read_body(source, section)?,
            _ => {}
        }
        Ok(())
    }

    fn read_stack(&mut self, source: &str, section: &Section) -> Result<(), Fault> {
        let value = span_of(source, section.value);
        self.stack_key = StackKey { value, is_present: true, indent: section.indent };
        for (_, id) in Pairs(section.value).filter(|&(key, _)| key == "id") {
            (self.has_stack, self.stack) = (true, value);
            let next = number(source, id)?.saturating_add(1);
            self.frame.first_spill_slot = self.frame.first_spill_slot.max(next);
        }
        Ok(())
    }

    fn read_function_info(&mut self, source: &str, section: &Section) -> Result<(), Fault> {
        self.function_info = span_of(source, section.value);
        let (first_line, rest) = section.value.split_once('\n').unwrap_or_default();
        self.occupancy_slot = match rest.lines().find(|line| is_content(line)) {
            Some(line) if !is_content(first_line) && !line.contains('{') => {
                OccupancySlot::Key { at: span_of(source, line).start as usize, indent: indentation(line) }
            }
            _ => OccupancySlot::None,
        };
        for (key, value) in Pairs(section.value) {
            match key {
                "isEntryFunction" => self.is_entry = Some(value == "true"),
                "ldsSize" => self.lds_bytes = number(source, value)?,
                "numWaveDispatchSGPRs" => self.preloaded_sgprs = number(source, value)?,
                "vgprForAGPRCopy" => {
                    self.agpr_copy_vgpr = value.strip_prefix("$vgpr").and_then(|number| number.parse().ok());
                }
                "stackPtrOffsetReg" => {
                    let named = value.strip_prefix('$').and_then(PhysReg::named);
                    self.frame.stack_pointer = named.unwrap_or(self.frame.stack_pointer);
                }
                "occupancy" => {
                    self.occupancy = Some(number(source, value)?);
                    self.occupancy_slot = OccupancySlot::Value(span_of(source, value));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn read_body(&mut self, source: &str, section: &Section) -> Result<(), Fault> {
        let (first_line, rest) = section.value.split_once('\n').unwrap_or_default();
        if !first_line.trim_ascii_start().starts_with('|') {
            return Err(Fault::new(span_of(source, section.key), "expected `body: |`"));
        }
        self.body = span_of(source, rest);
        self.body_indent = rest.lines().find(|line| is_content(line)).map_or(section.indent + 2, indentation);
        Ok(())
    }
}

fn read_registers(source: &str, list: &str, registers: &mut RegisterTable) -> Result<(), Fault> {
    let (mut id, mut class, mut declared) = (None, None, None);
    let mut pairs = Pairs(list);
    while let Some((key, value)) = pairs.next() {
        match key {
            "id" => id = Some(value),
            "class" => class = Some(value),
            "flags" if value.contains("WWM_REG") => {
                declared.into_iter().for_each(|id| registers.mark_whole_wave(id))
            }
            _ => {}
        }
        if let (Some(id_text), Some(name)) = (id, class) {
            let (number, name) = (number(source, id_text)?, span_of(source, name));
            registers.declare(number, span_of(source, id_text), registers.class(name)?, name)?;
            (id, class, declared) = (None, None, Some(number));
        }
        while id.is_none()
            && class.is_none()
            && let Some((entry, rest)) = PrintedEntry::split(pairs.0)
        {
            let (position, name) = (span_of(source, entry.id), span_of(source, entry.class_name));
            registers.declare(entry.number, position, Some(entry.class), name)?;
            (pairs.0, declared) = (rest, Some(entry.number));
        }
    }
    Ok(())
}

/// An entry of `registers:` as llc prints nearly all. Such lines are almost half of a file.
pub(in crate::mir) struct PrintedEntry<'a> {
    id: &'a str,
    pub number: u32,
    class_name: &'a str,
    pub class: RegClass,
}

impl<'a> PrintedEntry<'a> {
    pub const START: &'static str = " }\n  - { id: ";

    /// Reads from the last value of one entry to the last value of the next.
    #[inline]
    pub fn split(text: &'a str) -> Option<(Self, &'a str)> {
        let text = text.strip_prefix(Self::START)?;
        let (id, text) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let text = text.strip_prefix(", class: ")?;
        let (class_name, text) = text.split_at(memchr::memchr(b',', text.as_bytes())?);
        let text = text.strip_prefix(", preferred-register: '',")?;
        // YAML wraps the lines of classes with long names.
        let rest = text.strip_prefix(" flags: [  ]").or_else(|| text.strip_prefix(" \n      flags: [  ]"))?;
        Some((Self { id, number: id.parse().ok()?, class_name, class: RegClass::named(class_name)? }, rest))
    }
}

#[cfg(test)]
mod tests {
    use bevy_ecs::world::World;
    use wavelift_components::{ReadFunction, VirtualReg};

    use crate::mir::{Module, ReadError, ReadOptions};

    /// The classes of `%0` to `%2`, each with whether it is whole-wave, given entries as llc prints them.
    fn read(entries: [(u32, &str, &str); 3]) -> Result<[(&'static str, bool); 3], ReadError> {
        let list = entries.map(|(id, class, flags)| {
            format!("  - {{ id: {id}, class: {class}, preferred-register: '', flags: [ {flags} ] }}\n")
        });
        let text = format!(
            "name: f\nregisters:\n{}body: |\n  bb.0:\n    S_ENDPGM 0, implicit %0, implicit %1, implicit %2\n",
            list.concat()
        );
        let (mut world, options) =
            (World::new(), ReadOptions { gpu: Some("gfx942".into()), ..Default::default() });
        Module::parse(text)?.load(0, &options, &mut world)?;
        Ok([0, 1, 2]
            .map(|index| world.register(VirtualReg(index)))
            .map(|it| (it.class.name(), it.is_whole_wave)))
    }

    #[test]
    fn plain_entries_mix_with_others() {
        let found = read([(0, "sreg_32", ""), (1, "sreg_64", ""), (2, "vgpr_32", "WWM_REG")]);
        assert_eq!(found, Ok([("sreg_32", false), ("sreg_64", false), ("vgpr_32", true)]));
    }

    #[test]
    fn plain_entries_are_checked() {
        let message = |last| read([(0, "sreg_32", ""), (1, "sreg_64", ""), last]).unwrap_err().message;
        assert_eq!(message((1, "vgpr_32", "")), "register %1 is listed twice");
        assert!(message((2, "vgpr_33", "")).starts_with("unknown register class `vgpr_33`"));
    }
}
