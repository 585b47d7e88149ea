// The last step of a pattern, in place. fastpalm/synth/paper.py is the definition.
#include "bindings.h"
#include "patterns.h"
#include "threads.h"

namespace fastpalm {
namespace {

void on_paper(Address ink, Address blurred, Address taps, int reach, int64_t images, int height,
              int width, int threads) {
  parallel_for(images, threads, [&](int64_t i) {
    const bool blur = pointer<const bool>(blurred)[i];
    FASTPALM_DISPATCH(blur_and_invert)(pointer<float>(ink) + i * height * width, height, width,
                                       pointer<const float>(taps), blur ? reach : 0);
  });
}

const Bindings bindings([](py::module_& m) { m.def("on_paper", &on_paper, ReleaseGil()); });

}  // namespace
}  // namespace fastpalm
