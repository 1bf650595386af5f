//! What an assembly for HSA says of its GPU, and of the waves that a launch leaves room for.

use wavelift_components::target::{KernelAttributes, Limits, Target};

use super::Figures;
use super::assembly::FUNCTION_START;
use super::build::{Ceilings, cap_occupancy};

/// The GPU that `assembly` names, in the mode of its first kernel.
pub fn read_target(assembly: &str) -> Result<Target, String> {
    let id = directive(assembly, ".amdgcn_target").ok_or("it has no `.amdgcn_target`")?;
    let triple_and_gpu = id.trim_matches('"').split(':').next().unwrap_or_default();
    let gpu = triple_and_gpu.find("-gfx").map_or(triple_and_gpu, |dash| &triple_and_gpu[dash + 1..]);
    let modes =
        [(".amdhsa_wavefront_size32", "+wavefrontsize64"), (".amdhsa_workgroup_processor_mode", "+cumode")];
    let switched_off = modes.iter().filter(|(name, _)| directive(assembly, name) == Some("0"));
    let features: Vec<_> = switched_off.map(|mode| mode.1).collect();
    Target::new(gpu, &features.join(",")).map_err(|error| error.to_string())
}

impl Figures {
    /// As [`Self::of`], for kernels that are launched with so much more LDS. That caps their occupancy.
    pub fn at_launch(assembly: &str, target: Target, dynamic_lds_bytes: u32) -> Self {
        let mut figures = Self::of(assembly, target);
        if dynamic_lds_bytes == 0 {
            return figures;
        }
        // The metadata has an entry for each function with a descriptor, in the same order.
        let (code, metadata) = assembly.rsplit_once("\namdhsa.kernels:").unwrap_or_default();
        let kernels = code.split(FUNCTION_START).skip(1).filter(|text| text.contains("\t.amdhsa_kernel "));
        let ceiling = |entry: &str| {
            let number = |key| directive(entry, key)?.parse().ok();
            let attributes = KernelAttributes {
                lds_bytes: number(".group_segment_fixed_size:").unwrap_or(0),
                dynamic_lds_bytes,
                flat_work_group_size: number(".max_flat_workgroup_size:").map(|most| (1, most)),
                ..KernelAttributes::default()
            };
            Limits::new(target, &attributes).max_waves()
        };
        let names = kernels.filter_map(|text| text.lines().next());
        let ceilings: Ceilings = names.zip(metadata.split("\n  - ").skip(1).map(ceiling)).collect();
        cap_occupancy(&mut figures.allocations, &ceilings);
        figures
    }
}

/// The value on the first line that begins with the word `name`.
fn directive<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == name).then(|| words.next())?
    })
}
