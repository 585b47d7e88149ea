// The strands of polynomial creases. fastpalm/synth/strands.py is the definition.
#include <cmath>

#include "patterns.h"
#include "patterns_batch.h"

namespace fastpalm {
namespace {

constexpr int kCreases = 3, kStrands = 4, kLanes = kCreases * kStrands;
constexpr float kInSight = 1.25f;

py::tuple walk_strands(Array<int64_t> keys, Array<float> coefficients, Array<float> ends,
                       Array<float> starts, Array<float> widths, Array<float> wrinkles,
                       Array<float> wrinkle_widths, Array<float> normal, int threads) {
  const py::ssize_t count = keys.size(), wrinkle_count = wrinkle_widths.shape(1);
  check_shape(coefficients, {count, kCreases, 5});
  check_shape(ends, {count, kCreases, 2});
  check_shape(starts, {count, 2, kLanes});
  check_shape(widths, {count, kLanes});
  check_shape(wrinkles, {count, 2, wrinkle_count, 2});
  check_shape(wrinkle_widths, {count, wrinkle_count});
  check_shape(normal, {1 << 16});
  return batch_of_segments<2, float>(count, threads, [&](int64_t i, auto& segments) {
    for (py::ssize_t w = 0; w < wrinkle_count; ++w) {
      const float *x = wrinkles.data(i, 0, w), *y = wrinkles.data(i, 1, w);
      segments.push_back({{x[0], y[0]}, {x[1], y[1]}, wrinkle_widths.at(i, w)});
    }
    const Scratch scratch(sizeof(StrandColumns));
    auto& strands = *scratch.as<StrandColumns>();
    for (int lane = 0; lane < kWidestVector; ++lane) {
      const int strand = std::min(lane, kLanes - 1), crease = strand / kStrands;
      for (int c = 0; c < 5; ++c) strands.coefficients[c][lane] = coefficients.at(i, crease, c);
      strands.sense[lane] = ends.at(i, crease, 0) < 0 ? 1 : -1;
      strands.last_x[lane] = ends.at(i, crease, 1);
      strands.x[0][lane] = starts.at(i, 0, strand), strands.y[0][lane] = starts.at(i, 1, strand);
    }
    FASTPALM_DISPATCH(walk_lanes)(strands, kLanes, keys.at(i), normal.data());
    for (int lane = 0; lane < kLanes; ++lane) {
      const float width = widths.at(i, lane);
      const auto on_canvas = [&](int step) {
        return std::array{0.5f + 0.5f * strands.x[step][lane], 0.5f - 0.5f * strands.y[step][lane]};
      };
      for (int step = 0; step < strands.steps[lane]; ++step) {
        if (std::abs(strands.y[step][lane]) < kInSight) {
          auto& segment = segments.emplace_back();
          segment.start = on_canvas(step), segment.end = on_canvas(step + 1), segment.tag = width;
        }
      }
    }
  });
}

const Bindings bindings([](py::module_& m) { m.def("walk_strands", &walk_strands); });

}  // namespace
}  // namespace fastpalm
