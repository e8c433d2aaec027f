#include <nnlayers/io/export.hpp>

#include <algorithm>
#include <cmath>
#include <format>

#include "identifier.hpp"
#include "output.hpp"
#include "text.hpp"

namespace nnlayers::detail {
namespace {

constexpr const char* operation = "export_header";

// {0} is the name, {1} the type of a number, {2} and {3} the widths, {4} the definitions and {5} the body.
constexpr std::string_view header = R"(// A trained network, exported by nnlayers.
#pragma once

#include <cmath>

namespace {0} {{

using Real = {1};
constexpr long inputs = {2};
constexpr long outputs = {3};

namespace detail {{

inline Real sigmoid(Real x) {{ return 1 / (1 + std::exp(-x)); }}
inline Real gated(Real x, Real gate) {{ return gate == 0 ? 0 : x * gate; }}

inline void linear(const Real* weight, const Real* bias, const Real* x, long columns, Real* y, long rows) {{
  for (long row = 0; row < rows; ++row, weight += columns) {{
    Real sum = 0;
    for (long column = 0; column < columns; ++column) sum += weight[column] * x[column];
    y[row] = bias ? sum + bias[row] : sum;
  }}
}}
{4}
}}  // namespace detail

// Reads `inputs` values and writes `outputs` values, which must not overlap.
inline void predict(const Real* input, Real* output) noexcept {{
{5}}}

}}  // namespace {0}
)";

template <class R>
std::string literal(R value) {
  std::string text = std::format("{}", value);
  if (text.find_first_of(".e") == std::string::npos) text += '.';
  return std::is_same_v<R, f32> ? text + 'f' : text;
}

// A function's static array is stored once however many files include it, even in C++11.
template <class R>
std::string constants(const std::string& name, const std::vector<R>& parameters, Index first, Index count) {
  constexpr Index per_line = 6;
  std::string text = join("\ninline const Real* ", name, "() {\n  static const Real values[] = {");
  for (Index i = 0; i < count; ++i) {
    const R value = parameters[static_cast<std::size_t>(first + i)];
    require(std::isfinite(value), operation, "parameter ", first + i, " is ", value);
    text += (i % per_line == 0 ? "\n      " : " ") + literal(value) + ',';
  }
  return text + "\n  };\n  return values;\n}\n";
}

std::string activation_function(const std::string& name, Formula formula) {
  const std::string constant = formula.k ? join("  const Real k = Real(", *formula.k, ");\n") : "";
  return join("\ninline Real ", name, "(Real x) {\n", constant, "  return ", formula.expression, ";\n}\n");
}

}  // namespace

template <class R>
void write_header(const std::string& path, const std::string& name, const std::vector<ExportedStage>& stages,
                  const std::vector<R>& parameters) {
  require_namespace_name(operation, name);
  std::string definitions;
  std::string body;
  std::string from = "input";
  int widest = 0;
  for (std::size_t i = 0; i < stages.size(); ++i) {
    const auto& [stage, activation] = stages[i];
    const std::string to = i + 1 == stages.size() ? "output" : join("hidden[", i % 2, "]");
    if (i + 1 < stages.size()) widest = std::max(widest, stage.outputs);
    if (stage.has_weight) {
      definitions +=
          constants(join("weight", i), parameters, stage.weight_at, Index{stage.inputs} * stage.outputs);
      if (stage.has_bias) definitions += constants(join("bias", i), parameters, stage.bias_at, stage.outputs);
      const std::string bias = stage.has_bias ? std::format("detail::bias{}()", i) : "nullptr";
      body += std::format("  detail::linear(detail::weight{}(), {}, {}, {}, {}, {});\n", i, bias, from,
                          stage.inputs, to, stage.outputs);
      from = to;
    }
    if (stage.activation_layer >= 0) {
      definitions += activation_function(join("activation", i), activation);
      body += std::format("  for (long i = 0; i < {}; ++i) {}[i] = detail::activation{}({}[i]);\n",
                          stage.outputs, to, i, from);
    }
    from = to;
  }

  if (widest > 0) body.insert(0, std::format("  Real hidden[{}][{}];\n", stages.size() > 2 ? 2 : 1, widest));
  write_file(operation, path,
             {std::format(header, name, std::is_same_v<R, f32> ? "float" : "double",
                          stages.front().stage.inputs, stages.back().stage.outputs, definitions, body)});
}

template void write_header(const std::string&, const std::string&, const std::vector<ExportedStage>&,
                           const std::vector<f32>&);
template void write_header(const std::string&, const std::string&, const std::vector<ExportedStage>&,
                           const std::vector<f64>&);

}  // namespace nnlayers::detail
