; What ordinary kernels lack: divergent, external and tail calls, inline assembly with ties, stack
; objects, atomics, whole-wave values, bundles, and a function without instructions.

@lds = external addrspace(3) global [0 x float]
@g = addrspace(1) global i32 0
declare i32 @ext(i32)

define amdgpu_kernel void @indirect(ptr addrspace(1) %table, ptr addrspace(1) %out) {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %slot = getelementptr ptr, ptr addrspace(1) %table, i32 %id
  %f = load ptr, ptr addrspace(1) %slot
  %a = call i32 %f(i32 %id)
  %b = call i32 @ext(i32 %a)
  store i32 %b, ptr addrspace(1) @g
  ret void
}

define amdgpu_kernel void @asm(ptr addrspace(1) %out, i32 %n, float %u) {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %f = fadd float %u, 1.0
  %bits = bitcast float %f to i32
  %s = add i32 %bits, %n
  %p = call {i32, i32} asm "v_swap_b32 $0, $1 ; $4", "=v,=&v,0,v,s"(i32 %id, i32 %s, i32 %s)
  %x = extractvalue {i32, i32} %p, 0
  %y = extractvalue {i32, i32} %p, 1
  %t = call i32 asm "s_add_u32 $0, $0, 1", "=s,0,~{scc}"(i32 %s)
  %z = mul i32 %x, %y
  %w = add i32 %z, %t
  store i32 %w, ptr addrspace(1) %out
  ret void
}

define amdgpu_kernel void @stack(ptr addrspace(1) %out, i32 %n) {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %big = alloca [900 x i32], addrspace(5)
  %dyn = alloca i32, i32 %n, addrspace(5)
  %p = getelementptr i32, ptr addrspace(5) %big, i32 %id
  store volatile i32 %id, ptr addrspace(5) %p
  store volatile i32 %n, ptr addrspace(5) %dyn
  %l = getelementptr float, ptr addrspace(3) @lds, i32 %id
  %old = atomicrmw add ptr addrspace(3) %l, i32 %id seq_cst
  %sum = atomicrmw add ptr addrspace(1) %out, i32 %old syncscope("agent") monotonic
  %in = call i32 @llvm.amdgcn.set.inactive.i32(i32 %sum, i32 0)
  %d = call i32 @llvm.amdgcn.update.dpp.i32(i32 0, i32 %in, i32 273, i32 15, i32 15, i1 false)
  %wwm = call i32 @llvm.amdgcn.strict.wwm.i32(i32 %d)
  store i32 %wwm, ptr addrspace(1) %out
  ret void
}

define amdgpu_kernel void @bundle(i32 %n, ptr addrspace(1) %out) {
  %v = load i32, ptr addrspace(1) %out
  call void @llvm.amdgcn.ds.gws.init(i32 %n, i32 0)
  %p = getelementptr i32, ptr addrspace(1) %out, i32 %n
  %w = load i32, ptr addrspace(1) %p
  call void @llvm.amdgcn.ds.gws.barrier(i32 %v, i32 0)
  %x = add i32 %v, %w
  store i32 %x, ptr addrspace(1) %out
  ret void
}

define void @empty() { unreachable }

define i32 @tail(i32 %a) {
  %b = tail call i32 @ext(i32 %a)
  ret i32 %b
}
