// Strips of planes, transposed so that each has a lane to itself. For *.simd.cpp files alone.
#pragma once

#include "canvas.h"
#include "shuffles.h"

namespace fastpalm::FASTPALM_ISA {

constexpr int kTallestStrip = 64;  // and the farthest reach: more would outgrow the cache

// Where each lane's strip starts.
struct Strips {
  float* corners[kLanes];
  int64_t pitch;
};

// Moves rows between strips and vectors. Once transposed, a row's columns take turns among `phases`
// runs that lie `phase_size` floats apart. Rows are at least a vector long, and have room for
// `reach` columns on either side.
class Transposer {
 public:
  Transposer(int width, int reach, int phases, int phase_size)
      : width_(width), reach_(reach), memory_(sizeof(int32_t) * (width + 2 * reach)) {
    int32_t* places = memory_.as<int32_t>();
    for (int i = 0; i < width + 2 * reach; ++i) {
      places[i] = i < phases ? i * phase_size : places[i - phases] + kLanes;
    }
  }

  int place(int column) const { return memory_.as<int32_t>()[column]; }

  void gather(const Strips& from, int y, float* to) const { move<true>(from, y, 0, width_, to, 0); }
  void scatter(float* from, const Strips& to, int y) const {
    move<false>(to, y, 0, width_, from, 0);
  }

  void gather_padded(const Strips& from, int y, float* to) const {
    move<true>(from, y, -reach_, width_ + 2 * reach_, to, 0);
  }

  // The same for whole planes that have no padding yet.
  void gather_and_pad(const Strips& from, int y, float* to, Rect image, Padding padding) const {
    const int height = image.y.to, width = image.x.to;
    const int32_t* places = memory_.as<int32_t>() + reach_;
    const bool zeros = padding == Padding::zeros, inside = y >= 0 && y < height;
    if (inside || !zeros) {
      move<true>(from, inside ? y : source(y, height, padding), 0, max(width, kLanes), to, reach_);
    } else {
      for (int x = 0; x < width; ++x) store(to + places[x], Floats{});
    }
    const auto fill = [=, reach = reach_](const auto& shown) {
      for (int x = -reach; x < 0; ++x) store(to + places[x], shown(x));
      for (int x = width; x < width + reach; ++x) store(to + places[x], shown(x));
    };
    if (zeros || padding == Padding::replicate) {
      const Floats left = zeros ? Floats{} : load(to + places[0]);
      const Floats right = zeros ? Floats{} : load(to + places[width - 1]);
      fill([=](int x) { return x < 0 ? left : right; });
    } else {
      fill([=](int x) { return load(to + places[source(x, width, padding)]); });
    }
  }

 private:
  // The strips' columns from x on are the row's from `column` on.
  template <bool kGather>
  [[gnu::noinline]] void move(const Strips& strips, int y, int x, int count, float* row,
                              int column) const {
    for (int done = 0; done < count; done += kLanes) {
      const int first = min(done, count - kLanes);  // the last square overlaps the one before
      const int64_t offset = opaque(y * strips.pitch + x + first);
      const int32_t* places = memory_.as<int32_t>() + column + first;
      Floats square[kLanes];
      FASTPALM_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        square[i] = in_register(load(kGather ? strips.corners[i] + offset : row + places[i]));
      }
      transpose(square);
      FASTPALM_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        store(kGather ? row + places[i] : strips.corners[i] + offset, square[i]);
      }
    }
  }

  int width_, reach_;
  Scratch memory_;
};

}  // namespace fastpalm::FASTPALM_ISA
