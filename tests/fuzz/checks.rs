//! What must hold for any input. The fuzzers and a quick seeded test both call these.

use wavelift::bevy_ecs::world::World;
use wavelift::components::ReadFunction;
use wavelift::mir::{Module, ReadError, ReadOptions, print_instruction, write_function};

/// A function whose memory operands make the reader look into the IR module before it.
const USER_OF_THE_IR: &str = "...
---
name: kernel
body: |
  bb.0:
    %0:vreg_64 = IMPLICIT_DEF
    %1:vgpr_32 = GLOBAL_LOAD_DWORD %0, 0, 0, implicit $exec :: (load (s32) from %ir.a, !tbaa !0)
    %2:vgpr_32 = GLOBAL_LOAD_DWORD %0, 0, 0, implicit $exec :: (load (s32) from %ir.0, !alias.scope !3)
    %3:vgpr_32 = GLOBAL_LOAD_DWORD %0, 0, 0, implicit $exec :: (load (s32) from @table + 4)
    GLOBAL_STORE_DWORD %0, %1, 0, 0, implicit $exec :: (store (s32) into %ir.b, !noalias !3)
    S_ENDPGM 0
...
";

/// Reading `bytes` as MIR gives an error that can be shown, or functions that survive being written
/// and read again. Returns whether it gave functions.
pub fn read_mir(bytes: &[u8]) -> bool {
    match read_and_write(bytes) {
        Ok((instructions, written)) => {
            let again = read_and_write(written.as_bytes()).expect("what was written can be read");
            assert_eq!(instructions, again.0);
            true
        }
        Err(error) => {
            assert!(error.render("input").starts_with("error"));
            false
        }
    }
}

/// The same holds with `bytes` as the IR module of a sound function.
pub fn scan_ir(bytes: &[u8]) -> bool {
    let ir: String = String::from_utf8_lossy(bytes).lines().flat_map(|line| ["  ", line, "\n"]).collect();
    read_mir(format!("--- |\n{ir}{USER_OF_THE_IR}").as_bytes())
}

/// Every instruction printed afresh, and the file as it is written.
fn read_and_write(bytes: &[u8]) -> Result<(Vec<String>, String), ReadError> {
    let options = ReadOptions { gpu: Some("gfx908".to_owned()), ..ReadOptions::default() };
    let module = Module::from_bytes(bytes.to_vec())?;
    let (mut instructions, mut functions) = (Vec::new(), Vec::new());
    for index in 0..module.function_count() {
        let mut world = World::new();
        module.load(index, &options, &mut world)?;
        instructions.extend(world.instructions().map(|instruction| print_instruction(&world, instruction)));
        functions.push(write_function(&world));
    }
    Ok((instructions, module.splice(functions.iter().map(String::as_str)).concat()))
}
