#include "patterns.h"
#include "simd.h"
#include "threads.h"

namespace fastpalm::FASTPALM_ISA {
namespace {

// Stores value(x, vector or scalar) from `first` up to `last`. The last vector may overlap.
template <class Value>
inline void fill(float* row, int first, int last, const Value& value) {
  if (last - first < kLanes) {
    for (int x = first; x < last; ++x) row[x] = value(x, 0.f);
    return;
  }
  for (int x = first; x < last - kLanes; x += kLanes) store(row + x, value(x, Floats{}));
  store(row + last - kLanes, value(last - kLanes, Floats{}));
}

// A ring keeps the rows that the next one needs, blurred along x. kReach 0 stands for any reach.
template <int kReach>
void blur(float* image, int height, int width, const float* taps, int any_reach) {
  const int reach = kReach ? kReach : any_reach, count = 2 * reach + 1;
  const int64_t stride = (width + kLanes - 1) / kLanes * kLanes;
  const Scratch scratch(count * (stride * sizeof(float) + sizeof(float*)));
  float* const ring = scratch.as<float>();
  const float** const rows = reinterpret_cast<const float**>(ring + count * stride);
  const float inner = taps[reach], outer = taps[0];
  const auto mean = [=](const auto& at) {
    auto sum = at(1);
    for (int i = 2; i < count - 1; ++i) sum += at(i);
    return sum * inner + (at(0) + at(count - 1)) * outer;
  };
  for (int y = -reach; y < height; ++y) {
    if (y + reach < height) {
      const float* const in = image + int64_t{y + reach} * width;
      float* const out = ring + (y + reach) % count * stride;
      for (int edge = 0; edge < min(reach, width); ++edge) {
        for (int side = 0; side < 2; ++side) {
          const int x = side ? width - 1 - edge : edge;
          out[x] = mean([=](int i) { return in[min(max(x + i - reach, 0), width - 1)]; });
        }
      }
      fill(out, reach, width - reach, [=](int x, auto kind) {
        return mean([=](int i) { return load<decltype(kind)>(in + x + i - reach); });
      });
    }
    if (y < 0) continue;
    for (int i = 0; i < count; ++i) {
      rows[i] = ring + min(max(y + i - reach, 0), height - 1) % count * stride;
    }
    fill(image + int64_t{y} * width, 0, width, [=](int x, auto kind) {
      return 1 - mean([=](int i) { return load<decltype(kind)>(rows[i] + x); });
    });
  }
}

}  // namespace

void blur_and_invert(float* image, int height, int width, const float* taps, int reach) {
  if (reach) return (reach == 1 ? blur<1> : blur<0>)(image, height, width, taps, reach);
  for (int i = 0; i < height * width; ++i) image[i] = 1 - image[i];
}

}  // namespace fastpalm::FASTPALM_ISA
