#pragma once

#include "parity.hpp"
#include "skip_models.hpp"

#ifdef GPU_TEST

// Checks the fused kernels of a model with skips against the reference. It calls them directly, which spares
// compiling the general plan. The batches are each count of rows, and then the last repeated until every
// warpgroup of a card meets several tiles.
template <class Model, class T>
void check_whole_plan(const nn::Cuda& device, std::initializer_list<Index> row_counts) {
  constexpr double bound = network_accuracy<T>;
  const reference::Network want(nn::build<Model, T>(nn::Cpu{}, {.seed = 7}));
  auto parameters = nn::upload<1, float>(device, want.parameters);
  const nn::detail::WholePlan<Model, T, nn::Cuda> plan(device, parameters.data());
  if (!plan.trains()) {
    // Only a card with little shared memory may turn these down.
    CHECK(device.context().card().shared_bytes < nn::detail::Chip::ample_bytes);
    return;
  }

  const auto check = [&](Index rows, Index repeats) {
    INFO(Model::inputs, " to ", Model::outputs, " with ", Model::parameter_count, " parameters, ", rows,
         " x ", repeats, " rows, bound ", bound);
    const auto repeated = [&](const Values& pattern) {
      Values all;
      for (Index i = 0; i < repeats; ++i) all.insert(all.end(), pattern.begin(), pattern.end());
      return all;
    };
    const Values x = want.inputs_clear_of_corners(rows, Model::inputs);
    // Tiles differ in size, and so in f16 in scale.
    Values t = uniform_values(rows * Model::outputs, 2, 0.5F, 1.5F);
    for (std::size_t i = 0; i < t.size() * 2 / 3; ++i) t[i] /= 64;
    Fenced<float, Model::inputs, nn::Cuda> inputs(device, repeated(x)), dx(device, repeated(x));
    Fenced<float, Model::outputs, nn::Cuda> targets(device, repeated(t)), y(device, repeated(t));

    plan.predict(inputs.view().matrix(), y.view().matrix());
    CHECK(relative_error(values_of(y.view()), repeated(want(x))) <= bound);
    CHECK(y.fence_stands());

    reference::Gradients own = want.backward(x, t);
    for (double& gradient : own.parameters) gradient *= static_cast<double>(repeats);
    auto gradients = nn::zeros<1>(device, Model::parameter_count);
    plan.backward(inputs.view().matrix(), targets.view().matrix(), dx.view().matrix(), gradients.data());
    CHECK(relative_error(values_of(dx.view()), repeated(own.input)) <= bound);
    CHECK(dx.fence_stands());
    CHECK(relative_error(values_of(gradients), own.parameters) <= bound);

    const reference::Score score = reference::mse(want(x), t);
    auto record = nn::zeros<1, nn::detail::BatchLoss>(device, 1);
    plan.gradients(nn::Mse{}, inputs.view().matrix(), nn::detail::read(targets.view()), record.data(),
                   gradients.data());
    CHECK(relative_error({nn::download(record)[0].mean}, {score.loss}) <= bound);
    CHECK(relative_error(values_of(gradients), want.backward(x, score.slopes).parameters) <= bound);
  };
  for (const Index rows : row_counts) check(rows, 1);
  check(std::rbegin(row_counts)[0], 256);
}

#endif
