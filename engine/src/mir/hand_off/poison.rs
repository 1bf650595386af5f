//! LLVM 19 prints a memory operand's pointer as `poison`, and reads only `undef`.

use crate::mir::ir::splits_at;
use crate::mir::stream::span_of;

/// They are equally long, which leaves every position as it is.
const PRINTED: &str = " poison`";
const READ: &str = "  undef`";

pub(in crate::mir) fn respell_poison(source: &mut String) {
    let lines = source.lines().filter(|line| line.contains(PRINTED));
    let found = lines.flat_map(|line| splits_at(line, PRINTED));
    for start in found.map(|(before, _)| span_of(source, before).end as usize).collect::<Vec<_>>() {
        source.replace_range(start..start + PRINTED.len(), READ);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_keeps_its_text() {
        let mut source = "@s = constant [8 x i8] c\" poison`\"\n(load from `ptr poison`)\n".to_owned();
        respell_poison(&mut source);
        assert_eq!(source, "@s = constant [8 x i8] c\" poison`\"\n(load from `ptr  undef`)\n");
    }
}
