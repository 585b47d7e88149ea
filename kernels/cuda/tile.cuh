// A block's share of a batch: TILE_H x TILE_W pixels of PLANES neighbouring planes.

struct Tile {
  int first_plane, planes, top, left, number, per_plane;

  __device__ Tile(int all_planes, int height, int width) {
    // Groups of planes vary fastest, so that blocks which share channels-last sectors run together.
    const unsigned groups = (all_planes + PLANES - 1u) / PLANES;
    const int across = (width + TILE_W - 1) / TILE_W;
    per_plane = across * ((height + TILE_H - 1) / TILE_H);
    number = CHANNELS_LAST ? blockIdx.x / groups : blockIdx.x % per_plane;
    first_plane = (CHANNELS_LAST ? blockIdx.x % groups : blockIdx.x / per_plane) * PLANES;
    planes = min(PLANES, all_planes - first_plane);
    top = number / across * TILE_H;
    left = number % across * TILE_W;
  }
};

// Cuts `lines` x `length` cells of each plane into runs, about one a thread, and calls
// visit(plane, line, start of the run). Runs start at multiples of `multiple`.
template <int lines, int length, int multiple = 1>
struct Runs {
  static constexpr int wanted = THREADS / (PLANES * lines), needed = (length - 1) / 48 + 1;
  static constexpr int least = (length - 1) / (wanted > needed ? wanted : needed) + 1;
  static constexpr int size = (least + multiple - 1) / multiple * multiple;
  static constexpr int count = (length - 1) / size + 1;

  template <class Visit>
  __device__ static void each(const Tile& tile, Visit visit) {
#pragma unroll 1
    for (unsigned item = threadIdx.x; item < PLANES * lines * count; item += THREADS) {
      const int plane = CHANNELS_LAST ? item % PLANES : item / (lines * count);
      const unsigned rest = CHANNELS_LAST ? item / PLANES : item % (lines * count);
      if (plane < tile.planes) visit(plane, int(rest % lines), int(rest / lines * size));
    }
  }

  // Whether step i of the run from `start` exists. Only the last run may be short.
  __device__ static bool has(int start, int i) {
    return i < length - (count - 1) * size || start + i < length;
  }
};
