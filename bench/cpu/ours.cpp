// nnlayers as a native peer. It is built with no -march, as a user's program would be.

#include <array>
#include <sstream>
#include <string>

#include "../operation_table.hpp"
#include "module.hpp"
#include "our_runner.hpp"

namespace nn = nnlayers;

BENCH_MODULE(bench::OurRunner)

// One line for each workload, with the fields of the driver's `Workload`.
BENCH_EXPORT const char* workloads() {
  static const std::string text = [] {
    std::ostringstream out;
    bench::for_each_workload([&](const auto& w) {
      out << w.name << (w.hidden == bench::Hidden::relu ? " relu " : " tanh ") << w.classifies << ' '
          << w.train_rows << ' ' << w.infer_rows << ' ' << w.wanted.train << ' ' << w.wanted.infer << ' '
          << w.wanted.sample;
      for (const int width : w.widths) out << ' ' << width;
      out << '\n';
    });
    return out.str();
  }();
  return text.c_str();
}

namespace {

// Whether `name` is an operation on these widths; if so, runs it. The operands are those of operations.py.
template <int In, int Out>
bool run_operation(const nn::Cpu& device, std::string_view name, const std::int64_t* shape,
                   void* const* data) {
  if (shape[1] != In || shape[2] != Out) return false;
  const auto floats = [&](int i) { return static_cast<float*>(data[i]); };
  const auto x = nn::view<In>(device, floats(0), shape[0]);
  const auto weight = nn::view<In>(device, floats(1), Out);
  const auto dy = nn::view<Out>(device, floats(2), shape[0]);
  const auto labels = nn::view<1>(device, static_cast<const nn::Label*>(data[3]), shape[0]);
  const auto targets = nn::view<Out>(device, floats(4), shape[0]);
  float* const result = floats(5);
  const auto mean = nn::view<1>(device, result, 1);
  if (name == "forward") nn::linear_forward(x, weight, nn::view<Out>(device, result, shape[0]));
  if (name == "backward") nn::linear_backward(dy, weight, nn::view<In>(device, result, shape[0]));
  if (name == "weight gradient") nn::linear_weight_gradient(dy, x, nn::view<In>(device, result, Out));
  if (name == "column sums") nn::column_sums(dy, nn::view<Out>(device, result, 1));
  if (name == "squared error") nn::mean_loss(nn::Mse{}, dy, targets, mean);
  if (name == "cross-entropy") nn::mean_loss(nn::CrossEntropy{}, dy, labels, mean);
  return true;
}

template <class T>
void repeat_from_table(const nn::Cpu& device, std::string_view name, const std::int64_t* layout,
                       void* const* data, std::int64_t times) {
  const auto laid = [&](void* x) {
    return nn::dynamic_view(device, static_cast<T*>(x), layout[0], layout[1], layout[2], layout[3]);
  };
  const bench::Operands<T, nn::Cpu> operands{laid(data[0]), laid(data[1]), static_cast<T*>(data[2]), data[3]};
  for (const auto& operation : bench::operation_table<T, nn::Cpu>()) {
    if (name != operation.name) continue;
    for (; times > 0; --times) operation.run(operands);
  }
}

}  // namespace

// `shape` is the rows, the inputs and the outputs. Uses every core that the process may.
BENCH_EXPORT void repeat_operation(const char* name, const std::int64_t* shape, void* const* data,
                                   std::int64_t times) {
  static const nn::Cpu device;
  for (; times > 0; --times) {
    if (!(run_operation<500, 600>(device, name, shape, data) ||
          run_operation<64, 64>(device, name, shape, data) ||
          run_operation<96, 1000>(device, name, shape, data) ||
          run_operation<37, 10>(device, name, shape, data))) {
      return;
    }
  }
}

// `layout` is the rows, the columns, the two strides of a and b, and the element type; `data` is a, b, the
// factors and the result.
BENCH_EXPORT void repeat_on_matrices(const char* name, const std::int64_t* layout, void* const* data,
                                     std::int64_t times) {
  static const nn::Cpu device;
  constexpr std::array of_type{repeat_from_table<nn::f16>, repeat_from_table<nn::bf16>,
                               repeat_from_table<nn::f32>, repeat_from_table<nn::f64>};
  of_type.at(layout[4])(device, name, layout, data, times);
}
