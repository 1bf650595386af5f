; ModuleID = '<stdin>'
source_filename = "source/escape.gfx1100.cl"
target datalayout = "e-m:e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-p7:160:256:256:32-p8:128:128:128:48-p9:192:256:256:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-v2048:2048-n32:64-S32-A5-G1-ni:7:8:9"
target triple = "amdgcn-amd-amdhsa"

; Function Attrs: nofree norecurse nosync nounwind memory(argmem: readwrite)
define protected amdgpu_kernel void @escape(ptr addrspace(1) noundef readonly align 8 captures(none) %0, ptr addrspace(1) noundef readonly align 16 captures(none) %1, ptr addrspace(1) noundef writeonly align 16 captures(none) %2, i32 noundef %3) local_unnamed_addr #0 !kernel_arg_addr_space !8 !kernel_arg_access_qual !9 !kernel_arg_type !10 !kernel_arg_base_type !11 !kernel_arg_type_qual !12 {
  %5 = tail call i32 @llvm.amdgcn.workgroup.id.x()
  %6 = shl i32 %5, 8
  %7 = tail call i32 @llvm.amdgcn.workitem.id.x()
  %8 = add i32 %6, %7
  %9 = zext i32 %8 to i64
  %10 = getelementptr inbounds nuw <2 x float>, ptr addrspace(1) %0, i64 %9
  %11 = load <2 x float>, ptr addrspace(1) %10, align 8, !tbaa !13, !amdgpu.noclobber !14
  %12 = icmp eq i32 %3, 0
  br i1 %12, label %41, label %13

13:                                               ; preds = %21, %4
  %14 = phi <2 x float> [ %28, %21 ], [ zeroinitializer, %4 ]
  %15 = phi i32 [ %29, %21 ], [ 0, %4 ]
  %16 = extractelement <2 x float> %14, i64 0
  %17 = extractelement <2 x float> %14, i64 1
  %18 = fmul float %17, %17
  %19 = tail call float @llvm.fmuladd.f32(float %16, float %16, float %18)
  %20 = fcmp olt float %19, 4.000000e+00
  br i1 %20, label %21, label %31

21:                                               ; preds = %13
  %22 = fneg float %18
  %23 = tail call float @llvm.fmuladd.f32(float %16, float %16, float %22)
  %24 = insertelement <2 x float> poison, float %23, i64 0
  %25 = fmul float %16, 2.000000e+00
  %26 = fmul float %17, %25
  %27 = insertelement <2 x float> %24, float %26, i64 1
  %28 = fadd <2 x float> %11, %27
  %29 = add nuw i32 %15, 1
  %30 = icmp eq i32 %29, %3
  br i1 %30, label %41, label %13

31:                                               ; preds = %13
  %32 = and i32 %15, 63
  %33 = zext nneg i32 %32 to i64
  %34 = getelementptr inbounds nuw <4 x float>, ptr addrspace(1) %1, i64 %33
  %35 = load <4 x float>, ptr addrspace(1) %34, align 16, !tbaa !13, !amdgpu.noclobber !14
  %36 = tail call float @llvm.amdgcn.rsq.f32(float %19)
  %37 = insertelement <4 x float> poison, float %36, i64 0
  %38 = shufflevector <4 x float> %37, <4 x float> poison, <4 x i32> zeroinitializer
  %39 = fmul <4 x float> %38, %35
  %40 = getelementptr inbounds nuw <4 x float>, ptr addrspace(1) %2, i64 %9
  store <4 x float> %39, ptr addrspace(1) %40, align 16, !tbaa !13
  br label %48

41:                                               ; preds = %21, %4
  %42 = phi <2 x float> [ zeroinitializer, %4 ], [ %28, %21 ]
  %43 = extractelement <2 x float> %42, i64 0
  %44 = extractelement <2 x float> %11, i64 1
  %45 = fmul float %44, %43
  %46 = getelementptr inbounds nuw <4 x float>, ptr addrspace(1) %2, i64 %9
  %47 = getelementptr inbounds nuw i8, ptr addrspace(1) %46, i64 12
  store float %45, ptr addrspace(1) %47, align 4
  br label %48

48:                                               ; preds = %41, %31
  ret void
}

; Function Attrs: nocallback nofree nosync nounwind speculatable willreturn memory(none)
declare noundef i32 @llvm.amdgcn.workgroup.id.x() #1

; Function Attrs: nocallback nofree nosync nounwind speculatable willreturn memory(none)
declare noundef range(i32 0, 1024) i32 @llvm.amdgcn.workitem.id.x() #1

; Function Attrs: nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare float @llvm.fmuladd.f32(float, float, float) #2

; Function Attrs: nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare float @llvm.amdgcn.rsq.f32(float) #2

attributes #0 = { nofree norecurse nosync nounwind memory(argmem: readwrite) "amdgpu-flat-work-group-size"="1,256" "amdgpu-no-cluster-id-x" "amdgpu-no-cluster-id-y" "amdgpu-no-cluster-id-z" "amdgpu-no-completion-action" "amdgpu-no-default-queue" "amdgpu-no-dispatch-id" "amdgpu-no-dispatch-ptr" "amdgpu-no-flat-scratch-init" "amdgpu-no-heap-ptr" "amdgpu-no-hostcall-ptr" "amdgpu-no-implicitarg-ptr" "amdgpu-no-lds-kernel-id" "amdgpu-no-multigrid-sync-arg" "amdgpu-no-queue-ptr" "amdgpu-no-workgroup-id-x" "amdgpu-no-workgroup-id-y" "amdgpu-no-workgroup-id-z" "amdgpu-no-workitem-id-x" "amdgpu-no-workitem-id-y" "amdgpu-no-workitem-id-z" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="gfx1100" "target-features"="+16-bit-insts,+atomic-fadd-rtn-insts,+atomic-fmin-fmax-global-f32,+ci-insts,+cube-insts,+cvt-pknorm-vop2-insts,+dl-insts,+dot10-insts,+dot12-insts,+dot5-insts,+dot7-insts,+dot8-insts,+dot9-insts,+dpp,+gfx10-3-insts,+gfx10-insts,+gfx11-insts,+gfx8-insts,+gfx9-insts,+lerp-inst,+qsad-insts,+sad-insts,+wavefrontsize32" "uniform-work-group-size"="true" }
attributes #1 = { nocallback nofree nosync nounwind speculatable willreturn memory(none) }
attributes #2 = { nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none) }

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
!10 = !{!"float2*", !"float4*", !"float4*", !"uint"}
!11 = !{!"float __attribute__((ext_vector_type(2)))*", !"float __attribute__((ext_vector_type(4)))*", !"float __attribute__((ext_vector_type(4)))*", !"uint"}
!12 = !{!"const", !"const", !"", !""}
!13 = !{!6, !6, i64 0}
!14 = !{}
