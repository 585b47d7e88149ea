// Adds each plane's parts: one warp a plane.

extern "C" __global__ void __launch_bounds__(THREADS)
    kernel(const Totals* totals, float* out, i64 parts) {
  const Totals all = gather(totals + blockIdx.x * parts, parts);
  if (threadIdx.x == 0) out[blockIdx.x] = all.sum;
}
