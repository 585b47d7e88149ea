// One call in place of a dozen of NumPy's, which would be most of a small batch's time.
#include "patterns.h"
#include "patterns_batch.h"

namespace fastpalm {
namespace {

Array<int64_t> mix(Array<int64_t> states) {
  int64_t* const state = states.mutable_data();
  for (py::ssize_t i = 0, count = states.size(); i < count; ++i) state[i] = mixed(state[i]);
  return states;
}

const Bindings bindings([](py::module_& m) { m.def("mix", &mix); });

}  // namespace
}  // namespace fastpalm
