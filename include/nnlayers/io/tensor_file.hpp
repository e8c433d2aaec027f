#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <nnlayers/io/array.hpp>

namespace nnlayers {

// Text kept in a safetensors file beside its tensors.
using Metadata = std::map<std::string, std::string>;

Metadata read_metadata(const Source& source);

namespace detail {

inline constexpr const char* users_rule = "custom";

enum class TensorType { f32, f64, i64 };

// Host memory to be saved or loaded under a name.
struct Tensor {
  template <class T>
  Tensor(std::string tensor_name, Shape tensor_shape, T* elements)
      : name(std::move(tensor_name)),
        shape(std::move(tensor_shape)),
        type(std::is_same_v<T, Index> ? TensorType::i64
             : std::is_same_v<T, f64> ? TensorType::f64
                                      : TensorType::f32),
        data(elements) {
    static_assert(std::is_same_v<T, f32> || std::is_same_v<T, f64> || std::is_same_v<T, Index>);
  }

  std::string name;
  Shape shape;
  TensorType type;
  void* data;
  int group = 0;  // a file has either all of a group or none, and always group 0
};

// A checkpoint is a weights file with further tensors, whose names begin so.
inline constexpr const char* training_prefix = "nnlayers.training.";

// `rule` names the optimizer whose moments are among the tensors, if that is known.
void write_tensors(const std::string& path, const std::vector<Tensor>& tensors, const Metadata& metadata,
                   std::string_view rule = {});

// The file must have these tensors and no others, but for a checkpoint's when none of those is wanted.
// Removes from `wanted` the groups that it lacks. It writes to no tensor until all have passed their checks.
Metadata read_tensors(const Source& source, std::vector<Tensor>& wanted, std::string_view rule = {});

}  // namespace detail
}  // namespace nnlayers
