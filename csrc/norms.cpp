// Binds the fused norm. Each image is a task.
#include "norms.h"

#include "bindings.h"
#include "threads.h"

namespace fastpalm {
namespace {

struct NormedBatch {
  Address x, scale, shift, moments;
  bool bfloat16;
  int64_t images, pixels;
  int channels, groups;

  void* map(Address batch, int64_t i) const {
    return pointer<char>(batch) + i * pixels * channels * (bfloat16 ? 2 : 4);
  }
  float* row(Address batch, int64_t i) const { return pointer<float>(batch) + i * channels; }
  NormedMap operator[](int64_t i) const {
    return {map(x, i),
            bfloat16,
            pixels,
            channels,
            groups,
            row(scale, i),
            row(shift, i),
            row(moments, 2 * i),
            row(moments, 2 * i + 1)};
  }
};

void normed_silu(const NormedBatch& batch, float epsilon, Address out, int threads) {
  parallel_for(batch.images, threads, [&](int64_t i) {
    FASTPALM_DISPATCH(normed_silu)(batch[i], epsilon, batch.map(out, i));
  });
}

void normed_silu_backward(const NormedBatch& batch, Address grad, Address by_x, Address by_scale,
                          Address by_shift, int threads) {
  parallel_for(batch.images, threads, [&](int64_t i) {
    FASTPALM_DISPATCH(normed_silu_backward)(batch[i], batch.map(grad, i), batch.map(by_x, i),
                                            batch.row(by_scale, i), batch.row(by_shift, i));
  });
}

const Bindings bindings([](py::module_& m) {
  py::class_<NormedBatch>(m, "NormedBatch")
      .def(py::init<Address, Address, Address, Address, bool, int64_t, int64_t, int, int>());
  m.def("normed_silu", &normed_silu, ReleaseGil());
  m.def("normed_silu_backward", &normed_silu_backward, ReleaseGil());
});

}  // namespace
}  // namespace fastpalm
