//! Mending the IR that clang prints, where LLVM cannot take it through text.

use ahash::AHashSet;

use crate::mir::splits_at;

/// `ir` without the order of the uses of constants, which LLVM 19 and 20 print wrongly, and with a name for each
/// local function, without which MIR cannot be read.
pub(super) fn mended(ir: &str) -> String {
    let is_of_constant = |line: &&str| {
        line.trim_start().starts_with("uselistorder ") && !line.contains(" %") && !line.contains(" ptr @")
    };
    let is_local = |line: &&str| line.starts_with("define internal ") || line.starts_with("define private ");
    let names = ir
        .lines()
        .filter(is_local)
        .filter_map(|line| splits_at(line, "@").next().map(|(_, rest)| number_at(rest)));
    let unnamed: AHashSet<_> = names.filter(|number| !number.is_empty()).collect();

    let mut out = String::with_capacity(ir.len());
    for line in ir.split_inclusive('\n').filter(|line| !is_of_constant(line)) {
        let mut copied = 0;
        for (_, rest) in splits_at(line, "@").filter(|(_, rest)| unnamed.contains(number_at(rest))) {
            let name = line.len() - rest.len();
            out.extend([&line[copied..name], "__unnamed_function_"]);
            copied = name;
        }
        out.push_str(&line[copied..]);
    }
    out
}

fn number_at(text: &str) -> &str {
    &text[..text.bytes().take_while(u8::is_ascii_digit).count()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_local_functions_are_named_and_only_constants_lose_their_order() {
        let ir = "@0 = constant [2 x i8] c\"@1\"\n@12 = global ptr @1\ndefine internal void @1() {\n  \
                  uselistorder i32 0, { 1, 0 }\n  uselistorder i32 %2, { 1, 0 }\n}\n";
        let expected = ir.replace("@1\n", "@__unnamed_function_1\n").replace("@1(", "@__unnamed_function_1(");
        assert_eq!(mended(ir), expected.replace("  uselistorder i32 0, { 1, 0 }\n", ""));
    }
}
