// Vector and scalar spills at once, beyond the reach of an instruction's own offset, in a kernel and in its callee.

#define EACH(i, n) _Pragma("unroll") for (int i = 0; i < n; i++)

static inline __attribute__((always_inline)) int churn(global const int *in, constant int *table, int t) {
  volatile int far[2100];
  int vectors[72], scalars[110], sum = 0;
  EACH(i, 72) vectors[i] = in[t + i];
  EACH(i, 110) scalars[i] = __builtin_amdgcn_readfirstlane(table[i]);
  _Pragma("nounroll") for (int round = 0; round < 2 + (t & 1); round++) {
    far[2090 + round] = sum;
    EACH(i, 110) vectors[i % 72] = (vectors[i % 72] ^ scalars[i]) + vectors[(i + 1) % 72];
    sum += far[2090 + round] + vectors[0];
  }
  EACH(i, 72) sum = (sum << 1) ^ vectors[i];
  return sum;
}

static __attribute__((noinline)) int called(global const int *in, constant int *table, int t) {
  return churn(in, table, t);
}

kernel __attribute__((amdgpu_num_vgpr(24), reqd_work_group_size(64, 1, 1)))
void alone(global int *restrict out, global const int *restrict in, constant int *table) {
  int t = __builtin_amdgcn_workitem_id_x();
  out[t] = churn(in, table, t);
}

kernel __attribute__((amdgpu_waves_per_eu(8), reqd_work_group_size(64, 1, 1)))
void calling(global int *restrict out, global const int *restrict in, constant int *table) {
  int t = __builtin_amdgcn_workitem_id_x();
  out[t] = churn(in, table, t ^ 1) + called(in, table, t);
}
