#include "toolbox/support.hpp"

namespace products_test {
namespace {

template <class T, class Device>
void check_products(const Device& device) {
  for (const Index depth : {0, 1, 37}) {
    for_each_matrix({{1, 21}, {1, 277}, {21, 1}, {19, 24}, {0, 3}}, [&](Size size, Lying way) {
      const Values a = exact_values(size.rows * depth, 1);
      const Values b = exact_values(depth * size.columns, 2);
      const Values want = depth == 0
                              ? Values(size.count())
                              : reference::times_transposed(a, reference::transposed(b, size.columns), depth);
      Laid<T, Device> left(device, {size.rows, depth}, way, a);
      for (const Lying other : {Lying::packed, Lying::transposed}) {
        Laid<T, Device> right(device, {depth, size.columns}, other, b),
            y(device, size, other, Values(size.count(), 1));
        nn::matmul(left.view(), right.view(), y.view());
        CHECK(y.error_from(want) <= stored_accuracy<T>);
      }
      if (depth != 1) return;
      Laid<T, Device> right(device, {size.columns, 1}, way, b),
          c(device, size, way, Values(size.count(), not_a_number));
      CHECK(relative_error(values_of(nn::outer(left.view(), right.view())), want) <= stored_accuracy<T>);
      nn::add_outer(1, left.view(), right.view(), 0, c.view());
      CHECK(c.error_from(want) <= stored_accuracy<T>);
      nn::fill(c.view(), 4);
      nn::add_outer(-2, left.view(), right.view(), 0.5, c.view());
      Values changed = want;
      for (double& product : changed) product = 2 - 2 * product;
      CHECK(c.error_from(changed) <= stored_accuracy<T>);
    });
  }
}

// Long sums that are cut into parts, and several tiles each way. Some sizes allow whole runs and some do not.
template <class T, class Device>
void check_larger_products(const Device& device) {
  for (const Index depth : {200, 4104}) {
    const auto check = [&](Size size, Lying way) {
      INFO("depth ", depth);
      const Values a = exact_values(size.rows * depth, 1);
      const Values b = exact_values(depth * size.columns, 2);
      const Values want = reference::times_transposed(a, reference::transposed(b, size.columns), depth);
      Laid<T, Device> left(device, {size.rows, depth}, way, a);
      for (const Lying other : {Lying::packed, Lying::transposed, Lying::misaligned}) {
        Laid<T, Device> right(device, {depth, size.columns}, other, b),
            y(device, size, other, Values(size.count(), 1));
        nn::matmul(left.view(), right.view(), y.view());
        CHECK(y.error_from(want) <= stored_accuracy<T>);
      }
    };
    for_each_matrix({{1, 1}, {24, 1}, {1, 24}}, check);
    if (depth == 200) for_each_matrix({{1096, 1}, {1, 299}, {136, 72}, {131, 67}}, check);
  }
}

}  // namespace

PRECISION_TEST("products of matrices and vectors match their definitions") {
  for_these_precisions<nn::f32>([&]<class T>(T) {
    check_products<T>(device);
    check_larger_products<T>(device);
  });
  if constexpr (!other_precisions) check_larger_products<nn::f16>(device);
}

#ifndef NNL_OTHER_PRECISIONS

DEVICE_TEST("a product with a million terms in each sum does not drift") {
  constexpr Index depth = 1'000'000;
  const auto shares = nn::upload<1, float>(device, Values(3 * depth, 1e-6F));
  const auto values = nn::upload<1, float>(device, Values(3 * depth, 0.7F));
  for (const Index rows : {1, 3}) {
    for (const Index columns : {1, 3}) {
      const auto a = nn::dynamic_view(device, shares.data(), rows, depth, depth);
      const Values want(rows * columns, double{1e-6F} * 0.7F * depth);
      INFO(rows, " x ", columns);
      for (const auto& b : {nn::dynamic_view(device, values.data(), depth, columns, columns, 1),
                            nn::dynamic_view(device, values.data(), depth, columns, 1, depth)}) {
        CHECK(relative_error(values_of(nn::matmul(a, b)), want) <= full_accuracy<float>);
      }
    }
  }
}

#endif

}  // namespace products_test
