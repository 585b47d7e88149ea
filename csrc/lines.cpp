// Binds the line ops.
#include "lines.h"

#include <array>
#include <optional>
#include <stdexcept>
#include <tuple>

#include "bindings.h"
#include "threads.h"

namespace fastpalm {
namespace {

using Sizes = std::array<int64_t, 4>;
using Tensor = std::tuple<Address, int, Sizes, Sizes>;  // data_ptr(), Dtype, shape, stride()

Image image(const std::optional<Tensor>& tensor, const Tensor& like) {
  if (!tensor) return {};
  const auto& [address, dtype, shape, strides] = *tensor;
  if (shape != std::get<2>(like)) throw std::invalid_argument("the images differ in shape");
  return {pointer<void>(address), Dtype(dtype), shape[0],   shape[1],   int(shape[2]),
          int(shape[3]),          strides[0],   strides[1], strides[2], strides[3]};
}

// Written images are dense.
Image output(const std::optional<Tensor>& tensor, const Tensor& like) {
  const Image out = image(tensor, like);
  const int bytes = out.dtype == Dtype::float32 ? 4 : out.dtype < Dtype::grey ? 2 : 1;
  prefer_huge_pages(out.data, bytes * out.batch * out.channels * out.height * out.width);
  return out;
}

int checked(int keep, const Tensor& x) {
  const Sizes& shape = std::get<2>(x);
  if (keep < 1 || keep > shape[2] * shape[3])
    throw std::invalid_argument("keep must be from 1 to the pixels of a plane");
  return keep;
}

void filter_max(Tensor x, const BankStore& store, Tensor out, std::optional<Tensor> index,
                int threads) {
  FASTPALM_DISPATCH(filter_max)(image(x, x), store.bank, output(out, x), output(index, x), threads);
}

void filter_at(Tensor x, Tensor index, const BankStore& store, Tensor out, int threads) {
  FASTPALM_DISPATCH(filter_at)(image(x, x), image(index, x), store.bank, output(out, x), threads);
}

void filter_adjoint(Tensor grad, Tensor index, const BankStore& store, Tensor out, int threads) {
  const auto kernel = FASTPALM_DISPATCH(filter_adjoint);
  kernel(image(grad, out), image(index, out), store.bank, output(out, out), threads);
}

void enhance(Tensor x, Address scale, const BankStore& store, bool dark, Tensor out,
             std::optional<Tensor> index, int threads) {
  const auto kernel = FASTPALM_DISPATCH(enhance);
  kernel(image(x, x), pointer<float>(scale), store.bank, dark, output(out, x), output(index, x),
         threads);
}

void enhance_backward(Tensor grad, Tensor x, Address scale, Tensor index, const BankStore& store,
                      Tensor grad_x, Address grad_scale, int threads) {
  const auto kernel = FASTPALM_DISPATCH(enhance_backward);
  kernel(image(grad, x), image(x, x), pointer<float>(scale), image(index, x), store.bank,
         output(grad_x, x), pointer<float>(grad_scale), threads);
}

void binarize(Tensor x, int keep, Tensor out, Address threshold, int threads) {
  const auto kernel = FASTPALM_DISPATCH(binarize);
  kernel(image(x, x), checked(keep, x), output(out, x), pointer<float>(threshold), threads);
}

void pcem(Tensor x, const BankStore& store, int keep, float round_off, Tensor out,
          Address threshold, int threads) {
  const auto kernel = FASTPALM_DISPATCH(pcem);
  kernel(image(x, x), store.bank, checked(keep, x), round_off, output(out, x),
         pointer<float>(threshold), threads);
}

const Bindings bindings([](py::module_& m) {
  py::class_<BankStore>(m, "Bank")
      .def_property_readonly("walkable", [](const BankStore& store) { return store.bank.walkable; })
      .def(py::init([](const std::vector<BankStore::Line>& lines, std::vector<float> weights,
                       std::vector<float> blur, int padding) {
        return std::make_unique<BankStore>(lines, weights, blur, Padding(padding));
      }));
  m.def("filter_max", &filter_max, ReleaseGil());
  m.def("filter_at", &filter_at, ReleaseGil());
  m.def("filter_adjoint", &filter_adjoint, ReleaseGil());
  m.def("enhance", &enhance, ReleaseGil());
  m.def("enhance_backward", &enhance_backward, ReleaseGil());
  m.def("binarize", &binarize, ReleaseGil());
  m.def("pcem", &pcem, ReleaseGil());
});

}  // namespace
}  // namespace fastpalm
