#include <nnlayers/io/weights.hpp>

namespace nnlayers::detail {

template <class R>
std::vector<Tensor> name_tensors(const char* operation, R* parameters, Buffers<R> buffers,
                                 const std::vector<Slot>& slots, const std::vector<std::string>& layers,
                                 FileKind kind) {
  std::vector<Tensor> tensors;
  std::size_t layer_count = 0;
  const Slot* previous = nullptr;
  for (const Slot& slot : slots) {
    if (slot.is_only_in_checkpoints()) {
      if (kind == FileKind::checkpoint)
        tensors.emplace_back(training_prefix + slot.layer + slot.tensor.name, Shape{},
                             buffers.counters + slot.at);
      continue;
    }
    if (previous == nullptr || previous->layer != slot.layer) ++layer_count;
    previous = &slot;
    std::string name = slot.layer;
    if (layer_count <= layers.size())
      name = layers[layer_count - 1].empty() ? "" : layers[layer_count - 1] + ".";
    name += slot.tensor.name;

    if (slot.kind == Slot::Kind::counter) {
      tensors.emplace_back(name, Shape{}, buffers.counters + slot.at);
    } else {
      R* const all = slot.kind == Slot::Kind::statistic ? buffers.statistics : parameters;
      const Index size = slot.tensor.size;
      tensors.emplace_back(name,
                           slot.kind == Slot::Kind::matrix ? Shape{slot.rows, size / slot.rows} : Shape{size},
                           all + slot.at);
    }
  }
  require(layers.empty() || layers.size() == layer_count, operation, "given ", layers.size(),
          " layer names but the model has ", layer_count, " layers with parameters");
  return tensors;
}

template std::vector<Tensor> name_tensors(const char*, f32*, Buffers<f32>, const std::vector<Slot>&,
                                          const std::vector<std::string>&, FileKind);
template std::vector<Tensor> name_tensors(const char*, f64*, Buffers<f64>, const std::vector<Slot>&,
                                          const std::vector<std::string>&, FileKind);

}  // namespace nnlayers::detail
