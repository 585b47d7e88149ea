// Copies between tensors, of any dtype and strides, and float canvases.
#include "canvas.h"
#include "formats.h"
#include "shuffles.h"

namespace fastpalm::FASTPALM_ISA {
namespace {

// Reads or writes: the walks over memory are the same both ways.
template <class Format, bool kWrite>
struct Copier {
  using Element = typename Format::Element;
  static constexpr int kChunk = 256;

  static void vector(Element* elements, float* floats) {
    if constexpr (kWrite) {
      store(elements, Format::encode(load(floats)));
    } else {
      store(floats, Format::decode(elements));
    }
  }

  template <class T>
  static void element(T& outer, T& inner) {
    kWrite ? outer = inner : inner = outer;
  }

  // A read runs on to the end of its last vector, which a canvas has room for.
  static void strided(Element* elements, int64_t stride, float* floats, int count) {
    for (int done = 0; done < count; done += kChunk) {
      Element packed[kChunk];
      const int size = min(kChunk, count - done);
      const auto convert = [&] {
        for (int i = 0; i < size; i += kLanes) vector(packed + i, floats + done + i);
      };
      kWrite ? convert() : store(packed + ((size - 1) & -kLanes), Format::encode(Floats{}));
#pragma GCC unroll 4
      for (int i = 0; i < size; ++i) element(elements[(done + i) * stride], packed[i]);
      if (!kWrite) convert();
    }
  }

  static void dense(Element* elements, float* floats, int count) {
    for (int i = 0; i < count - kLanes; i += kLanes) vector(elements + i, floats + i);
    vector(elements + count - kLanes, floats + count - kLanes);  // overlaps the one before
  }

  // A vector's worth of channels, of `count` pixels: as many at most.
  static void square(Element* elements, int64_t stride, float* floats, int64_t plane_size,
                     int count) {
    Floats block[kLanes];
    FASTPALM_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      block[i] = kWrite      ? load(floats + i * plane_size)
                 : i < count ? Format::decode(elements + i * stride)
                             : Floats{};
    }
    transpose(block);
    FASTPALM_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if (!kWrite) store(floats + i * plane_size, block[i]);
      if (kWrite && i < count) store(elements + i * stride, Format::encode(block[i]));
    }
  }

  // Pixels that hold kPlanes channels and nothing else. The compiler makes shuffles of the loop.
  template <int kPlanes>
  static void interleaved(Element* elements, float* __restrict floats, int64_t plane_size,
                          int count) {
    for (int done = 0; done < count; done += kChunk) {
      float mixed[kChunk * kPlanes];
      const int from = min(done, count - kLanes), size = min(kChunk, count - from);
      if (!kWrite) dense(elements + from * kPlanes, mixed, size * kPlanes);
#pragma GCC ivdep
      for (int i = 0; i < size; ++i) {
        FASTPALM_UNROLL
        for (int c = 0; c < kPlanes; ++c) {
          element(mixed[i * kPlanes + c], floats[c * plane_size + from + i]);
        }
      }
      if (kWrite) dense(elements + from * kPlanes, mixed, size * kPlanes);
    }
  }

  static void copy(const Image& image, Group group, Rect rect, const Canvas& canvas) {
    const int64_t stride = image.column_stride, plane_size = canvas.plane_size();
    const int count = rect.x.size();
    const bool long_rows = count >= kLanes, channels_last = image.channel_stride == 1;
    for (int y = rect.y.from; y < rect.y.to; ++y) {
      Element* row = static_cast<Element*>(image.data) + first_element(image, group) +
                     y * image.row_stride + rect.x.from * stride;
      float* floats = canvas[0].at(y, rect.x.from);
      if (channels_last && long_rows && group.planes == 3 && stride == 3) {
        interleaved<3>(row, floats, plane_size, count);
        continue;
      }
      int c = 0;
      for (; channels_last && c + kLanes <= group.planes; c += kLanes) {
        for (int done = 0; done < count; done += kLanes) {
          square(row + c + done * stride, stride, floats + c * plane_size + done, plane_size,
                 count - done);
        }
      }
      // A short row's vector may run on into the next rows, which are copied after it.
      const bool room =
          long_rows || (image.row_stride == count && (rect.y.to - y) * count >= kLanes);
      for (; c < group.planes; ++c) {
        Element* elements = row + c * image.channel_stride;
        stride == 1 && room ? dense(elements, floats + c * plane_size, max(count, kLanes))
                            : strided(elements, stride, floats + c * plane_size, count);
      }
    }
  }
};

template <bool kWrite>
void copy(const Image& image, Group group, Rect rect, const Canvas& canvas) {
  if (canvas.is_part_of(image)) return;
  switch (image.dtype) {
    case Dtype::float32:
      return Copier<Float32, kWrite>::copy(image, group, rect, canvas);
    case Dtype::float16:
      return Copier<Float16, kWrite>::copy(image, group, rect, canvas);
    case Dtype::bfloat16:
      return Copier<BFloat16, kWrite>::copy(image, group, rect, canvas);
    case Dtype::grey:
      return Copier<Byte<255>, kWrite>::copy(image, group, rect, canvas);
    case Dtype::direction:
      return Copier<Byte<1>, kWrite>::copy(image, group, rect, canvas);
  }
}

}  // namespace

void read(const Image& image, Group group, Rect rect, const Canvas& canvas) {
  copy<false>(image, group, rect, canvas);
}

void write(const Canvas& canvas, Rect rect, const Image& image, Group group) {
  copy<true>(image, group, rect, canvas);
}

}  // namespace fastpalm::FASTPALM_ISA
