// Each plane's sum and largest magnitude, in parts. A plane is one strided row here.

extern "C" __global__ void __launch_bounds__(THREADS)
    kernel(IMAGE(const In, x), Totals* out, i64 planes, i64 channels, i64 pixels, i64 parts) {
  constexpr int LANES = THREADS / PLANES, AT_ONCE = 8;
  const int part = blockIdx.x % unsigned(parts);
  const i64 plane = i64(blockIdx.x / unsigned(parts)) * PLANES + threadIdx.x % PLANES;
  const int share = unsigned(pixels + parts - 1) / unsigned(parts);
  const int end = plane < planes ? min(int(pixels), (part + 1) * share) : 0;
  const In* row = PLANE(x, plane);

  Totals mine = {};
  for (int first = part * share + threadIdx.x / PLANES; first < end; first += LANES * AT_ONCE) {
    float values[AT_ONCE];
#pragma unroll
    for (int i = 0; i < AT_ONCE; ++i)
      values[i] = first + i * LANES < end ? widen(row[(first + i * LANES) * x_x]) : 0;
#pragma unroll
    for (int i = 0; i < AT_ONCE; ++i) mine.add({values[i], magnitude(values[i])});
  }
  mine = across_block<PLANES>(mine);
  if (threadIdx.x < PLANES && plane < planes) out[plane * parts + part] = mine;
}
