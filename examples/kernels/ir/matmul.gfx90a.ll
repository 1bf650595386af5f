; ModuleID = '<stdin>'
source_filename = "source/matmul.gfx90a.cl"
target datalayout = "e-m:e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-p7:160:256:256:32-p8:128:128:128:48-p9:192:256:256:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-v2048:2048-n32:64-S32-A5-G1-ni:7:8:9"
target triple = "amdgcn-amd-amdhsa"

@matmul.a_tile = internal unnamed_addr addrspace(3) global [16 x [16 x <4 x float>]] undef, align 16
@matmul.b_tile = internal unnamed_addr addrspace(3) global [16 x [16 x <4 x float>]] undef, align 16

; Function Attrs: convergent nofree norecurse nounwind
define protected amdgpu_kernel void @matmul(ptr addrspace(1) noalias noundef readonly align 16 captures(none) %0, ptr addrspace(1) noalias noundef readonly align 16 captures(none) %1, ptr addrspace(1) noalias noundef writeonly align 16 captures(none) %2, i32 noundef %3) local_unnamed_addr #0 !kernel_arg_addr_space !8 !kernel_arg_access_qual !9 !kernel_arg_type !10 !kernel_arg_base_type !11 !kernel_arg_type_qual !12 !reqd_work_group_size !13 {
  tail call void @llvm.experimental.noalias.scope.decl(metadata !14)
  tail call void @llvm.experimental.noalias.scope.decl(metadata !17)
  tail call void @llvm.experimental.noalias.scope.decl(metadata !19)
  %5 = tail call i32 @llvm.amdgcn.workitem.id.x()
  %6 = tail call i32 @llvm.amdgcn.workitem.id.y()
  %7 = tail call i32 @llvm.amdgcn.workgroup.id.x()
  %8 = shl i32 %7, 4
  %9 = tail call i32 @llvm.amdgcn.workgroup.id.y()
  %10 = shl i32 %9, 4
  %11 = lshr i32 %3, 2
  %12 = icmp eq i32 %3, 0
  br i1 %12, label %13, label %15

13:                                               ; preds = %4
  %14 = add i32 %8, %5
  br label %26

15:                                               ; preds = %4
  %16 = add i32 %10, %5
  %17 = getelementptr inbounds nuw [16 x <4 x float>], ptr addrspace(3) @matmul.a_tile, i32 %6
  %18 = getelementptr inbounds nuw <4 x float>, ptr addrspace(3) %17, i32 %5
  %19 = add i32 %8, %5
  %20 = getelementptr inbounds nuw [16 x <4 x float>], ptr addrspace(3) @matmul.b_tile, i32 %6
  %21 = getelementptr inbounds nuw <4 x float>, ptr addrspace(3) %20, i32 %5
  %22 = getelementptr inbounds nuw <4 x float>, ptr addrspace(3) @matmul.a_tile, i32 %6
  %23 = getelementptr inbounds nuw <4 x float>, ptr addrspace(3) @matmul.b_tile, i32 %5
  br label %54

24:                                               ; preds = %67
  %25 = bitcast <16 x float> %132 to <4 x i128>
  br label %26

26:                                               ; preds = %24, %13
  %27 = phi i32 [ %14, %13 ], [ %19, %24 ]
  %28 = phi <4 x i128> [ zeroinitializer, %13 ], [ %25, %24 ]
  %29 = add i32 %10, %6
  %30 = shl i32 %29, 2
  %31 = extractelement <4 x i128> %28, i64 0
  %32 = mul i32 %30, %11
  %33 = add i32 %27, %32
  %34 = zext i32 %33 to i64
  %35 = getelementptr inbounds nuw <4 x float>, ptr addrspace(1) %2, i64 %34
  store i128 %31, ptr addrspace(1) %35, align 16, !tbaa !21, !alias.scope !19, !noalias !22
  %36 = extractelement <4 x i128> %28, i64 1
  %37 = or disjoint i32 %30, 1
  %38 = mul i32 %37, %11
  %39 = add i32 %27, %38
  %40 = zext i32 %39 to i64
  %41 = getelementptr inbounds nuw <4 x float>, ptr addrspace(1) %2, i64 %40
  store i128 %36, ptr addrspace(1) %41, align 16, !tbaa !21, !alias.scope !19, !noalias !22
  %42 = extractelement <4 x i128> %28, i64 2
  %43 = or disjoint i32 %30, 2
  %44 = mul i32 %43, %11
  %45 = add i32 %27, %44
  %46 = zext i32 %45 to i64
  %47 = getelementptr inbounds nuw <4 x float>, ptr addrspace(1) %2, i64 %46
  store i128 %42, ptr addrspace(1) %47, align 16, !tbaa !21, !alias.scope !19, !noalias !22
  %48 = extractelement <4 x i128> %28, i64 3
  %49 = or disjoint i32 %30, 3
  %50 = mul i32 %49, %11
  %51 = add i32 %27, %50
  %52 = zext i32 %51 to i64
  %53 = getelementptr inbounds nuw <4 x float>, ptr addrspace(1) %2, i64 %52
  store i128 %48, ptr addrspace(1) %53, align 16, !tbaa !21, !alias.scope !19, !noalias !22
  ret void

54:                                               ; preds = %67, %15
  %55 = phi i32 [ 0, %15 ], [ %68, %67 ]
  %56 = phi <16 x float> [ zeroinitializer, %15 ], [ %132, %67 ]
  %57 = add i32 %55, %6
  %58 = mul i32 %57, %11
  %59 = add i32 %16, %58
  %60 = zext i32 %59 to i64
  %61 = getelementptr inbounds nuw <4 x float>, ptr addrspace(1) %0, i64 %60
  %62 = load <4 x float>, ptr addrspace(1) %61, align 16, !tbaa !21, !alias.scope !14, !noalias !23, !amdgpu.noclobber !24
  store <4 x float> %62, ptr addrspace(3) %18, align 16, !tbaa !21, !noalias !25
  %63 = add i32 %19, %58
  %64 = zext i32 %63 to i64
  %65 = getelementptr inbounds nuw <4 x float>, ptr addrspace(1) %1, i64 %64
  %66 = load <4 x float>, ptr addrspace(1) %65, align 16, !tbaa !21, !alias.scope !17, !noalias !26, !amdgpu.noclobber !24
  store <4 x float> %66, ptr addrspace(3) %21, align 16, !tbaa !21, !noalias !25
  fence syncscope("workgroup") release
  tail call void @llvm.amdgcn.s.barrier(), !noalias !25
  fence syncscope("workgroup") acquire
  br label %70

67:                                               ; preds = %70
  fence syncscope("workgroup") release
  tail call void @llvm.amdgcn.s.barrier(), !noalias !25
  fence syncscope("workgroup") acquire
  %68 = add i32 %55, 16
  %69 = icmp ult i32 %68, %3
  br i1 %69, label %54, label %24

70:                                               ; preds = %70, %54
  %71 = phi i32 [ 0, %54 ], [ %133, %70 ]
  %72 = phi <16 x float> [ %56, %54 ], [ %132, %70 ]
  %73 = getelementptr inbounds nuw [16 x <4 x float>], ptr addrspace(3) %22, i32 %71
  %74 = load <4 x float>, ptr addrspace(3) %73, align 16, !tbaa !21, !noalias !25
  %75 = getelementptr inbounds nuw [16 x <4 x float>], ptr addrspace(3) %23, i32 %71
  %76 = load <4 x float>, ptr addrspace(3) %75, align 16, !tbaa !21, !noalias !25
  %77 = shufflevector <4 x float> %74, <4 x float> poison, <4 x i32> zeroinitializer
  %78 = shufflevector <16 x float> %72, <16 x float> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %79 = tail call <4 x float> @llvm.fmuladd.v4f32(<4 x float> %77, <4 x float> %76, <4 x float> %78)
  %80 = shufflevector <4 x float> %74, <4 x float> poison, <4 x i32> <i32 1, i32 1, i32 1, i32 1>
  %81 = shufflevector <16 x float> %72, <16 x float> poison, <4 x i32> <i32 4, i32 5, i32 6, i32 7>
  %82 = tail call <4 x float> @llvm.fmuladd.v4f32(<4 x float> %80, <4 x float> %76, <4 x float> %81)
  %83 = shufflevector <4 x float> %74, <4 x float> poison, <4 x i32> <i32 2, i32 2, i32 2, i32 2>
  %84 = shufflevector <16 x float> %72, <16 x float> poison, <4 x i32> <i32 8, i32 9, i32 10, i32 11>
  %85 = tail call <4 x float> @llvm.fmuladd.v4f32(<4 x float> %83, <4 x float> %76, <4 x float> %84)
  %86 = shufflevector <4 x float> %74, <4 x float> poison, <4 x i32> <i32 3, i32 3, i32 3, i32 3>
  %87 = shufflevector <16 x float> %72, <16 x float> poison, <4 x i32> <i32 12, i32 13, i32 14, i32 15>
  %88 = tail call <4 x float> @llvm.fmuladd.v4f32(<4 x float> %86, <4 x float> %76, <4 x float> %87)
  %89 = or disjoint i32 %71, 1
  %90 = getelementptr inbounds nuw [16 x <4 x float>], ptr addrspace(3) %22, i32 %89
  %91 = load <4 x float>, ptr addrspace(3) %90, align 16, !tbaa !21, !noalias !25
  %92 = getelementptr inbounds nuw [16 x <4 x float>], ptr addrspace(3) %23, i32 %89
  %93 = load <4 x float>, ptr addrspace(3) %92, align 16, !tbaa !21, !noalias !25
  %94 = shufflevector <4 x float> %91, <4 x float> poison, <4 x i32> zeroinitializer
  %95 = tail call <4 x float> @llvm.fmuladd.v4f32(<4 x float> %94, <4 x float> %93, <4 x float> %79)
  %96 = shufflevector <4 x float> %91, <4 x float> poison, <4 x i32> <i32 1, i32 1, i32 1, i32 1>
  %97 = tail call <4 x float> @llvm.fmuladd.v4f32(<4 x float> %96, <4 x float> %93, <4 x float> %82)
  %98 = shufflevector <4 x float> %91, <4 x float> poison, <4 x i32> <i32 2, i32 2, i32 2, i32 2>
  %99 = tail call <4 x float> @llvm.fmuladd.v4f32(<4 x float> %98, <4 x float> %93, <4 x float> %85)
  %100 = shufflevector <4 x float> %91, <4 x float> poison, <4 x i32> <i32 3, i32 3, i32 3, i32 3>
  %101 = tail call <4 x float> @llvm.fmuladd.v4f32(<4 x float> %100, <4 x float> %93, <4 x float> %88)
  %102 = or disjoint i32 %71, 2
  %103 = getelementptr inbounds nuw [16 x <4 x float>], ptr addrspace(3) %22, i32 %102
  %104 = load <4 x float>, ptr addrspace(3) %103, align 16, !tbaa !21, !noalias !25
  %105 = getelementptr inbounds nuw [16 x <4 x float>], ptr addrspace(3) %23, i32 %102
  %106 = load <4 x float>, ptr addrspace(3) %105, align 16, !tbaa !21, !noalias !25
  %107 = shufflevector <4 x float> %104, <4 x float> poison, <4 x i32> zeroinitializer
  %108 = tail call <4 x float> @llvm.fmuladd.v4f32(<4 x float> %107, <4 x float> %106, <4 x float> %95)
  %109 = shufflevector <4 x float> %104, <4 x float> poison, <4 x i32> <i32 1, i32 1, i32 1, i32 1>
  %110 = tail call <4 x float> @llvm.fmuladd.v4f32(<4 x float> %109, <4 x float> %106, <4 x float> %97)
  %111 = shufflevector <4 x float> %104, <4 x float> poison, <4 x i32> <i32 2, i32 2, i32 2, i32 2>
  %112 = tail call <4 x float> @llvm.fmuladd.v4f32(<4 x float> %111, <4 x float> %106, <4 x float> %99)
  %113 = shufflevector <4 x float> %104, <4 x float> poison, <4 x i32> <i32 3, i32 3, i32 3, i32 3>
  %114 = tail call <4 x float> @llvm.fmuladd.v4f32(<4 x float> %113, <4 x float> %106, <4 x float> %101)
  %115 = or disjoint i32 %71, 3
  %116 = getelementptr inbounds nuw [16 x <4 x float>], ptr addrspace(3) %22, i32 %115
  %117 = load <4 x float>, ptr addrspace(3) %116, align 16, !tbaa !21, !noalias !25
  %118 = getelementptr inbounds nuw [16 x <4 x float>], ptr addrspace(3) %23, i32 %115
  %119 = load <4 x float>, ptr addrspace(3) %118, align 16, !tbaa !21, !noalias !25
  %120 = shufflevector <4 x float> %117, <4 x float> poison, <4 x i32> zeroinitializer
  %121 = tail call <4 x float> @llvm.fmuladd.v4f32(<4 x float> %120, <4 x float> %119, <4 x float> %108)
  %122 = shufflevector <4 x float> %117, <4 x float> poison, <4 x i32> <i32 1, i32 1, i32 1, i32 1>
  %123 = tail call <4 x float> @llvm.fmuladd.v4f32(<4 x float> %122, <4 x float> %119, <4 x float> %110)
  %124 = shufflevector <4 x float> %121, <4 x float> %123, <16 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 poison, i32 poison, i32 poison, i32 poison, i32 poison, i32 poison, i32 poison, i32 poison>
  %125 = shufflevector <4 x float> %117, <4 x float> poison, <4 x i32> <i32 2, i32 2, i32 2, i32 2>
  %126 = tail call <4 x float> @llvm.fmuladd.v4f32(<4 x float> %125, <4 x float> %119, <4 x float> %112)
  %127 = shufflevector <4 x float> %126, <4 x float> poison, <16 x i32> <i32 0, i32 1, i32 2, i32 3, i32 poison, i32 poison, i32 poison, i32 poison, i32 poison, i32 poison, i32 poison, i32 poison, i32 poison, i32 poison, i32 poison, i32 poison>
  %128 = shufflevector <16 x float> %124, <16 x float> %127, <16 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 16, i32 17, i32 18, i32 19, i32 poison, i32 poison, i32 poison, i32 poison>
  %129 = shufflevector <4 x float> %117, <4 x float> poison, <4 x i32> <i32 3, i32 3, i32 3, i32 3>
  %130 = tail call <4 x float> @llvm.fmuladd.v4f32(<4 x float> %129, <4 x float> %119, <4 x float> %114)
  %131 = shufflevector <4 x float> %130, <4 x float> poison, <16 x i32> <i32 0, i32 1, i32 2, i32 3, i32 poison, i32 poison, i32 poison, i32 poison, i32 poison, i32 poison, i32 poison, i32 poison, i32 poison, i32 poison, i32 poison, i32 poison>
  %132 = shufflevector <16 x float> %128, <16 x float> %131, <16 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8, i32 9, i32 10, i32 11, i32 16, i32 17, i32 18, i32 19>
  %133 = add nuw nsw i32 %71, 4
  %134 = icmp eq i32 %133, 16
  br i1 %134, label %67, label %70, !llvm.loop !27
}

; Function Attrs: nocallback nofree nosync nounwind speculatable willreturn memory(none)
declare noundef range(i32 0, 1024) i32 @llvm.amdgcn.workitem.id.x() #1

; Function Attrs: nocallback nofree nosync nounwind speculatable willreturn memory(none)
declare noundef range(i32 0, 1024) i32 @llvm.amdgcn.workitem.id.y() #1

; Function Attrs: nocallback nofree nosync nounwind speculatable willreturn memory(none)
declare noundef i32 @llvm.amdgcn.workgroup.id.x() #1

; Function Attrs: nocallback nofree nosync nounwind speculatable willreturn memory(none)
declare noundef i32 @llvm.amdgcn.workgroup.id.y() #1

; Function Attrs: convergent nocallback nofree nounwind willreturn
declare void @llvm.amdgcn.s.barrier() #2

; Function Attrs: nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare <4 x float> @llvm.fmuladd.v4f32(<4 x float>, <4 x float>, <4 x float>) #3

; Function Attrs: nocallback nofree nosync nounwind willreturn memory(inaccessiblemem: readwrite)
declare void @llvm.experimental.noalias.scope.decl(metadata) #4

attributes #0 = { convergent nofree norecurse nounwind "amdgpu-agpr-alloc"="0" "amdgpu-flat-work-group-size"="256,256" "amdgpu-no-cluster-id-x" "amdgpu-no-cluster-id-y" "amdgpu-no-cluster-id-z" "amdgpu-no-completion-action" "amdgpu-no-default-queue" "amdgpu-no-dispatch-id" "amdgpu-no-dispatch-ptr" "amdgpu-no-flat-scratch-init" "amdgpu-no-heap-ptr" "amdgpu-no-hostcall-ptr" "amdgpu-no-implicitarg-ptr" "amdgpu-no-lds-kernel-id" "amdgpu-no-multigrid-sync-arg" "amdgpu-no-queue-ptr" "amdgpu-no-workgroup-id-x" "amdgpu-no-workgroup-id-z" "amdgpu-no-workitem-id-x" "amdgpu-no-workitem-id-z" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="gfx90a" "target-features"="+16-bit-insts,+atomic-buffer-global-pk-add-f16-insts,+atomic-fadd-rtn-insts,+atomic-fmin-fmax-global-f64,+ci-insts,+cube-insts,+cvt-pknorm-vop2-insts,+dl-insts,+dot1-insts,+dot10-insts,+dot2-insts,+dot3-insts,+dot4-insts,+dot5-insts,+dot6-insts,+dot7-insts,+dpp,+gfx8-insts,+gfx9-insts,+gfx90a-insts,+lerp-inst,+mai-insts,+qsad-insts,+s-memrealtime,+s-memtime-inst,+sad-insts,+wavefrontsize64" "uniform-work-group-size"="true" }
attributes #1 = { nocallback nofree nosync nounwind speculatable willreturn memory(none) }
attributes #2 = { convergent nocallback nofree nounwind willreturn }
attributes #3 = { nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none) }
attributes #4 = { nocallback nofree nosync nounwind willreturn memory(inaccessiblemem: readwrite) }

!llvm.module.flags = !{!0, !1, !2}
!opencl.ocl.version = !{!3}
!llvm.errno.tbaa = !{!4}

!0 = !{i32 1, !"amdhsa_code_object_version", i32 600}
!1 = !{i32 1, !"wchar_size", i32 4}
!2 = !{i32 8, !"PIC Level", i32 2}
!3 = !{i32 1, i32 2}
!4 = !{!5, !5, i64 0}
!5 = !{!"int", !6, i64 0}
!6 = !{!"omnipotent char", !7, i64 0}
!7 = !{!"Simple C/C++ TBAA"}
!8 = !{i32 1, i32 1, i32 1, i32 0}
!9 = !{!"none", !"none", !"none", !"none"}
!10 = !{!"float4*", !"float4*", !"float4*", !"uint"}
!11 = !{!"float __attribute__((ext_vector_type(4)))*", !"float __attribute__((ext_vector_type(4)))*", !"float __attribute__((ext_vector_type(4)))*", !"uint"}
!12 = !{!"restrict const", !"restrict const", !"restrict", !""}
!13 = !{i32 16, i32 16, i32 1}
!14 = !{!15}
!15 = distinct !{!15, !16, !"__clang_ocl_kern_imp_matmul: argument 0"}
!16 = distinct !{!16, !"__clang_ocl_kern_imp_matmul"}
!17 = !{!18}
!18 = distinct !{!18, !16, !"__clang_ocl_kern_imp_matmul: argument 1"}
!19 = !{!20}
!20 = distinct !{!20, !16, !"__clang_ocl_kern_imp_matmul: argument 2"}
!21 = !{!6, !6, i64 0}
!22 = !{!15, !18}
!23 = !{!18, !20}
!24 = !{}
!25 = !{!15, !18, !20}
!26 = !{!15, !20}
!27 = distinct !{!27, !28}
!28 = !{!"llvm.loop.unroll.disable"}
