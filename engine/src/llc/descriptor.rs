//! Putting a kernel's count of user SGPRs back into its descriptor, where no MIR can give it to llc.

use object::{Object, ObjectSection, ObjectSymbol};

/// Where `COMPUTE_PGM_RSRC2` stands in a kernel descriptor, and the count's bits in its first byte.
const RSRC2_OFFSET: u64 = 52;
const COUNT_BITS: u8 = 0b11_1110;

/// Sets the count of `kernel` in llc's assembly or object. `None` if there is no such descriptor.
pub(super) fn set_user_sgpr_count(code: &mut Vec<u8>, kernel: &str, count: u32) -> Option<()> {
    if let Ok(file) = object::File::parse(&code[..]) {
        let symbol = file.symbol_by_name(&format!("{kernel}.kd"))?;
        let (section_start, _) = file.section_by_index(symbol.section_index()?).ok()?.file_range()?;
        let at = usize::try_from(section_start + symbol.address() + RSRC2_OFFSET).ok()?;
        let bits = u8::try_from(count << 1).ok().filter(|bits| bits & !COUNT_BITS == 0)?;
        *code.get_mut(at)? = code.get(at)? & !COUNT_BITS | bits;
        return Some(());
    }
    let mut at = memchr::memmem::find(code, format!("\t.amdhsa_kernel {kernel}\n").as_bytes())?;
    // llc repeats the descriptor in comments.
    for label in [".amdhsa_user_sgpr_count ", "; COMPUTE_PGM_RSRC2:USER_SGPR: "] {
        at += memchr::memmem::find(&code[at..], label.as_bytes())? + label.len();
        let end = at + memchr::memchr(b'\n', &code[at..])?;
        code.splice(at..end, count.to_string().into_bytes());
    }
    Some(())
}
