// A toy hash whose round is not inlined, so the module has calls.

__attribute__((noinline)) static uint4 mix(uint4 state, uint4 word) {
  state += word;
  state ^= state.yzwx << 7 | state.yzwx >> 25;
  return state * 0x9e3779b1u + state.wxyz;
}

kernel void hash(global const uint4 *words, global uint4 *digests, uint length) {
  uint index = __builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x();
  uint4 state = (uint4)(1, 2, 3, index);
  for (uint word = 0; word < length; word++)
    state = mix(state, words[index * length + word]);
  digests[index] = mix(state, length);
}
