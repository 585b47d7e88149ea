// Copies between tensors, of any dtype and strides, and float canvases.
#include "canvas.h"
#include "shuffles.h"

namespace fastpalm::FASTPALM_ISA {
namespace {

using Words = uint32_t __attribute__((vector_size(4 * kLanes)));
using Shorts = uint16_t __attribute__((vector_size(2 * kLanes)));
using Bytes = uint8_t __attribute__((vector_size(kLanes)));

#if defined(__AVX512F__)
Words widen(Shorts v) { return Words(_mm512_cvtepu16_epi32(__m256i(v))); }
Words widen(Bytes v) { return Words(_mm512_cvtepu8_epi32(__m128i(v))); }
#elif defined(__AVX2__)
Words widen(Shorts v) { return Words(_mm256_cvtepu16_epi32(__m128i(v))); }
Words widen(Bytes v) { return Words(_mm256_cvtepu8_epi32(_mm_loadu_si64(&v))); }
#else
Words widen(Shorts v) { return __builtin_convertvector(v, Words); }
Words widen(Bytes v) { return widen(__builtin_convertvector(v, Shorts)); }
#endif
Shorts narrow(Words v) { return __builtin_convertvector(v, Shorts); }

// Each format turns a vector of its elements into floats, and back by rounding to nearest even.
struct Float32 {
  using Element = float;
  static Floats decode(const Element* from) { return load(from); }
  static Floats encode(Floats v) { return v; }
};

struct BFloat16 {
  using Element = uint16_t;
  static Floats decode(const Element* from) { return Floats(widen(load<Shorts>(from)) << 16); }
  static Shorts encode(Floats v) {
    const Words bits = Words(v);
    return narrow(v == v ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : 0x7fc0);
  }
};

struct Float16 {
  using Element = uint16_t;
#if defined(__AVX512F__)
  static Floats decode(const Element* from) { return _mm512_cvtph_ps(load<__m256i>(from)); }
  static __m256i encode(Floats v) { return _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT); }
#elif defined(__F16C__)
  static Floats decode(const Element* from) { return _mm256_cvtph_ps(load<__m128i>(from)); }
  static __m128i encode(Floats v) { return _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT); }
#else
  static constexpr uint32_t kRebias = (127 - 15) << 23;
  static Floats decode(const Element* from) {
    const Words bits = widen(load<Shorts>(from)), size = bits & 0x7fff;
    const Words normal = (size << 13) + (size >= 0x7c00 ? 2 * kRebias : Words{} + kRebias);
    const Words subnormal = Words(to_floats(Ints(size)) * 0x1p-24f);
    return Floats((size < 0x400 ? subnormal : normal) | (bits ^ size) << 16);
  }
  static Shorts encode(Floats v) {
    const Floats size = min(splat(65536.f), abs(v));  // which rounds to infinity
    const Words bits = Words(size);
    const Words normal = (bits - kRebias + 0xfff + (bits >> 13 & 1)) >> 13;
    const Words subnormal = Words(size + 0.5f) - Words(splat(0.5f));  // its last place is 2^-24
    const Words rounded = size < 0x1p-14f ? subnormal : normal;
    return narrow((v == v ? rounded : 0x7e00) | (Words(v) >> 16 & 0x8000));
  }
#endif
};

template <int kDivisor>
struct Byte {
  using Element = uint8_t;
  static Floats decode(const Element* from) {
    return to_floats(Ints(widen(load<Bytes>(from)))) / float(kDivisor);
  }
  static Bytes encode(Floats v) {
    return __builtin_convertvector(narrow(Words(to_ints(v * float(kDivisor)))), Bytes);
  }
};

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
