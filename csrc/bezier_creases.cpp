// Samples Bézier creases in less time than NumPy's calls take at small batches.
// fastpalm/synth/bezier_creases.py is the definition, and holds the tables.
#include "patterns.h"
#include "patterns_batch.h"

namespace fastpalm {
namespace {

constexpr int kTemplates = 5, kWrinkleCounts = 10, kPrincipals = 4, kWrinkles = 14;
constexpr int kCurves = kPrincipals + kWrinkles, kLevels = 1 << 16, kPicturesATask = 64;

using Point = std::array<float, 2>;
using Curve = std::array<Point, 3>;

template <int kCount>
class Draws {
 public:
  explicit Draws(uint64_t key) {
    for (int i = 0; i < kCount; i += 4) {
      const uint64_t word = random_word(key, i / 4);
      for (int j = 0; j < 4; ++j) levels_[i + j] = uint16_t(word >> 16 * j);
    }
  }
  int level() { return levels_[used_++]; }
  float within(const float* range) {
    return (level() + 0.5f) * (1.f / kLevels) * (range[1] - range[0]) + range[0];
  }

 private:
  uint16_t levels_[kCount + 3];
  int used_ = 0;
};

Curve bent(Point head, Point tail, float t, float s) {
  const float x = head[0] - tail[0], y = head[1] - tail[1];
  return {head, {tail[0] + t * x + s * -y, tail[1] + t * y + s * x}, tail};
}

Point between(Point a, Point b, float t) {
  return {a[0] + t * (b[0] - a[0]), a[1] + t * (b[1] - a[1])};
}

Point blossom(const Curve& curve, float u, float v) {
  return between(between(curve[0], curve[1], u), between(curve[1], curve[2], u), v);
}

struct Tables {
  const float *principals, *present, *wrinkle, *moves, *widths, *normal, *circle;

  bool sample(uint64_t key, uint64_t number, Curve* curves, float* curve_widths) const {
    Draws<1 + 7 * kPrincipals + 6 * kWrinkles> identity(key);
    Draws<1 + kCurves + 6 * kWrinkles> sample(mixed(number * kGamma + ~key));
    const int kind = identity.level() * kTemplates * kWrinkleCounts / kLevels;
    const float* range = principals + kind / kWrinkleCounts * kPrincipals * 7 * 2;
    for (int c = 0; c < kPrincipals; ++c) {
      float v[7];
      for (int i = 0; i < 7; ++i, range += 2) v[i] = identity.within(range);
      const Curve whole = bent({v[0], v[1]}, {v[2], v[3]}, 0.5f, v[4]);
      curves[c] = {blossom(whole, v[5], v[5]), blossom(whole, v[5], v[6]),
                   blossom(whole, v[6], v[6])};
    }
    float w[kWrinkles][6];  // head, tail, s and t
    for (auto& v : w) {
      for (int i = 0; i < 3; ++i) v[i] = identity.within(wrinkle + 2 * i);
    }
    for (auto& v : w) {
      const float length = v[2], *direction = circle + 2 * identity.level();
      v[2] = v[0] + length * direction[0], v[3] = v[1] + length * direction[1];
    }
    for (auto& v : w) v[4] = std::min(std::max(normal[identity.level()] * 0.4f, -0.6f), 0.6f);
    for (auto& v : w) v[5] = std::min(std::max(normal[identity.level()] * 0.4f + 0.5f, 0.3f), 0.7f);
    for (int c = 0; c < kWrinkles; ++c) {
      float* const v = w[c];
      for (int i = 0; i < 6; ++i) v[i] += sample.within(moves + 2 * i);
      curves[kPrincipals + c] = bent({v[0], v[1]}, {v[2], v[3]}, v[5], v[4]);
    }
    for (int c = 0; c < kCurves; ++c) {
      curve_widths[c] = sample.within(widths + 2 * c) * present[kind * kCurves + c];
    }
    return sample.level() < int(0.8 * kLevels + 0.5);
  }
};

py::tuple sample_bezier_creases(Array<int64_t> ids, Array<int64_t> samples, int64_t salt,
                                Array<float> principals, Array<float> present, Array<float> wrinkle,
                                Array<float> moves, Array<float> widths, Array<float> normal,
                                Array<float> circle, int threads) {
  const py::ssize_t count = ids.size();
  check_shape(samples, {count});
  check_shape(principals, {kTemplates, kPrincipals, 7, 2});
  check_shape(present, {kTemplates * kWrinkleCounts, kCurves});
  check_shape(wrinkle, {3, 2});
  check_shape(moves, {6, 2});
  check_shape(widths, {kCurves, 2});
  check_shape(normal, {kLevels});
  check_shape(circle, {kLevels, 2});
  const Tables tables{principals.data(), present.data(), wrinkle.data(), moves.data(),
                      widths.data(),     normal.data(),  circle.data()};
  Array<float> control(std::vector<py::ssize_t>{count, kCurves, 3, 2});
  Array<float> curve_widths(std::vector<py::ssize_t>{count, kCurves});
  Array<bool> blurred(count);
  {
    py::gil_scoped_release released;
    parallel_for((count + kPicturesATask - 1) / kPicturesATask, threads, [&](int64_t task) {
      const int64_t first = task * kPicturesATask,
                    last = std::min<int64_t>(first + kPicturesATask, count);
      for (int64_t i = first; i < last; ++i) {
        blurred.mutable_at(i) = tables.sample(mixed(ids.at(i) * kGamma + salt), samples.at(i),
                                              reinterpret_cast<Curve*>(control.mutable_data(i)),
                                              curve_widths.mutable_data(i));
      }
    });
  }
  return py::make_tuple(control, curve_widths, blurred);
}

const Bindings bindings([](py::module_& m) {
  m.def("sample_bezier_creases", &sample_bezier_creases);
});

}  // namespace
}  // namespace fastpalm
