//! How a module's kernels are launched, as its assembly says: the descriptors and the metadata, apart from what
//! register allocation decides.

use std::collections::BTreeMap;

use super::assembly::FUNCTION_START;

/// The fields that follow from the registers, the spills or the length of the code, for HSA, PAL and Mesa.
const ALLOCATED_FIELDS: &[&str] = &[
    ".amdhsa_next_free_vgpr",
    ".amdhsa_next_free_sgpr",
    ".amdhsa_accum_offset",
    ".amdhsa_reserve_vcc",
    ".amdhsa_reserve_flat_scratch",
    ".amdhsa_inst_pref_size",
    // With calls, this is a formula over the last one too. Each function's own count stands in for it.
    ".amdhsa_named_barrier_count",
    ".amdhsa_private_segment_fixed_size",
    ".amdhsa_enable_private_segment",
    ".amdhsa_system_sgpr_private_segment_wavefront_offset",
    ".amdhsa_uses_dynamic_stack",
    ".sgpr_count",
    ".vgpr_count",
    ".agpr_count",
    ".sgpr_spill_count",
    ".vgpr_spill_count",
    ".private_segment_fixed_size",
    ".scratch_en",
    ".scratch_memory_size",
    ".backend_stack_size",
    ".stack_frame_size_in_bytes",
    ".dynamic_vgpr_saved_count",
    "granulated_workitem_vgpr_count",
    "granulated_wavefront_sgpr_count",
    "enable_sgpr_private_segment_wave_byte_offset",
    "workitem_private_segment_byte_size",
    "wavefront_sgpr_count",
    "workitem_vgpr_count",
];

/// The bits of hardware registers that do, by a part of the name that PAL's metadata shows, and by the addresses
/// that Mesa's sections use.
const ALLOCATED_BITS: [(&str, &[u32], u32); 3] = [
    ("PGM_RSRC1", &[0xb028, 0xb128, 0xb228, 0xb328, 0xb428, 0xb528, 0xb848], 0x3ff),
    ("PGM_RSRC2", &[0xb84c], 1),
    // The size of scratch memory, and the two counts of spills.
    ("TMPRING_SIZE", &[0xb860, 0x286e8, 4, 8], u32::MAX),
];

/// The lines that open and close a list of fields.
const LISTS: [(&str, &str); 4] = [
    (".amdhsa_kernel", ".end_amdhsa_kernel"),
    (".amd_kernel_code_t", ".end_amd_kernel_code_t"),
    (".amdgpu_metadata", ".end_amdgpu_metadata"),
    (".amdgpu_pal_metadata", ".end_amdgpu_pal_metadata"),
];

const MODULE: &str = "the module";

/// The fields of each kernel, and of the module. The order of the kernels does not count.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Interface(BTreeMap<String, Vec<String>>);

impl Interface {
    /// Reads llc's assembly.
    pub fn of(assembly: &str) -> Self {
        let (mut interface, mut function, mut registers) = (Self::default(), MODULE, Vec::new());
        let mut lines = assembly.lines().peekable();
        while let Some(line) = lines.next() {
            let directive = line.split_whitespace().next().unwrap_or_default();
            if let Some((_, name)) = line.split_once(FUNCTION_START) {
                function = name;
                interface.add(function, registers.drain(..));
            } else if let Some(&(_, end)) = LISTS.iter().find(|list| list.0 == directive) {
                let list: Vec<_> = lines.by_ref().take_while(|line| line.trim() != end).collect();
                match directive.ends_with("metadata") {
                    true => interface.add_metadata(&list),
                    false => interface.add(function, list.into_iter().filter_map(field)),
                }
            } else if directive == ".section" && line.contains(".AMDGPU.config") {
                let mut next = || lines.next_if(|line| line.contains(".long"))?.split_whitespace().nth(1);
                while let Some((address, value)) = next().zip(next()) {
                    let address = number(address).unwrap_or_default();
                    let row = ALLOCATED_BITS.iter().find(|row| row.1.contains(&address));
                    registers.extend(register(&format!("{address:#x}"), value, row.map_or(0, |row| row.2)));
                }
            } else if let Some((_, count)) =
                line.split_once(".num_named_barrier, ").filter(|_| directive == ".set")
            {
                let own = count.trim_start_matches("max(").split(',').next().filter(|&own| own != "0");
                interface.add(function, own.map(|own| format!("{own} named barriers")));
            } else if matches!(directive, ".amdgcn_target" | ".amdhsa_code_object_version") {
                interface.add(MODULE, field(line));
            }
        }
        interface
    }

    /// The first way in which this differs from `plain`, as a phrase.
    pub fn difference(&self, plain: &Self) -> Option<String> {
        self.0.keys().chain(plain.0.keys()).find_map(|owner| {
            let [ours, theirs] = [self, plain].map(|each| each.0.get(owner).map_or(&[][..], Vec::as_slice));
            let index =
                (0..ours.len().max(theirs.len())).find(|&index| ours.get(index) != theirs.get(index))?;
            let [ours, theirs] = [ours, theirs]
                .map(|fields| fields.get(index).map_or("nothing".to_owned(), |field| format!("`{field}`")));
            Some(format!("{owner} has {ours} in the place of {theirs}"))
        })
    }

    fn add(&mut self, owner: &str, fields: impl IntoIterator<Item = String>) {
        let mut fields = fields.into_iter().peekable();
        if fields.peek().is_some() {
            self.0.entry(owner.to_owned()).or_default().extend(fields);
        }
    }

    /// HSA's metadata has an entry for each kernel, in the order in which llc emitted them.
    fn add_metadata(&mut self, lines: &[&str]) {
        for entry in lines.chunk_by(|_, next| next.starts_with("    ")) {
            let symbol = entry.iter().find_map(|line| line.strip_prefix("    .symbol:")).map(str::trim);
            let owner = symbol.map_or(MODULE, |symbol| symbol.strip_suffix(".kd").unwrap_or(symbol));
            self.add(owner, entry.iter().copied().filter_map(field));
        }
    }
}

/// What counts of a line in a list of fields.
fn field(line: &str) -> Option<String> {
    let words: Vec<_> = line.trim_start_matches([' ', '\t', '-']).split_whitespace().collect();
    let (name, value) = (words.first()?.trim_end_matches(':'), words.last()?);
    let is_register = |row: &&(&str, _, _)| name.starts_with("'0x") && line.contains(row.0);
    match ALLOCATED_BITS.iter().find(is_register) {
        Some(row) => register(words[1].trim_matches(['(', ')', '\'', ':']), value, row.2),
        None => (!ALLOCATED_FIELDS.contains(&name)).then(|| words.join(" ")),
    }
}

/// A register without its `ignored` bits. Where callees decide some, llc prints a formula, which says nothing.
fn register(name: &str, value: &str, ignored: u32) -> Option<String> {
    Some(format!("{name} {:#x}", number(value)? & !ignored))
}

fn number(text: &str) -> Option<u32> {
    let value =
        text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| i64::from_str_radix(digits, 16));
    value.ok().map(|value| value as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Kernels as `(name, user SGPRs, VGPRs, arguments)`.
    fn module(kernels: &[(&str, u32, u32, &[&str])]) -> Interface {
        let (mut code, mut metadata) = (String::new(), String::new());
        for (name, user_sgprs, vgprs, arguments) in kernels {
            code += &format!(
                "\t.globl {name} {FUNCTION_START}{name}\n\t.amdhsa_kernel {name}\n\t\t.amdhsa_user_sgpr_count \
                 {user_sgprs}\n\t\t.amdhsa_next_free_vgpr {vgprs}\n\t.end_amdhsa_kernel\n"
            );
            let arguments: String =
                arguments.iter().map(|kind| format!("      - .value_kind: {kind}\n")).collect();
            metadata += &format!("  - .agpr_count: {vgprs}\n    .args:\n{arguments}    .symbol: {name}.kd\n");
        }
        Interface::of(&format!(
            "{code}\t.amdgpu_metadata\n---\namdhsa.kernels:\n{metadata}...\n\t.end_amdgpu_metadata\n"
        ))
    }

    #[test]
    fn allocation_and_the_order_of_kernels_do_not_count() {
        let plain = module(&[("a", 2, 40, &["by_value"]), ("b", 15, 8, &[])]);
        assert_eq!(module(&[("b", 15, 9, &[]), ("a", 2, 20, &["by_value"])]).difference(&plain), None);
    }

    #[test]
    fn a_descriptor_an_argument_and_a_kernel_do() {
        let plain = module(&[("a", 15, 8, &["by_value", "hidden_dynamic_lds_size"])]);
        let difference = |kernels| module(kernels).difference(&plain).unwrap();
        assert_eq!(
            difference(&[("a", 2, 8, &["by_value", "hidden_dynamic_lds_size"])]),
            "a has `.amdhsa_user_sgpr_count 2` in the place of `.amdhsa_user_sgpr_count 15`"
        );
        assert!(difference(&[("a", 15, 8, &["by_value"])]).ends_with("hidden_dynamic_lds_size`"));
        assert!(difference(&[]).starts_with("a has nothing"));
    }

    #[test]
    fn hardware_registers_count_bit_by_bit() {
        let pal = |value| format!(".amdgpu_pal_metadata\n      '0x2e13 (COMPUTE_PGM_RSRC2)': {value:#x}\n");
        let mesa = |value| {
            format!("\t.section\t.AMDGPU.config\n\t.long\t47180\n\t.long\t{value}\n{FUNCTION_START}k\n")
        };
        for text in [pal, mesa] {
            let [plain, with_scratch, with_user_sgprs] =
                [0, 1, 8].map(|value: u32| Interface::of(&text(value)));
            assert!(
                with_scratch.difference(&plain).is_none() && with_user_sgprs.difference(&plain).is_some()
            );
        }
    }
}
