//! The roles that the table generator lists by operation, against LLVM.

use wavelift::components::ReadFunction;
use wavelift::components::target::{Opcode, OpcodeFlags, OpcodeRoles, OperandName, PhysReg, Target};
use wavelift_tests::interpreter::{Inputs, run};
use wavelift_tests::llvm::llc;
use wavelift_tests::mir::{kernel, load};

/// Pseudos and real encodings alike, but not GlobalISel's opcodes.
fn opcodes() -> impl Iterator<Item = Opcode> {
    Opcode::all().filter(|opcode| !opcode.flags().contains(OpcodeFlags::GENERIC))
}

fn crosses_lanes(opcode: Opcode) -> bool {
    opcode.roles().contains(OpcodeRoles::CROSS_LANE)
        || opcode.flags().intersects(OpcodeFlags::CONVERGENT | OpcodeFlags::DPP | OpcodeFlags::WMMA)
}

/// A net for the opcodes that a new LLVM brings.
#[test]
fn no_list_lacks_an_opcode_that_llvm_names_like_its_members() {
    let nets: [(OpcodeRoles, &[&str]); 8] = [
        (OpcodeRoles::BOUNDARY, &["S_SETREG", "S_SETPRIO", "S_SET_GPR_IDX"]),
        (OpcodeRoles::WHOLE_WAVE, &["WQM", "WWM", "SET_INACTIVE", "WHOLE_WAVE"]),
        (OpcodeRoles::UNREPEATABLE, &["S_GETPC", "S_GETREG", "PS_LIVE", "LIFETIME_"]),
        (OpcodeRoles::SAVES_EXEC, &["SAVEEXEC"]),
        (OpcodeRoles::STARTS_INDEXING, &["GPR_IDX_ON"]),
        (OpcodeRoles::ENDS_INDEXING, &["GPR_IDX_OFF"]),
        (OpcodeRoles::STRIDE_64, &["ST64"]),
        (OpcodeRoles::LDS_DMA, &["LOAD_LDS", "STORE_LDS", "TO_LDS", "FROM_LDS", "_LDS_OFF", "_LDS_VBUFFER"]),
    ];
    let crossing =
        ["READLANE", "FIRSTLANE", "WRITELANE", "PERMLANE", "PERMUTE", "SWIZZLE", "MFMA", "WAVE_REDUCE"];
    // The pseudos come first, and end where the names start over.
    let last = Opcode::named("WWM_COPY").expect("the last pseudo");
    for opcode in opcodes().take_while(|&opcode| opcode <= last) {
        let says = |parts: &[&str]| parts.iter().any(|part| opcode.name().contains(part));
        for (role, parts) in nets {
            assert!(!says(parts) || opcode.roles().contains(role), "{opcode} lacks {role:?}");
        }
        let transposes = opcode.flags().contains(OpcodeFlags::MAY_LOAD) && says(&["_TR"]);
        assert!(!(says(&crossing) || transposes) || crosses_lanes(opcode), "{opcode} crosses lanes");
        if opcode.roles().contains(OpcodeRoles::READS_MASK) {
            let third = opcode.operand_index(OperandName::Src2);
            let class = third.and_then(|third| Target::new("gfx900", "").ok()?.operand_class(opcode, third));
            let takes_mask = class.is_some_and(|class| !class.bank().is_vector());
            assert!(takes_mask || opcode.implicit_uses().any(|reg| reg == PhysReg::VCC), "{opcode}");
        }
        if opcode.roles().intersects(OpcodeRoles::DROPS_LANES | OpcodeRoles::SAVES_EXEC) {
            assert!(opcode.implicit_defs().any(|reg| reg == PhysReg::EXEC), "{opcode}");
        }
    }
}

/// LLVM marks these intrinsics convergent, but not the opcodes that it selects for them.
#[test]
#[ignore = "needs LLVM 22"]
fn what_llvm_selects_for_a_convergent_intrinsic_crosses_lanes() {
    for (gpu, result, call) in [
        ("gfx1100", "i32", "permlane64(i32 %x)"),
        ("gfx1201", "i32", "permlane16.var(i32 %x, i32 %x, i32 %x, i1 0, i1 0)"),
        ("gfx1201", "i32", "permlanex16.var(i32 %x, i32 %x, i32 %x, i1 0, i1 0)"),
        ("gfx1201", "<2 x i32>", "global.load.tr.b64(ptr addrspace(1) %g)"),
        ("gfx1201", "<8 x i16>", "global.load.tr.b128(ptr addrspace(1) %g)"),
        ("gfx950", "<2 x i32>", "ds.read.tr4.b64(ptr addrspace(3) %l)"),
        ("gfx950", "<3 x i32>", "ds.read.tr6.b96(ptr addrspace(3) %l)"),
        ("gfx950", "<2 x i32>", "ds.read.tr8.b64(ptr addrspace(3) %l)"),
        ("gfx950", "<4 x i16>", "ds.read.tr16.b64(ptr addrspace(3) %l)"),
        ("gfx1250", "<8 x i16>", "ds.load.tr16.b128(ptr addrspace(3) %l)"),
        ("gfx1250", "<3 x i32>", "global.load.tr6.b96(ptr addrspace(1) %g)"),
        ("gfx1250", "i32", "permlane.bcast(i32 %x, i32 1, i32 2)"),
        ("gfx1250", "i32", "permlane.xor(i32 %x, i32 1, i32 2)"),
    ] {
        let ir = format!(
            "define {result} @f(i32 %x, ptr addrspace(1) %g, ptr addrspace(3) %l) {{
               %r = call {result} @llvm.amdgcn.{call}
               ret {result} %r
             }}"
        );
        let mir = llc(gpu, &["-stop-before=machine-scheduler"], &ir).unwrap();
        let mut selected = mir.split_whitespace().filter_map(Opcode::named);
        assert!(selected.any(|opcode| opcode.roles().contains(OpcodeRoles::CROSS_LANE)), "{call}\n{mir}");
    }
}

#[test]
fn the_operations_on_masks_compute_what_their_roles_say() {
    let (first, second) = (0b1100, 0b1010);
    let results = [
        (OpcodeRoles::MOVE, first),
        (OpcodeRoles::SELECT, first),
        (OpcodeRoles::AND, first & second),
        (OpcodeRoles::AND_NOT, first & !second),
        (OpcodeRoles::OR, first | second),
        (OpcodeRoles::XOR, first ^ second),
    ];
    for (role, expected) in results {
        let plain = |opcode: &Opcode| opcode.name().ends_with("_B64") && opcode.roles().contains(role);
        let mut count = 0;
        for opcode in opcodes().filter(plain) {
            let (sources, observed) = match opcode.operand_count() {
                2 if opcode.roles().contains(OpcodeRoles::SAVES_EXEC) => (first.to_string(), "$exec"),
                2 => (first.to_string(), "%r"),
                _ => (format!("{first}, {second}"), "%r"),
            };
            let implicit = opcode.implicit_defs().map(|reg| format!(", implicit-def ${reg}"));
            let implicit: String =
                implicit.chain(opcode.implicit_uses().map(|reg| format!(", implicit ${reg}"))).collect();
            let body = format!(
                "bb.0:\nS_CMP_EQ_U32 0, 0, implicit-def $scc\n%r:sreg_64 = {opcode} {sources}{implicit}
                 %o:sreg_64 = COPY {observed}\n$exec = S_MOV_B64 1\nS_ENDPGM 0, implicit %o"
            );
            let world = load("gfx900", &kernel("", &body));
            let trace = run(&world, &Inputs::seeded(0).with_exec(second.into())).trace;
            assert_eq!(trace.last_inputs(0), [expected, 0], "{opcode} on {:?}", world.target());
            count += 1;
        }
        assert!(count > 0, "{role:?}");
    }
}
