target triple = "amdgcn-amd-amdhsa"

@table = internal addrspace(3) global [64 x i32] poison, align 4
@"other näme" = external addrspace(1) constant i32

define amdgpu_kernel void @kernel(ptr addrspace(1) noalias readonly %in, ptr addrspace(1) %"out put", i1 %c) #0 {
entry:
  %slot = alloca { i32, [2 x i8] }, align 4, addrspace(5)
  %0 = getelementptr inbounds i32, ptr addrspace(1) %in, i64 4
  %flat = addrspacecast ptr addrspace(5) %slot to ptr
  %base = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %in, i16 0, i64 8, i32 0)
  br label %loop

loop:
  %p = phi ptr addrspace(1) [ %0, %entry ], [ %a, %loop ]
  %a = getelementptr i8, ptr addrspace(1) %p, i64 16 ; the next element
  %b = select i1 %c, ptr addrspace(1) %a, ptr addrspace(1) %"out put"
  br i1 %c, label %loop, label %done

done:
  ret void
}

declare ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1), i16, i64, i32)

attributes #0 = { strictfp "amdgpu-flat-work-group-size"="1,256" "amdgpu-waves-per-eu"="2,4" "amdgpu-num-vgpr"="64" "amdgpu-num-sgpr"="48" "amdgpu-agpr-alloc"="0" "target-cpu"="gfx908" "target-features"="+wavefrontsize64,-xnack" }

!0 = !{!1, !1, i64 0}
!1 = !{!"int", !2, i64 0}
!2 = !{!"root"}
!3 = !{!4}
!4 = distinct !{!4, !5, !"scope"}
!5 = distinct !{!5, !"domain"}
