// Gathers each identity's segments, however many, into padded arrays.
#pragma once

#include <pybind11/numpy.h>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <vector>

#include "bindings.h"
#include "threads.h"

namespace fastpalm {

template <class T>
using Array = py::array_t<T, py::array::c_style>;

inline void check_shape(const py::array& array, std::initializer_list<py::ssize_t> shape) {
  if (!std::equal(shape.begin(), shape.end(), array.shape(), array.shape() + array.ndim())) {
    throw py::value_error("an array does not have the shape that the others imply");
  }
}

template <int kAxes, class Tag>
struct Segment {
  std::array<float, kAxes> start, end;
  Tag tag;
};

// Runs make(identity, segments) in parallel. Returns points (count, kAxes, S, 2) and tags
// (count, S), padded with zeros.
template <int kAxes, class Tag, class Make>
py::tuple batch_of_segments(py::ssize_t count, int threads, const Make& make) {
  std::vector<std::vector<Segment<kAxes, Tag>>> rows(count);
  {
    py::gil_scoped_release released;
    parallel_for(count, threads, [&](int64_t i) {
      thread_local std::vector<Segment<kAxes, Tag>> growing;
      growing.clear();
      make(i, growing);
      rows[i] = growing;
    });
  }
  py::ssize_t most = 0;
  for (const auto& row : rows) most = std::max<py::ssize_t>(most, row.size());
  Array<float> points({count, py::ssize_t{kAxes}, most, py::ssize_t{2}});
  Array<Tag> tags({count, most});
  float* const all_points = points.mutable_data();
  Tag* const all_tags = tags.mutable_data();
  {
    py::gil_scoped_release released;
    parallel_for(count, threads, [&](int64_t i) {
      const py::ssize_t size = rows[i].size();
      for (py::ssize_t s = 0; s < most; ++s) {
        const auto segment = s < size ? rows[i][s] : Segment<kAxes, Tag>{};
        for (int axis = 0; axis < kAxes; ++axis) {
          float* const pair = all_points + ((i * kAxes + axis) * most + s) * 2;
          pair[0] = segment.start[axis], pair[1] = segment.end[axis];
        }
        all_tags[i * most + s] = segment.tag;
      }
    });
  }
  return py::make_tuple(points, tags);
}

}  // namespace fastpalm
