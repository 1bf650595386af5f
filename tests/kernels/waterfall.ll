; Buffer accesses whose descriptors differ between lanes, for which llc makes waterfall loops:
; alone, on both sides of a divergent if/else, and within a loop.

define amdgpu_kernel void @gather(ptr addrspace(1) %table, ptr addrspace(1) %out) {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %group = and i32 %id, 3
  %slot = getelementptr <4 x i32>, ptr addrspace(1) %table, i32 %group
  %buffer = load <4 x i32>, ptr addrspace(1) %slot
  %offset = shl i32 %id, 4
  %value = call <4 x float> @llvm.amdgcn.raw.buffer.load.v4f32(<4 x i32> %buffer, i32 %offset, i32 0, i32 0)
  %target = getelementptr <4 x float>, ptr addrspace(1) %out, i32 %id
  store <4 x float> %value, ptr addrspace(1) %target
  ret void
}

define amdgpu_kernel void @either(ptr addrspace(1) %table, ptr addrspace(1) %out) {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %group = and i32 %id, 7
  %slot = getelementptr <4 x i32>, ptr addrspace(1) %table, i32 %group
  %buffer = load <4 x i32>, ptr addrspace(1) %slot
  %target = getelementptr float, ptr addrspace(1) %out, i32 %id
  %old = load float, ptr addrspace(1) %target
  %offset = shl i32 %id, 2
  %is_low = icmp ult i32 %id, 11
  br i1 %is_low, label %read, label %write

read:
  %value = call float @llvm.amdgcn.raw.buffer.load.f32(<4 x i32> %buffer, i32 %offset, i32 0, i32 0)
  %product = fmul float %value, %old
  br label %end

write:
  call void @llvm.amdgcn.raw.buffer.store.f32(float %old, <4 x i32> %buffer, i32 %offset, i32 0, i32 0)
  br label %end

end:
  %result = phi float [ %product, %read ], [ 1.0, %write ]
  store float %result, ptr addrspace(1) %target
  ret void
}

define amdgpu_kernel void @sum(ptr addrspace(1) %table, ptr addrspace(1) %out) {
entry:
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %count = and i32 %id, 3
  %offset = shl i32 %id, 2
  br label %loop

loop:
  %turn = phi i32 [ 0, %entry ], [ %next, %loop ]
  %total = phi float [ 0.0, %entry ], [ %more, %loop ]
  %index = add i32 %turn, %count
  %slot = getelementptr <4 x i32>, ptr addrspace(1) %table, i32 %index
  %buffer = load <4 x i32>, ptr addrspace(1) %slot
  %value = call float @llvm.amdgcn.raw.buffer.load.f32(<4 x i32> %buffer, i32 %offset, i32 0, i32 0)
  %more = fadd float %total, %value
  %next = add i32 %turn, 1
  %goes_on = icmp ult i32 %turn, %count
  br i1 %goes_on, label %loop, label %end

end:
  %target = getelementptr float, ptr addrspace(1) %out, i32 %id
  store float %more, ptr addrspace(1) %target
  ret void
}
