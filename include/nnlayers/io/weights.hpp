#pragma once

#include <string>
#include <vector>

#include <nnlayers/io/tensor_file.hpp>
#include <nnlayers/train/network.hpp>

namespace nnlayers {

// `layers` names each layer that has parameters, in order. By default they have torch.nn.Sequential's names:
// "0", "2", and "4.0" inside a nested Sequential.
struct SaveOptions {
  Metadata metadata = {};
  std::vector<std::string> layers = {};
};

struct LoadOptions {
  std::vector<std::string> layers = {};
};

namespace detail {

// Only a checkpoint holds Dropout's random state.
enum class FileKind { weights, checkpoint };

// The tensors of a model under PyTorch's names. Compiled in the library for f32 and f64.
template <class R>
std::vector<Tensor> name_tensors(const char* operation, R* parameters, Buffers<R> buffers,
                                 const std::vector<Slot>& slots, const std::vector<std::string>& layers,
                                 FileKind kind);

}  // namespace detail

// Writes a safetensors file that torch.nn.Sequential loads. A failure leaves the old file whole.
template <class Model, class Device, class T>
void save(const Network<Model, Device, T>& net, const std::string& path, const SaveOptions& options = {}) {
  auto weights = detail::NetworkAccess::state(net, "save")->weights.to_host();
  detail::write_tensors(
      path,
      detail::name_tensors("save", weights.parameters.data(), weights.buffers(), detail::Slots::of<Model>(),
                           options.layers, detail::FileKind::weights),
      options.metadata);
}

// Reads a safetensors file, or a checkpoint's weights, and returns its metadata. A failure changes nothing.
template <class Model, class Device, class T>
Metadata load(Network<Model, Device, T>& net, const Source& source, const LoadOptions& options = {}) {
  auto& state = *detail::NetworkAccess::state(net, "load");
  const auto read_into = [&](auto& weights) {
    auto tensors =
        detail::name_tensors("load", weights.parameters.data(), weights.buffers(), detail::Slots::of<Model>(),
                             options.layers, detail::FileKind::weights);
    return detail::read_tensors(source, tensors);
  };
  Metadata metadata;
  if constexpr (detail::Kernels<Device>::is_host) {
    metadata = read_into(state.weights);
    state.parameters_written();
  } else {
    auto draft = state.weights.buffers_to_host();  // the file holds every parameter, but not every buffer
    metadata = read_into(draft);
    state.assign(draft);
  }
  return metadata;
}

}  // namespace nnlayers
