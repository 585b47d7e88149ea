// Padding by any amount, however small the image, and its transpose.
#include "canvas.h"

namespace fastpalm::FASTPALM_ISA {
namespace {

template <class Visit>
void for_each_outside(Span span, int size, Padding padding, const Visit& visit) {
  for (int i = span.from; i < min(span.to, 0); ++i) visit(i, source(i, size, padding));
  for (int i = max(span.from, size); i < span.to; ++i) visit(i, source(i, size, padding));
}

// Calls visit(outside, inside) on the pixels of the side borders and those that they show.
// Column by column, a few rows at a time: they stay in the cache, and their sums overlap.
template <class Visit>
void for_each_beside(Plane plane, Rect rect, int width, Padding padding, const Visit& visit) {
  constexpr int kRows = 32;
  for (int top = rect.y.from; top < rect.y.to; top += kRows) {
    const int rows = min(kRows, rect.y.to - top);
    for_each_outside(rect.x, width, padding, [&](int x, int from) {
      if (from < rect.x.from || from >= rect.x.to) return;
      float *outside = plane.at(top, x), *inside = plane.at(top, from);
      for (int y = 0; y < rows; ++y) visit(outside[y * plane.pitch], inside[y * plane.pitch]);
    });
  }
}

}  // namespace

int source(int position, int size, Padding padding) {
  if (padding == Padding::replicate || size == 1) return position < 0 ? 0 : size - 1;
  const int repeats_edge = padding == Padding::symmetric;
  while (position < 0 || position >= size) {
    position = position < 0 ? -position - repeats_edge : 2 * size - 2 + repeats_edge - position;
  }
  return position;
}

void pad(Plane plane, Rect rect, Rect image, Padding padding) {
  const Span rows = rect.y.within(image.y);
  const bool zeros = padding == Padding::zeros;
  if (zeros || padding == Padding::replicate) {
    for (int y = rows.from; y < rows.to; ++y) {
      for (int x = -kLanes; x > rect.x.from - kLanes; x -= kLanes) {
        store(plane.at(y, x), splat(zeros ? 0 : *plane.at(y, 0)));
      }
      if (rect.x.to <= image.x.to) continue;
      const Floats edge = splat(zeros ? 0 : *plane.at(y, image.x.to - 1));
      for (int x = image.x.to & -kLanes; x < rect.x.to; x += kLanes) {
        store(plane.at(y, x), lanes_before(x, image.x.to) ? load(plane.at(y, x)) : edge);
      }
    }
  } else {
    for_each_beside(plane, {rows, rect.x}, image.x.to, padding,
                    [](float& outside, float inside) { outside = inside; });
  }
  for_each_outside(rect.y, image.y.to, zeros ? Padding::replicate : padding, [&](int y, int from) {
    for (int x = floor_to_line(rect.x.from); x < rect.x.to; x += kLanes) {
      store(plane.at(y, x), zeros ? Floats{} : load(plane.at(from, x)));
    }
  });
}

void fold(Plane plane, Rect rect, Rect image, Padding padding) {
  if (padding == Padding::zeros) return;
  for_each_outside(rect.y, image.y.to, padding, [&](int y, int onto) {
    if (onto < rect.y.from || onto >= rect.y.to) return;
    for (int x = floor_to_line(rect.x.from); x < rect.x.to; x += kLanes) {
      store(plane.at(onto, x), load(plane.at(onto, x)) + load(plane.at(y, x)));
    }
  });
  for_each_beside(plane, {rect.y.within(image.y), rect.x}, image.x.to, padding,
                  [](float outside, float& inside) { inside += outside; });
}

Rect with_folding(Rect rect, int reach, Rect image) {
  const auto extend = [reach](Span span, int size) {
    return Span{span.from <= reach ? -reach : span.from,
                span.to >= size - reach ? size + reach : span.to};
  };
  return {extend(rect.y, image.y.to), extend(rect.x, image.x.to)};
}

}  // namespace fastpalm::FASTPALM_ISA
