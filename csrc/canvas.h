// Float copies of parts of planes, and all that the line ops do to them. For *.simd.cpp files
// alone.
#pragma once

#include "lines.h"
#include "simd.h"
#include "threads.h"

namespace fastpalm::FASTPALM_ISA {

constexpr int kLine = 16;  // floats in a cache line

template <class T>
constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}
constexpr int round_up(int value, int unit) { return ceil_div(value, unit) * unit; }
constexpr int floor_to_line(int x) { return x & -kLine; }
constexpr int ceil_to_line(int x) { return floor_to_line(x + kLine - 1); }

struct Span {
  int from, to;
  int size() const { return to - from; }
  Span grown(int by) const { return {from - by, to + by}; }
  Span within(Span other) const { return {max(from, other.from), min(to, other.to)}; }
};

// In the image's coordinates, so padding lies below 0 and past its size.
struct Rect {
  Span y, x;
  Rect grown(int by) const { return {y.grown(by), x.grown(by)}; }
  Rect from_line() const { return {y, {floor_to_line(x.from), x.to}}; }
  Rect within(Rect other) const { return {y.within(other.y), x.within(other.x)}; }
};

inline Rect bounds(const Image& image) { return {{0, image.height}, {0, image.width}}; }

// Neighbouring channels of one image.
struct Group {
  int64_t image, channel;
  int planes;
};

inline int64_t first_element(const Image& image, Group group) {
  return group.image * image.batch_stride + group.channel * image.channel_stride;
}

// Columns that are multiples of 16 start a cache line. Loops work in whole vectors: up to two
// lines' worth past a row's end can be read, and up to the next multiple of 16 written.
struct Plane {
  float* data;
  int top, left;
  int64_t pitch;
  float* at(int y, int x) const { return data + (y - top) * pitch + (x - left); }
};

// Uninitialised planes that each hold `rect`.
class Canvas {
 public:
  explicit Canvas(Rect rect, int planes = 1) : Canvas(rect, planes, planes) {}

  // For a part of an image, with nothing past a row's last line. It is the image's own memory where
  // the layout allows, and to `read` or `write` that image then costs nothing.
  Canvas(const Image& image, Group group, Rect rect)
      : Canvas(rect, group.planes, can_borrow(image) ? 0 : group.planes) {
    if (!can_borrow(image)) return;
    first_ = {static_cast<float*>(image.data) + first_element(image, group), 0, 0,
              image.row_stride};
    size_ = image.channel_stride, borrowed_ = &image;
  }

  Plane operator[](int plane) const {
    return {first_.data + plane * size_, first_.top, first_.left, first_.pitch};
  }
  bool is_part_of(const Image& image) const { return borrowed_ == &image; }
  int64_t plane_size() const { return size_; }

  const int planes;

 private:
  Canvas(Rect rect, int planes, int own_planes)
      : planes(planes),
        // Odd numbers of lines spread columns, and planes, over the cache's sets.
        first_{nullptr, rect.y.from, floor_to_line(rect.x.from),
               (ceil_to_line(rect.x.to) - floor_to_line(rect.x.from)) | kLine},
        size_((first_.pitch * rect.y.size()) | kLine),
        memory_(sizeof(float) * (size_ * own_planes + 2 * kLine)) {
    first_.data = memory_.as<float>();
  }

  static bool can_borrow(const Image& image) {
    return image.dtype == Dtype::float32 && image.column_stride == 1 && image.width % kLine == 0;
  }

  Plane first_;
  int64_t size_;
  const Image* borrowed_ = nullptr;
  Scratch memory_;
};

// Whether each lane of the vector at x lies before `end`.
inline Ints lanes_before(int x, int end) { return lane_numbers() < end - x; }

// pixels.simd.cpp. `rect` lies inside the image, and starts on a cache line.
void read(const Image&, Group, Rect rect, const Canvas&);
void write(const Canvas&, Rect rect, const Image&, Group);

// borders.simd.cpp
// The pixel that a position outside an axis shows, unless the padding is zeros.
int source(int position, int size, Padding);
// Fills the part of `rect` that lies outside `image` from the part inside.
void pad(Plane, Rect rect, Rect image, Padding);
// The transpose: adds the outside onto the inside, where that is in `rect`.
void fold(Plane, Rect rect, Rect image, Padding);
// `rect` and all padding, at most `reach` deep, that may fold onto it.
Rect with_folding(Rect rect, int reach, Rect image);

// blur.simd.cpp
// Writes blur(from), less `from` itself if asked, over `rect`.
void blur(Plane from, const Bank&, Rect rect, bool less_itself, Plane to);

// responses.simd.cpp
enum class Choice { largest, largest_and_index, at_index };
// Whether `respond` gives each plane a lane, and then needs no room around `rect`.
bool planes_as_lanes(const Bank&, Rect rect, Rect image, int planes);
// Pads x, and chooses among the responses to sign * x. `rect` starts on a cache line.
void respond(const Canvas& x, const Bank&, float sign, Rect rect, Rect image, Choice,
             const Canvas& out, const Canvas& index);

// adjoint.simd.cpp
// The pixels whose lines may reach `rect`, and the room that `spread` needs to write them.
Rect spread_sources(Rect rect, const Bank&, Rect image);
Rect spread_room(Rect rect, const Bank&, Rect image);
// Spreads each pixel of `grad` along its line, with a result that holds over `rect`.
void spread(Plane grad, Plane index, const Bank&, Rect rect, Rect image, Plane out);

// spreads.simd.cpp
// The inner loop of `spread`: adds every tap but the centre. Null for most banks.
using Spread = void(Plane grad, Plane index, const Bank&, Rect sources, Span rows, Plane out);
Spread* unrolled_spread(const Bank&);

// selection.simd.cpp
struct Ranking {
  float threshold, least;  // the threshold is NaN where any value is not finite
};
Ranking rank(Plane, Rect image, int keep, int threads);

}  // namespace fastpalm::FASTPALM_ISA
