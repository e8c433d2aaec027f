#pragma once

#include <type_traits>

#include <nnlayers/core/frozen.hpp>
#include <nnlayers/train/general/whole_first.hpp>

// Which plan runs a model on a device.

namespace nnlayers::detail {

template <class Model, class T, class Device>
auto plan_type() {
  if constexpr (general::is_dense<Model>) {
    return std::type_identity<Plan<Model, T, Device>>{};
  } else if constexpr (std::is_empty_v<WholePlan<Model, T, Device>>) {
    return std::type_identity<general::GeneralPlan<Model, T, Device>>{};
  } else {
    return std::type_identity<general::WholeFirst<Model, T, Device>>{};
  }
}

template <class Model, class T, class Device>
using PlanFor = typename decltype(plan_type<Model, T, Device>())::type;

template <class AnyPlan>
concept SkipsFrozen = requires(AnyPlan plan) { plan.set_frozen(FrozenParameters{}); };

}  // namespace nnlayers::detail
