#include "bindings.h"
#include "dispatch.h"

namespace fastpalm {

const char* source_digest();

static auto& registered() {
  static std::vector<void (*)(py::module_&)> all;
  return all;
}

Bindings::Bindings(void (*bind)(py::module_&)) { registered().push_back(bind); }

PYBIND11_MODULE(_core, m) {
  m.doc() = "fastpalm's inner loops for CPUs. They take raw addresses: call them through the ops.";
  m.def("source_digest", &source_digest);
  m.def("instruction_set", &active_isa_name);
  m.def("instruction_sets", &supported_isa_names);
  m.def("use_instruction_set", &use_isa);
  for (const auto bind : registered()) bind(m);
}

}  // namespace fastpalm
