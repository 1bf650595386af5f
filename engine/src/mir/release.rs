//! Which release of LLVM a module is from, and which GPU its triple names. MIR states neither outright.

use wavelift_components::target::Release;

/// Whether `triple` is AMDGPU's. From LLVM 24 it begins as `amdgpu9.42`.
pub(crate) fn is_amdgpu(triple: &str) -> bool {
    triple.starts_with("amdgcn") || triple.starts_with("amdgpu")
}

/// The `gfx942` of `amdgpu9.42-amd-amdhsa`. A triple for a whole family, such as `amdgpu9.4`, names none.
pub(crate) fn gpu_of_triple(triple: &str) -> Option<String> {
    let (major, rest) = triple.strip_prefix("amdgpu")?.split('-').next()?.split_once('.')?;
    (rest.len() == 2).then(|| format!("gfx{major}{rest}"))
}

/// The release that printed a module, by what each one added. `keys` is the text of one of its functions. MIR
/// that people typed has none of the marks, and counts as the default release's.
pub(super) fn release_of(triple: &str, data_layout: &str, keys: &str) -> Release {
    let marks = [
        (Release::Llvm24, triple, "amdgpu"),
        (Release::Llvm23, keys, "\n  framePointerPolicy:"),
        (Release::Llvm22, data_layout, "-m:e"),
        (Release::Llvm21, data_layout, "-p8:128:128:128:48"),
        (Release::Llvm20, if data_layout.contains("-p9:") { keys } else { "" }, "\nhasFakeUses:"),
        (Release::Llvm19, data_layout, "-p9:"),
    ];
    let is_there = |text: &str, mark: &str| memchr::memmem::find(text.as_bytes(), mark.as_bytes()).is_some();
    marks.into_iter().find(|&(_, text, mark)| is_there(text, mark)).map_or_else(Release::default, |row| row.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_triple_names_a_gpu_or_a_family() {
        let gpus = ["amdgpu9.0a-amd-amdhsa", "amdgpu11.00", "amdgpu9.4-amd-amdhsa", "amdgcn-amd-amdhsa"];
        assert_eq!(gpus.map(gpu_of_triple), [Some("gfx90a".into()), Some("gfx1100".into()), None, None]);
    }
}
