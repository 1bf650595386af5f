//! Shortening the list of virtual registers, on which an llc that resumes would spend a fifth of its time.

use ahash::AHashSet;
use memchr::{memchr_iter, memmem};
use wavelift_components::target::Bank;

use super::read::PrintedEntry;

/// `mir` without the plain entries of `registers:` that nothing else in their document names. The others keep their
/// order, but llc numbers them anew.
pub(crate) fn without_unnamed_registers(mir: &str) -> String {
    let mut out = String::with_capacity(mir.len());
    for document in mir.split_inclusive("\n---") {
        let number_at = |sign: usize| {
            let digits = document[sign + 1..].bytes().take_while(u8::is_ascii_digit).count();
            document[sign + 1..][..digits].parse().ok()
        };
        let named: AHashSet<u32> = memchr_iter(b'%', document.as_bytes()).filter_map(number_at).collect();
        let mut copied = 0;
        for start in memmem::find_iter(document.as_bytes(), PrintedEntry::START) {
            if let Some((entry, rest)) = PrintedEntry::split(&document[start..])
                && rest.starts_with(" }")
                && !named.contains(&entry.number)
                // Before LLVM 21, the mere entry of an AGPR has llc give half of the registers to that file.
                && entry.class.bank() != Bank::Agpr
            {
                out.push_str(&document[copied..start]);
                copied = document.len() - rest.len();
            }
        }
        out.push_str(&document[copied..]);
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    fn document(ids: &[usize], body: &str) -> String {
        let entries = [
            "class: vgpr_32, preferred-register: '', flags: [  ]",
            "class: vgpr_32, preferred-register: '', flags: [  ]",
            "class: sreg_32, preferred-register: '', flags: [  ]",
            "class: sreg_32, preferred-register: '%4', flags: [  ]",
            "class: sreg_32, preferred-register: '', flags: [  ]",
            "class: agpr_32, preferred-register: '', flags: [  ]",
            "class: vgpr_32, preferred-register: '', flags: [ WWM_REG ]",
            "class: sgpr_64, preferred-register: '', flags: [  ]",
            "class: vreg_128_align2, preferred-register: '', \n      flags: [  ]",
        ];
        let list: String = ids.iter().map(|&id| format!("  - {{ id: {id}, {} }}\n", entries[id])).collect();
        let live_ins = "liveins:\n  - { reg: '$sgpr0_sgpr1', virtual-reg: '%7' }";
        format!("---\nname: f\nregisters:\n{list}{live_ins}\nbody: |\n  bb.0:\n    S_ENDPGM 0, {body}\n...\n")
    }

    #[test]
    fn only_plain_entries_that_their_own_function_never_names_go() {
        let (all, bodies) = ([0, 1, 2, 3, 4, 5, 6, 7, 8], ["implicit %2, implicit %18", "implicit %8.sub0"]);
        let expected =
            document(&[0, 2, 3, 4, 5, 6, 7], bodies[0]) + &document(&[0, 3, 4, 5, 6, 7, 8], bodies[1]);
        assert_eq!(without_unnamed_registers(&bodies.map(|body| document(&all, body)).concat()), expected);
    }
}
