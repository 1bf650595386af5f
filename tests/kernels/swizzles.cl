// Uniform vectors that are shuffled in the branches of a loop. Their tuples get `undef` writes over which LLVM loses a
// lane, if it computes their live intervals afresh.

#define KEEP_BRANCH __asm volatile("")

__attribute__((reqd_work_group_size(64, 1, 1)))
kernel void swizzles(constant uint4 *table, global uint *sums, global uint4 *results, uint rounds) {
  uint group = __builtin_amdgcn_workgroup_id_x(), item = __builtin_amdgcn_workitem_id_x() + 64 * group;
  uint4 a = table[group * 8], b = table[group * 8 + 1], c = table[group * 8 + 2];
#pragma nounroll
  for (uint round = 0; round < rounds; round++) {
    if (a.s2 & 2) {
      KEEP_BRANCH;
      if (b.s2 & 2) KEEP_BRANCH;
      else a = a.s2333;
      if (a.s1 & 1) { KEEP_BRANCH; b = c.s2300; }
      else a = a.s1230;
    } else {
      b = b.s2333;
      if (a.s3 & 2) KEEP_BRANCH;
      if (c.s0 & 4) { KEEP_BRANCH; a = table[c.s3 & 1023]; }
      else if (item & 2) sums[item] += b.s3;
    }
    a = a.s1230;
    b.s0 = b.s1 * 91 + c.s2;
    if ((a.s3 & 7) == 1) break;
    if (b.s3 & 1) {
      KEEP_BRANCH;
      if (c.s2 & 2) KEEP_BRANCH;
      else b = a.s0323;
      b = b.s2301;
      if (item & 4) sums[item] += b.s3;
    } else {
      if (b.s2 & 2) { KEEP_BRANCH; b = table[b.s0 & 1023]; }
      else { b = b.s0011; a = a.s2323; }
      c.s3 = c.s0 * 69 + a.s0;
    }
    a = b.s2301;
    b = b.s0323;
  }
#pragma nounroll
  for (uint round = 0; round < rounds; round++) b.s2 = a.s3 * 63 + c.s2;
#pragma nounroll
  for (uint round = 0; round < rounds; round++) {
    if (c.s1 & 1) { KEEP_BRANCH; if (c.s1 & 2) KEEP_BRANCH; }
    else a = table[c.s3 & 1023];
  }
  results[item] = a;
  results[item + 256] = b;
  results[item + 512] = c;
}
