// Lets any file add functions to the module:
//
//   static const Bindings bindings([](py::module_& m) { m.def("name", &name, ReleaseGil()); });
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstdint>

namespace fastpalm {

namespace py = pybind11;
using ReleaseGil = py::call_guard<py::gil_scoped_release>;

struct Bindings {
  explicit Bindings(void (*bind)(py::module_&));
};

// A tensor arrives as its data_ptr(), so that no torch header is needed. 0 stands for None.
using Address = std::uintptr_t;

template <class T>
T* pointer(Address address) {
  return reinterpret_cast<T*>(address);
}

}  // namespace fastpalm
