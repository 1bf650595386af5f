//! The file around a generated body.

use super::Recipe;
use super::builder::Builder;

const ALIAS_METADATA: &str = r#"
  !0 = distinct !{!0}
  !1 = distinct !{!1, !0}
  !2 = distinct !{!2, !0}
  !3 = !{!1}
  !4 = !{!2}
  !5 = !{!1, !2}
  !6 = !{!"types"}
  !7 = !{!"char", !6, i64 0}
  !8 = !{!"int", !7, i64 0}
  !9 = !{!"float", !7, i64 0}
  !11 = !{!7, !7, i64 0}
  !12 = !{!8, !8, i64 0}
  !13 = !{!9, !9, i64 0}"#;

const DEBUG_METADATA: &str = r#"
  !llvm.dbg.cu = !{!20}
  !llvm.module.flags = !{!22}
  !20 = distinct !DICompileUnit(language: DW_LANG_C99, file: !21, emissionKind: FullDebug)
  !21 = !DIFile(filename: "kernel.c", directory: "")
  !22 = !{i32 2, !"Debug Info Version", i32 3}
  !23 = distinct !DISubprogram(name: "kernel", file: !21, line: 1, type: !26, spFlags: DISPFlagDefinition, unit: !20)
  !24 = !DILocalVariable(name: "value", scope: !23, file: !21, line: 2, type: !27)
  !25 = !DILocation(line: 2, scope: !23)
  !26 = !DISubroutineType(types: !{})
  !27 = !DIBasicType(name: "int", size: 32, encoding: DW_ATE_signed)"#;

pub fn file(recipe: &Recipe, builder: &Builder) -> String {
    let Recipe { gpu, features, .. } = recipe;
    let limits = [("vgpr", recipe.vgpr_limit), ("sgpr", recipe.sgpr_limit)];
    let limits =
        limits.iter().filter_map(|(bank, limit)| Some(format!(r#" "amdgpu-num-{bank}"="{}""#, (*limit)?)));
    let limits: String = limits.collect();
    let agprs = if recipe.has_constraints { "" } else { r#""amdgpu-agpr-alloc"="0" "# };
    let (location, debug) = if recipe.has_debug_values { (" !dbg !23", DEBUG_METADATA) } else { ("", "") };
    let exec_copy = if builder.target.wave_size() == 32 { "$sgpr28" } else { "$sgpr28_sgpr29" };
    let (pointers, body) = (builder.pointers.join("\n    "), &builder.body);
    format!(
        r#"--- |
  define amdgpu_kernel void @kernel(ptr addrspace(1) noalias %a, ptr addrspace(1) noalias %b, ptr addrspace(1) %c, ptr addrspace(1) %d) #0{location} {{
    {pointers}
    ret void
  }}

  attributes #0 = {{ "target-cpu"="{gpu}" "target-features"="{features}" "amdgpu-flat-work-group-size"="1,256" {agprs}"amdgpu-no-flat-scratch-init"{limits} }}
{ALIAS_METADATA}{debug}
...
---
name: kernel
tracksRegLiveness: true
isSSA: false
noPhis: true
machineFunctionInfo:
  isEntryFunction: true
  scratchRSrcReg: '$sgpr0_sgpr1_sgpr2_sgpr3'
  frameOffsetReg: '$fp_reg'
  stackPtrOffsetReg: '$sgpr32'
  sgprForEXECCopy: '{exec_copy}'
  argumentInfo:
    privateSegmentBuffer: {{ reg: '$sgpr0_sgpr1_sgpr2_sgpr3' }}
    kernargSegmentPtr: {{ reg: '$sgpr4_sgpr5' }}
    workGroupIDX: {{ reg: '$sgpr6' }}
    privateSegmentWaveByteOffset: {{ reg: '$sgpr7' }}
    workItemIDX: {{ reg: '$vgpr0' }}
body: |
{body}...
"#
    )
}
