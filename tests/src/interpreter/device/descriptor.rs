//! What the assembly tells the hardware and the runtime about a kernel: its descriptor and its metadata.

use ahash::AHashMap;

use super::Stop;
use super::expression::Symbols;

/// A kernel's launch interface.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// Its name.
    pub name: String,
    /// Its parameters, hidden ones too.
    pub parameters: Vec<Parameter>,
    /// The size that its work-groups must have.
    pub required_group_size: Option<[u32; 3]>,
    /// The most work-items that a group may have.
    pub max_group_size: u32,
    /// How many VGPRs and SGPRs it spills.
    pub spills: [u32; 2],
    /// The GPU's name.
    pub(super) gpu: String,
    /// The `.amdhsa_` directives, without that start.
    fields: AHashMap<String, u32>,
}

/// An entry of `.args` in the metadata.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Its `.value_kind`, such as `global_buffer` or `hidden_group_size_x`.
    pub kind: String,
    /// Where it lies in the kernel argument segment.
    pub offset: usize,
    /// Its bytes there.
    pub size: usize,
}

impl Kernel {
    /// A field of the descriptor. Those that this GPU lacks are zero.
    pub fn field(&self, name: &str) -> u32 {
        self.fields.get(name).copied().unwrap_or(0)
    }

    pub(super) fn has_field(&self, name: &str) -> bool {
        self.fields.contains_key(name)
    }

    pub(super) fn wave_size(&self) -> u32 {
        if self.field("wavefront_size32") == 1 { 32 } else { 64 }
    }

    /// 9 for gfx90a, 11 for gfx1100 and for gfx11-generic.
    pub(super) fn generation(&self) -> u32 {
        let version = self.gpu.trim_start_matches("gfx");
        let major =
            version.split_once('-').map_or(&version[..version.len().saturating_sub(2)], |(major, _)| major);
        major.parse().unwrap_or(0)
    }
}

/// Every kernel of a module for HSA.
pub fn read(assembly: &str) -> Result<Vec<Kernel>, Stop> {
    let target = between(assembly, ".amdgcn_target \"", "\"").filter(|target| target.contains("-amdhsa-"));
    let gpu = target.and_then(|target| target[target.find("gfx")?..].split(':').next());
    let gpu = gpu.ok_or_else(|| Stop::Unsupported("a module that is not for HSA".into()))?;
    let symbols = Symbols::new(assembly, assembly.contains(".amdhsa_accum_offset"));
    let metadata = between(assembly, "\namdhsa.kernels:", "\namdhsa.").unwrap_or_default();
    metadata.split("\n  - ").skip(1).map(|entry| kernel(entry, assembly, gpu, &symbols)).collect()
}

fn kernel(entry: &str, assembly: &str, gpu: &str, symbols: &Symbols) -> Result<Kernel, Stop> {
    // A key of the kernel is indented by four, and one of a parameter by eight.
    let entry = format!("\n    {entry}\n");
    let lacks = |what: &str| Stop::Fault(format!("a kernel's metadata lacks {what}"));
    let number =
        |key: &str| value(&entry, 4, key).and_then(|text| text.parse().ok()).ok_or_else(|| lacks(key));
    let name = value(&entry, 4, "symbol").and_then(|symbol| symbol.strip_suffix(".kd"));
    let name = name.ok_or_else(|| lacks("its symbol"))?;
    let directives = between(assembly, &format!(".amdhsa_kernel {name}\n"), ".end_amdhsa_kernel");
    let directives = directives.ok_or_else(|| Stop::Fault(format!("`{name}` has no descriptor")))?;
    let field = |(key, text): (&str, &str)| match symbols.evaluate(text) {
        Some(value) => Ok((key.to_owned(), value as u32)),
        None => Err(Stop::Unsupported(format!("the expression `{text}` for {key}"))),
    };
    let fields = directives.lines().filter_map(|line| line.trim().strip_prefix(".amdhsa_")?.split_once(' '));
    let parameter = |item: &str| {
        let item = format!("\n        {item}\n");
        let number = |key| value(&item, 8, key)?.parse().ok();
        let kind = value(&item, 8, "value_kind")?.to_owned();
        Some(Parameter { kind, offset: number("offset")?, size: number("size")? })
    };
    let parameters = list(&entry, "args").map(parameter).collect::<Option<_>>();
    let required: Vec<u32> =
        list(&entry, "reqd_workgroup_size").filter_map(|size| size.parse().ok()).collect();
    Ok(Kernel {
        name: name.to_owned(),
        parameters: parameters.ok_or_else(|| lacks("a parameter's place"))?,
        required_group_size: required.try_into().ok(),
        max_group_size: number("max_flat_workgroup_size")?,
        spills: [number("vgpr_spill_count")?, number("sgpr_spill_count")?],
        gpu: gpu.to_owned(),
        fields: fields.filter(|(key, _)| *key != "inst_pref_size").map(field).collect::<Result<_, _>>()?,
    })
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

fn value<'a>(entry: &'a str, indent: usize, key: &str) -> Option<&'a str> {
    Some(between(entry, &format!("\n{:indent$}.{key}:", ""), "\n")?.trim().trim_matches('\''))
}

fn list<'a>(entry: &'a str, key: &str) -> impl Iterator<Item = &'a str> {
    between(entry, &format!("\n    .{key}:"), "\n    .").unwrap_or_default().split("\n      - ").skip(1)
}
