; ModuleID = '<stdin>'
source_filename = "source/branches.gfx90a.cl"
target datalayout = "e-m:e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-p7:160:256:256:32-p8:128:128:128:48-p9:192:256:256:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-v2048:2048-n32:64-S32-A5-G1-ni:7:8:9"
target triple = "amdgcn-amd-amdhsa"

; Function Attrs: nofree norecurse nosync nounwind memory(argmem: readwrite)
define protected amdgpu_kernel void @branches(ptr addrspace(1) noundef readonly align 16 captures(none) %0, ptr addrspace(1) noundef writeonly align 16 captures(none) %1, ptr addrspace(1) noundef align 16 captures(none) %2, i32 noundef %3) local_unnamed_addr #0 !dbg !12 !kernel_arg_addr_space !30 !kernel_arg_access_qual !31 !kernel_arg_type !32 !kernel_arg_base_type !33 !kernel_arg_type_qual !34 {
    #dbg_value(ptr addrspace(1) %0, !26, !DIExpression(DW_OP_constu, 5, DW_OP_swap, DW_OP_xderef), !35)
    #dbg_value(ptr addrspace(1) %1, !27, !DIExpression(DW_OP_constu, 5, DW_OP_swap, DW_OP_xderef), !35)
    #dbg_value(ptr addrspace(1) %2, !28, !DIExpression(DW_OP_constu, 5, DW_OP_swap, DW_OP_xderef), !35)
    #dbg_value(i32 %3, !29, !DIExpression(DW_OP_constu, 5, DW_OP_swap, DW_OP_xderef), !35)
    #dbg_value(ptr addrspace(1) %0, !36, !DIExpression(DW_OP_constu, 5, DW_OP_swap, DW_OP_xderef), !51)
    #dbg_value(ptr addrspace(1) %1, !39, !DIExpression(DW_OP_constu, 5, DW_OP_swap, DW_OP_xderef), !51)
    #dbg_value(ptr addrspace(1) %2, !40, !DIExpression(DW_OP_constu, 5, DW_OP_swap, DW_OP_xderef), !51)
    #dbg_value(i32 %3, !41, !DIExpression(DW_OP_constu, 5, DW_OP_swap, DW_OP_xderef), !51)
  %5 = tail call i32 @llvm.amdgcn.workitem.id.x(), !dbg !53
    #dbg_value(i32 %5, !42, !DIExpression(DW_OP_constu, 5, DW_OP_swap, DW_OP_xderef), !51)
    #dbg_value(<4 x float> zeroinitializer, !43, !DIExpression(DW_OP_constu, 5, DW_OP_swap, DW_OP_xderef), !51)
    #dbg_value(i32 0, !44, !DIExpression(DW_OP_constu, 5, DW_OP_swap, DW_OP_xderef), !54)
  %6 = icmp sgt i32 %3, 0, !dbg !55
  %7 = zext nneg i32 %5 to i64
  br i1 %6, label %8, label %39, !dbg !56

8:                                                ; preds = %4
  %9 = getelementptr inbounds nuw <4 x float>, ptr addrspace(1) %2, i64 %7
  br label %10, !dbg !56

10:                                               ; preds = %35, %8
  %11 = phi <4 x float> [ zeroinitializer, %8 ], [ %36, %35 ]
  %12 = phi i32 [ 0, %8 ], [ %37, %35 ]
    #dbg_value(<4 x float> %11, !43, !DIExpression(DW_OP_constu, 5, DW_OP_swap, DW_OP_xderef), !51)
    #dbg_value(i32 %12, !44, !DIExpression(DW_OP_constu, 5, DW_OP_swap, DW_OP_xderef), !54)
  %13 = shl nsw i32 %12, 6, !dbg !57
  %14 = add nuw nsw i32 %13, %5, !dbg !58
  %15 = zext nneg i32 %14 to i64, !dbg !59
  %16 = getelementptr inbounds nuw <4 x float>, ptr addrspace(1) %0, i64 %15, !dbg !59
  %17 = load <4 x float>, ptr addrspace(1) %16, align 16, !dbg !59, !tbaa !60
    #dbg_value(<4 x float> %17, !46, !DIExpression(DW_OP_constu, 5, DW_OP_swap, DW_OP_xderef), !61)
  %18 = getelementptr inbounds nuw i8, ptr addrspace(1) %16, i64 65536, !dbg !62
  %19 = load <4 x float>, ptr addrspace(1) %18, align 16, !dbg !62, !tbaa !60
    #dbg_value(<4 x float> %19, !49, !DIExpression(DW_OP_constu, 5, DW_OP_swap, DW_OP_xderef), !61)
  %20 = tail call <4 x float> @llvm.fmuladd.v4f32(<4 x float> %17, <4 x float> %19, <4 x float> %11), !dbg !63
    #dbg_value(<4 x float> %20, !50, !DIExpression(DW_OP_constu, 5, DW_OP_swap, DW_OP_xderef), !61)
  %21 = extractelement <4 x float> %17, i64 0, !dbg !64
  %22 = extractelement <4 x float> %19, i64 1, !dbg !66
  %23 = fcmp olt float %21, %22, !dbg !67
  br i1 %23, label %24, label %28, !dbg !67

24:                                               ; preds = %10
  %25 = load <4 x float>, ptr addrspace(1) %9, align 16, !dbg !68
  %26 = shufflevector <4 x float> %25, <4 x float> %20, <4 x i32> <i32 0, i32 6, i32 2, i32 3>, !dbg !68
  store <4 x float> %26, ptr addrspace(1) %9, align 16, !dbg !68
  %27 = fmul <4 x float> %17, %20, !dbg !70
    #dbg_value(<4 x float> %27, !43, !DIExpression(DW_OP_constu, 5, DW_OP_swap, DW_OP_xderef), !51)
  br label %35, !dbg !71

28:                                               ; preds = %10
  %29 = add nuw nsw i32 %12, %5, !dbg !72
  %30 = zext nneg i32 %29 to i64, !dbg !74
  %31 = getelementptr inbounds nuw <4 x float>, ptr addrspace(1) %2, i64 %30, !dbg !74
  %32 = load <4 x float>, ptr addrspace(1) %31, align 16, !dbg !74, !tbaa !60
  %33 = fneg <4 x float> %20, !dbg !75
  %34 = tail call <4 x float> @llvm.fmuladd.v4f32(<4 x float> %33, <4 x float> %32, <4 x float> %19), !dbg !75
    #dbg_value(<4 x float> %34, !43, !DIExpression(DW_OP_constu, 5, DW_OP_swap, DW_OP_xderef), !51)
  br label %35

35:                                               ; preds = %28, %24
  %36 = phi <4 x float> [ %27, %24 ], [ %34, %28 ], !dbg !76
    #dbg_value(<4 x float> %36, !43, !DIExpression(DW_OP_constu, 5, DW_OP_swap, DW_OP_xderef), !51)
  %37 = add nuw nsw i32 %12, 1, !dbg !77
    #dbg_value(i32 %37, !44, !DIExpression(DW_OP_constu, 5, DW_OP_swap, DW_OP_xderef), !54)
  %38 = icmp eq i32 %37, %3, !dbg !55
  br i1 %38, label %39, label %10, !dbg !56, !llvm.loop !78

39:                                               ; preds = %35, %4
  %40 = phi <4 x float> [ zeroinitializer, %4 ], [ %36, %35 ], !dbg !51
  %41 = getelementptr inbounds nuw <4 x float>, ptr addrspace(1) %1, i64 %7, !dbg !80
  store <4 x float> %40, ptr addrspace(1) %41, align 16, !dbg !81, !tbaa !60
  ret void, !dbg !82
}

; Function Attrs: nocallback nofree nosync nounwind speculatable willreturn memory(none)
declare noundef range(i32 0, 1024) i32 @llvm.amdgcn.workitem.id.x() #1

; Function Attrs: nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare <4 x float> @llvm.fmuladd.v4f32(<4 x float>, <4 x float>, <4 x float>) #2

attributes #0 = { nofree norecurse nosync nounwind memory(argmem: readwrite) "amdgpu-agpr-alloc"="0" "amdgpu-flat-work-group-size"="1,256" "amdgpu-no-cluster-id-x" "amdgpu-no-cluster-id-y" "amdgpu-no-cluster-id-z" "amdgpu-no-completion-action" "amdgpu-no-default-queue" "amdgpu-no-dispatch-id" "amdgpu-no-dispatch-ptr" "amdgpu-no-flat-scratch-init" "amdgpu-no-heap-ptr" "amdgpu-no-hostcall-ptr" "amdgpu-no-implicitarg-ptr" "amdgpu-no-lds-kernel-id" "amdgpu-no-multigrid-sync-arg" "amdgpu-no-queue-ptr" "amdgpu-no-workgroup-id-x" "amdgpu-no-workgroup-id-y" "amdgpu-no-workgroup-id-z" "amdgpu-no-workitem-id-x" "amdgpu-no-workitem-id-y" "amdgpu-no-workitem-id-z" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="gfx90a" "target-features"="+16-bit-insts,+atomic-buffer-global-pk-add-f16-insts,+atomic-fadd-rtn-insts,+atomic-fmin-fmax-global-f64,+ci-insts,+cube-insts,+cvt-pknorm-vop2-insts,+dl-insts,+dot1-insts,+dot10-insts,+dot2-insts,+dot3-insts,+dot4-insts,+dot5-insts,+dot6-insts,+dot7-insts,+dpp,+gfx8-insts,+gfx9-insts,+gfx90a-insts,+lerp-inst,+mai-insts,+qsad-insts,+s-memrealtime,+s-memtime-inst,+sad-insts,+wavefrontsize64" "uniform-work-group-size"="true" }
attributes #1 = { nocallback nofree nosync nounwind speculatable willreturn memory(none) }
attributes #2 = { nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none) }

!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2, !3, !4, !5, !6}
!opencl.ocl.version = !{!7}
!llvm.errno.tbaa = !{!8}

!0 = distinct !DICompileUnit(language: DW_LANG_OpenCL, file: !1, isOptimized: true, runtimeVersion: 0, emissionKind: FullDebug, splitDebugInlining: false, nameTableKind: None)
!1 = !DIFile(filename: "source/branches.gfx90a.cl", directory: ".", checksumkind: CSK_MD5, checksum: "4e66d1616d197b1075c5557ddd0ab825")
!2 = !{i32 1, !"amdhsa_code_object_version", i32 600}
!3 = !{i32 7, !"Dwarf Version", i32 5}
!4 = !{i32 2, !"Debug Info Version", i32 3}
!5 = !{i32 1, !"wchar_size", i32 4}
!6 = !{i32 8, !"PIC Level", i32 2}
!7 = !{i32 1, i32 2}
!8 = !{!9, !9, i64 0}
!9 = !{!"int", !10, i64 0}
!10 = !{!"omnipotent char", !11, i64 0}
!11 = !{!"Simple C/C++ TBAA"}
!12 = distinct !DISubprogram(name: "branches", scope: !1, file: !1, line: 2, type: !13, scopeLine: 2, flags: DIFlagPrototyped | DIFlagAllCallsDescribed, spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: !0, retainedNodes: !25)
!13 = !DISubroutineType(cc: DW_CC_LLVM_DeviceKernel, types: !14)
!14 = !{null, !15, !23, !23, !24}
!15 = !DIDerivedType(tag: DW_TAG_pointer_type, baseType: !16, size: 64)
!16 = !DIDerivedType(tag: DW_TAG_const_type, baseType: !17)
!17 = !DIDerivedType(tag: DW_TAG_typedef, name: "float4", file: !18, line: 118, baseType: !19)
!18 = !DIFile(filename: "/usr/lib/llvm-22/lib/clang/22/include/opencl-c-base.h", directory: "", checksumkind: CSK_MD5, checksum: "be11a690c37450a0034f006875ffc62b")
!19 = !DICompositeType(tag: DW_TAG_array_type, baseType: !20, size: 128, flags: DIFlagVector, elements: !21)
!20 = !DIBasicType(name: "float", size: 32, encoding: DW_ATE_float)
!21 = !{!22}
!22 = !DISubrange(count: 4)
!23 = !DIDerivedType(tag: DW_TAG_pointer_type, baseType: !17, size: 64)
!24 = !DIBasicType(name: "int", size: 32, encoding: DW_ATE_signed)
!25 = !{!26, !27, !28, !29}
!26 = !DILocalVariable(name: "in", arg: 1, scope: !12, file: !1, line: 2, type: !15)
!27 = !DILocalVariable(name: "out", arg: 2, scope: !12, file: !1, line: 2, type: !23)
!28 = !DILocalVariable(name: "rest", arg: 3, scope: !12, file: !1, line: 2, type: !23)
!29 = !DILocalVariable(name: "count", arg: 4, scope: !12, file: !1, line: 2, type: !24)
!30 = !{i32 1, i32 1, i32 1, i32 0}
!31 = !{!"none", !"none", !"none", !"none"}
!32 = !{!"float4*", !"float4*", !"float4*", !"int"}
!33 = !{!"float __attribute__((ext_vector_type(4)))*", !"float __attribute__((ext_vector_type(4)))*", !"float __attribute__((ext_vector_type(4)))*", !"int"}
!34 = !{!"const", !"", !"", !""}
!35 = !DILocation(line: 0, scope: !12)
!36 = !DILocalVariable(name: "in", arg: 1, scope: !37, file: !1, line: 2, type: !15)
!37 = distinct !DISubprogram(name: "branches", linkageName: "__clang_ocl_kern_imp_branches", scope: !1, file: !1, line: 2, type: !13, scopeLine: 2, flags: DIFlagPrototyped | DIFlagAllCallsDescribed, spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: !0, retainedNodes: !38)
!38 = !{!36, !39, !40, !41, !42, !43, !44, !46, !49, !50}
!39 = !DILocalVariable(name: "out", arg: 2, scope: !37, file: !1, line: 2, type: !23)
!40 = !DILocalVariable(name: "rest", arg: 3, scope: !37, file: !1, line: 2, type: !23)
!41 = !DILocalVariable(name: "count", arg: 4, scope: !37, file: !1, line: 2, type: !24)
!42 = !DILocalVariable(name: "id", scope: !37, file: !1, line: 3, type: !24)
!43 = !DILocalVariable(name: "sum", scope: !37, file: !1, line: 4, type: !17)
!44 = !DILocalVariable(name: "step", scope: !45, file: !1, line: 5, type: !24)
!45 = distinct !DILexicalBlock(scope: !37, file: !1, line: 5, column: 3)
!46 = !DILocalVariable(name: "left", scope: !47, file: !1, line: 6, type: !17)
!47 = distinct !DILexicalBlock(scope: !48, file: !1, line: 5, column: 44)
!48 = distinct !DILexicalBlock(scope: !45, file: !1, line: 5, column: 3)
!49 = !DILocalVariable(name: "right", scope: !47, file: !1, line: 7, type: !17)
!50 = !DILocalVariable(name: "mixed", scope: !47, file: !1, line: 8, type: !17)
!51 = !DILocation(line: 0, scope: !37, inlinedAt: !52)
!52 = distinct !DILocation(line: 2, column: 99, scope: !12)
!53 = !DILocation(line: 3, column: 12, scope: !37, inlinedAt: !52)
!54 = !DILocation(line: 0, scope: !45, inlinedAt: !52)
!55 = !DILocation(line: 5, column: 27, scope: !48, inlinedAt: !52)
!56 = !DILocation(line: 5, column: 3, scope: !45, inlinedAt: !52)
!57 = !DILocation(line: 6, column: 30, scope: !47, inlinedAt: !52)
!58 = !DILocation(line: 6, column: 25, scope: !47, inlinedAt: !52)
!59 = !DILocation(line: 6, column: 19, scope: !47, inlinedAt: !52)
!60 = !{!10, !10, i64 0}
!61 = !DILocation(line: 0, scope: !47, inlinedAt: !52)
!62 = !DILocation(line: 7, column: 20, scope: !47, inlinedAt: !52)
!63 = !DILocation(line: 8, column: 33, scope: !47, inlinedAt: !52)
!64 = !DILocation(line: 9, column: 9, scope: !65, inlinedAt: !52)
!65 = distinct !DILexicalBlock(scope: !47, file: !1, line: 9, column: 9)
!66 = !DILocation(line: 9, column: 18, scope: !65, inlinedAt: !52)
!67 = !DILocation(line: 9, column: 16, scope: !65, inlinedAt: !52)
!68 = !DILocation(line: 10, column: 18, scope: !69, inlinedAt: !52)
!69 = distinct !DILexicalBlock(scope: !65, file: !1, line: 9, column: 27)
!70 = !DILocation(line: 11, column: 18, scope: !69, inlinedAt: !52)
!71 = !DILocation(line: 12, column: 5, scope: !69, inlinedAt: !52)
!72 = !DILocation(line: 13, column: 39, scope: !73, inlinedAt: !52)
!73 = distinct !DILexicalBlock(scope: !65, file: !1, line: 12, column: 12)
!74 = !DILocation(line: 13, column: 29, scope: !73, inlinedAt: !52)
!75 = !DILocation(line: 13, column: 19, scope: !73, inlinedAt: !52)
!76 = !DILocation(line: 0, scope: !65, inlinedAt: !52)
!77 = !DILocation(line: 5, column: 40, scope: !48, inlinedAt: !52)
!78 = distinct !{!78, !56, !79}
!79 = !DILocation(line: 15, column: 3, scope: !45, inlinedAt: !52)
!80 = !DILocation(line: 16, column: 3, scope: !37, inlinedAt: !52)
!81 = !DILocation(line: 16, column: 11, scope: !37, inlinedAt: !52)
!82 = !DILocation(line: 17, column: 1, scope: !12)
