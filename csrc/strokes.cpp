// Shares a batch of drawings out among the threads.
#include "strokes.h"

#include <algorithm>

#include "bindings.h"
#include "threads.h"

namespace fastpalm {
namespace {

// Threads share a large image in bands, which follow from its size alone: they affect rounding.
constexpr int64_t kBandPixels = 1 << 19;
constexpr int64_t kMostBands = 16;  // each looks at every stroke

Strokes of_image(Strokes batch, int64_t image) {
  batch.control += image * batch.count * batch.points * 2;
  batch.widths += image * batch.count;
  if (batch.values) batch.values += image * batch.count;
  return batch;
}

void draw(Address control, Address widths, Address values, int64_t images, int64_t count,
          int points, double tolerance, int most_pieces, Address out, int height, int width,
          int threads) {
  const Strokes batch{pointer<float>(control),
                      pointer<float>(widths),
                      pointer<float>(values),
                      count,
                      points,
                      tolerance,
                      most_pieces};
  const int64_t pixels = int64_t{height} * width;
  const int64_t bands = std::clamp<int64_t>(pixels / kBandPixels, 1, kMostBands);
  prefer_huge_pages(pointer<float>(out), sizeof(float) * images * pixels);
  const auto draw_band = FASTPALM_DISPATCH(draw_rows);
  parallel_for(images * bands, threads, [&](int64_t task) {
    const int64_t image = task / bands, band = task % bands;
    draw_band(of_image(batch, image), pointer<float>(out) + image * pixels, width,
              height * band / bands, height * (band + 1) / bands);
  });
}

void draw_backward(Address control, Address widths, Address values, int64_t images, int64_t count,
                   int points, double tolerance, int most_pieces, Address grad, int height,
                   int width, Address by_control, Address by_width, Address by_value, int threads) {
  const Strokes batch{pointer<float>(control),
                      pointer<float>(widths),
                      pointer<float>(values),
                      count,
                      points,
                      tolerance,
                      most_pieces};
  const auto gradients = FASTPALM_DISPATCH(draw_gradients);
  parallel_for(images, threads, [&](int64_t image) {
    const int64_t first = image * count;
    gradients(of_image(batch, image), pointer<float>(grad) + image * height * width, width, height,
              {pointer<float>(by_control) + first * points * 2, pointer<float>(by_width) + first,
               pointer<float>(by_value) + first});
  });
}

const Bindings bindings([](py::module_& m) {
  m.def("draw", &draw, ReleaseGil());
  m.def("draw_backward", &draw_backward, ReleaseGil());
});

}  // namespace
}  // namespace fastpalm
