#include "norms.h"

#include "formats.h"
#include "threads.h"

namespace fastpalm::FASTPALM_ISA {
namespace {

// Pixels that stay in the first cache while each vector of channels visits them.
constexpr int64_t kBlock = 32;

Floats sigmoid(Floats z) {
  // exp(-z) is 2^n exp(r), with n whole and |r| at most ln(2) / 2. The sum's low bits hold n.
  constexpr float kRounder = 0x1.8p23f, kLn2 = 0.69314718f;
  const Floats power = min(max(-z, splat(-60.f)), splat(60.f));
  const Floats rounded = fma(power, splat(1 / kLn2), splat(kRounder));
  const Floats r = fma(rounded - kRounder, splat(-kLn2), power);
  constexpr float kTaylor[] = {1 / 120.f, 1 / 24.f, 1 / 6.f, 1 / 2.f, 1, 1};
  Floats series = splat(1 / 720.f);
  for (const float term : kTaylor) series = fma(series, r, splat(term));
  return 1 / fma(series, Floats((Words(rounded) + 127) << 23), splat(1.f));
}

// Calls visit(channel, first, end) for each vector of channels in each block. Its elements are
// those from `first` in steps of the number of channels.
template <class Visit>
void by_blocks(const NormedMap& map, const Visit& visit) {
  for (int64_t top = 0; top < map.pixels; top += kBlock) {
    const int64_t end = min(top + kBlock, map.pixels) * map.channels;
    for (int c = 0; c < map.channels; c += kLanes) visit(c, top * map.channels + c, end);
  }
}

// Sets each channel of `out`, which may be read by `value`, to its group's mean of value(channel).
template <class Value>
void group_means(const NormedMap& map, float* out, const Value& value) {
  const int width = map.channels / map.groups;
  for (int first = 0; first < map.channels; first += width) {
    double sum = 0;
    for (int c = first; c < first + width; ++c) sum += value(c);
    for (int c = first; c < first + width; ++c) out[c] = float(sum / width);
  }
}

void add(float* to, Floats v) { store(to, load(to) + v); }

template <class Format>
void forward(const NormedMap map, float epsilon, void* output) {
  const auto* const x = static_cast<const typename Format::Element*>(map.x);
  auto* const out = static_cast<typename Format::Element*>(output);
  // Sums are taken from an inner pixel, or a large mean would cancel the variance's digits.
  const Scratch scratch(3 * map.channels * sizeof(float));
  float *const origin = scratch.as<float>(), *const sums = origin + map.channels;
  float* const squares = sums + map.channels;
  std::memset(sums, 0, 2 * map.channels * sizeof(float));
  const auto* const inner = x + map.pixels * 3 / 7 * map.channels;
  for (int c = 0; c < map.channels; c += kLanes) store(origin + c, Format::decode(inner + c));
  by_blocks(map, [=](int c, int64_t first, int64_t end) {
    const Floats from = load(origin + c);
    Floats sum{}, square{};
    for (int64_t i = first; i < end; i += map.channels) {
      const Floats v = Format::decode(x + i) - from;
      sum += v, square = fma(v, v, square);
    }
    add(sums + c, sum), add(squares + c, square);
  });
  const double count = double(map.pixels);
  group_means(map, map.mean, [=](int c) { return origin[c] + sums[c] / count; });
  group_means(map, map.gain, [=](int c) {
    const double off = double(origin[c]) - map.mean[c];
    return max(0.0, (squares[c] + 2 * off * sums[c]) / count + off * off);
  });
  for (int c = 0; c < map.channels; c += kLanes) {
    store(map.gain + c, 1 / sqrt(load(map.gain + c) + epsilon));
  }
  by_blocks(map, [=](int c, int64_t first, int64_t end) {
    const Floats mean = load(map.mean + c), shift = load(map.shift + c);
    const Floats slope = load(map.gain + c) * load(map.scale + c);
    for (int64_t i = first; i < end; i += map.channels) {
      const Floats z = fma(Format::decode(x + i) - mean, slope, shift);
      store(out + i, Format::encode(z * sigmoid(z)));
    }
  });
}

template <class Format>
void backward(const NormedMap map, const void* gradient, void* output, float* by_scale,
              float* by_shift) {
  const auto* const x = static_cast<const typename Format::Element*>(map.x);
  const auto* const grad = static_cast<const typename Format::Element*>(gradient);
  auto* const by_x = static_cast<typename Format::Element*>(output);  // first holds that by z
  std::memset(by_scale, 0, map.channels * sizeof(float));
  std::memset(by_shift, 0, map.channels * sizeof(float));
  by_blocks(map, [=](int c, int64_t first, int64_t end) {
    const Floats mean = load(map.mean + c), gain = load(map.gain + c);
    const Floats scale = load(map.scale + c), shift = load(map.shift + c);
    Floats sum{}, moment{};
    for (int64_t i = first; i < end; i += map.channels) {
      const Floats normed = (Format::decode(x + i) - mean) * gain;
      const Floats z = fma(normed, scale, shift), gate = sigmoid(z);
      const Floats by_z = Format::decode(grad + i) * gate * fma(z, 1 - gate, splat(1.f));
      store(by_x + i, Format::encode(by_z));
      sum += by_z, moment = fma(by_z, normed, moment);
    }
    add(by_shift + c, sum), add(by_scale + c, moment);
  });
  const Scratch scratch(2 * map.channels * sizeof(float));
  float *const level = scratch.as<float>(), *const tilt = level + map.channels;
  const double count = double(map.pixels);
  group_means(map, level, [=](int c) { return map.scale[c] * by_shift[c] / count; });
  group_means(map, tilt, [=](int c) { return map.scale[c] * by_scale[c] / count; });
  by_blocks(map, [=](int c, int64_t first, int64_t end) {
    const Floats mean = load(map.mean + c), gain = load(map.gain + c);
    const Floats own = gain * load(map.scale + c), constant = -gain * load(level + c);
    const Floats slope = -gain * gain * load(tilt + c);
    for (int64_t i = first; i < end; i += map.channels) {
      const Floats shared = fma(Format::decode(x + i) - mean, slope, constant);
      store(by_x + i, Format::encode(fma(Format::decode(by_x + i), own, shared)));
    }
  });
}

}  // namespace

void normed_silu(const NormedMap& map, float epsilon, void* out) {
  (map.bfloat16 ? forward<BFloat16> : forward<Float32>)(map, epsilon, out);
}

void normed_silu_backward(const NormedMap& map, const void* grad, void* by_x, float* by_scale,
                          float* by_shift) {
  (map.bfloat16 ? backward<BFloat16> : backward<Float32>)(map, grad, by_x, by_scale, by_shift);
}

}  // namespace fastpalm::FASTPALM_ISA
