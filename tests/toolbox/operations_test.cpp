#include <numeric>

#include "support/user_types.hpp"
#include "toolbox/support.hpp"

namespace operations_test {

struct Larger {
  NNL_HOST_DEVICE float operator()(float a, float b) const { return a < b ? b : a; }
};

namespace {

struct Blend {
  float weight;
  template <class T>
  NNL_HOST_DEVICE T operator()(T a, T b) const {
    return a > b ? weight * a : b;
  }
};

// An operation on two matrices of one size, beside its definition for one row.
template <class T, class Device>
struct Operation {
  using View = nn::DynamicView<T, Device>;
  const char* name;
  void (*run)(const View& a, const View& b, const View& y);
  std::function<Values(const Values& a, const Values& b)> of_row;
};

auto each(double (*definition)(double, double)) {
  return [=](Values a, const Values& b) {
    std::transform(a.begin(), a.end(), b.begin(), a.begin(), definition);
    return a;
  };
}

// With b as the gain and the shift.
Values layer_norm_of(Values x, const Values& b) {
  x = standardised(x);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = x[i] * b[i] + b[i];
  return x;
}

Values softmax_of(Values x, const Values& /*unused*/) {
  long double total = 0;
  for (const double value : x) total += std::exp(value);
  for (double& value : x) value = static_cast<double>(std::exp(value) / total);
  return x;
}

template <class View>
View first_row(const View& x) {
  return nn::dynamic_view(x.device(), x.data(), 1, x.columns(), 0, x.column_stride());
}

template <class T, class Device>
void check_operations(const Device& device, const std::vector<Operation<T, Device>>& table,
                      std::initializer_list<Size> sizes, bool b_repeats_a_row) {
  for_each_matrix(sizes, [&](Size size, Lying way) {
    const Values a = exact_values(size.count(), 1);
    const Values b = exact_values(size.count(), 2);
    for (const auto& operation : table) {
      INFO(std::string(operation.name), " of ", sizeof(T), "-byte elements");
      Values want;
      for (Index first = 0; first < size.count(); first += size.columns) {
        const auto b_row = b.begin() + (b_repeats_a_row ? 0 : first);
        const Values row = operation.of_row({a.begin() + first, a.begin() + first + size.columns},
                                            {b_row, b_row + size.columns});
        want.insert(want.end(), row.begin(), row.end());
      }
      Laid<T, Device> left(device, size, way, a), right(device, size, way, b),
          packed(device, size, Lying::packed, b);
      operation.run(left.view(), right.view(), packed.view());
      CHECK(packed.error_from(want) <= stored_accuracy<T>);
      operation.run(left.view(), right.view(), left.view());
      CHECK(left.error_from(want) <= stored_accuracy<T>);
    }
  });
}

template <class T, class Device>
void check_elementwise(const Device& device, std::initializer_list<Size> sizes) {
  using V = const nn::DynamicView<T, Device>&;
  check_operations<T>(
      device,
      {{"fill", [](V, V, V y) { nn::fill(y, 0.75); }, each([](double, double) { return 0.75; })},
       {"add", [](V a, V b, V y) { nn::add(a, b, y); }, each([](double a, double b) { return a + b; })},
       {"subtract", [](V a, V b, V y) { nn::subtract(a, b, y); },
        each([](double a, double b) { return a - b; })},
       {"multiply", [](V a, V b, V y) { nn::multiply(a, b, y); },
        each([](double a, double b) { return a * b; })},
       {"scale", [](V a, V, V y) { nn::scale(a, -0.3, y); }, each([](double a, double) { return -0.3 * a; })},
       {"axpy", [](V a, V b, V y) { nn::axpy(0.3, a, b, y); },
        each([](double a, double b) { return 0.3 * a + b; })},
       {"hypot", [](V a, V b, V y) { nn::hypot(a, b, y); },
        each([](double a, double b) { return std::hypot(a, b); })},
       {"activate", [](V a, V, V y) { nn::activate<nn::Tanh>(a, y); },
        each([](double a, double) { return std::tanh(a); })}},
      sizes, false);
}

template <class T, class Device>
void check_rows(const Device& device, std::initializer_list<Size> sizes) {
  using V = const nn::DynamicView<T, Device>&;
  check_operations<T>(device,
                      {{"add_bias", [](V a, V b, V y) { nn::add_bias(a, first_row(b), y); },
                        each([](double a, double b) { return a + b; })},
                       {"softmax", [](V a, V, V y) { nn::softmax(a, y); }, softmax_of},
                       {"layer_norm", [](V a, V b, V y) { nn::layer_norm(a, first_row(b), first_row(b), y); },
                        layer_norm_of}},
                      sizes, true);
}

template <class T, class Device>
void check_reductions(const Device& device, std::initializer_list<Size> sizes) {
  for_each_matrix(sizes, [&](Size size, Lying way) {
    // A power of two keeps the values exact, and the sums within f16's range.
    Values a = exact_values(size.count(), 1);
    for (double& value : a) value /= 128;
    const Values b = exact_values(size.count(), 2);
    Laid<T, Device> left(device, size, way, a), right(device, size, Lying::packed, b);
    const auto close = [](double got, double want) {
      return relative_error({got}, {want}) <= stored_accuracy<T>;
    };
    const auto smaller = [](double x, double y) { return std::abs(x) < std::abs(y); };
    CHECK(close(
        nn::sum_of_magnitudes(left.view()),
        std::accumulate(a.begin(), a.end(), 0.0, [](double sum, double x) { return sum + std::abs(x); })));
    CHECK(close(nn::dot(left.view(), right.view()), std::inner_product(a.begin(), a.end(), b.begin(), 0.0)));
    CHECK(close(nn::norm(left.view()), std::sqrt(std::inner_product(a.begin(), a.end(), a.begin(), 0.0))));
    if (a.empty()) return;
    // There are only 129 magnitudes, so large matrices are full of ties.
    CHECK(nn::index_of_largest_magnitude(left.view()) ==
          std::max_element(a.begin(), a.end(), smaller) - a.begin());
    CHECK(nn::index_of_smallest_magnitude(left.view()) ==
          std::min_element(a.begin(), a.end(), smaller) - a.begin());
    Values winners;
    for (auto row = a.begin(); row != a.end(); row += size.columns)
      winners.push_back(static_cast<double>(std::max_element(row, row + size.columns) - row));
    CHECK(values_of(nn::row_argmax(left.view())) == winners);
  });
}

template <class T, class Device>
void check_hypot(const Device& device, double scale, double bound) {
  for (const double factor : {scale, 1 / scale}) {
    const auto scaled = [&](unsigned seed) {
      Values values = uniform_values(4099, seed, 1, 4);
      for (double& value : values) value *= factor;
      return nn::upload<1, T>(device, values);
    };
    const auto a = scaled(1), b = scaled(2);
    const Values left = values_of(a), right = values_of(b), got = values_of(nn::hypot(a, b));
    long double worst = 0;
    for (std::size_t i = 0; i < got.size(); ++i) {
      const long double error = std::abs(got[i] / hypotl(left[i], right[i]) - 1);
      if (!(error <= worst)) worst = std::isnan(error) ? infinity : error;
    }
    CHECK(worst <= bound);
  }
  const Values special = values_of(nn::hypot(
      nn::upload<1, T>(device, Values{0, -infinity, not_a_number, not_a_number, 0, 1}),
      nn::upload<1, T>(device, Values{-0.0, not_a_number, infinity, 0, not_a_number, not_a_number})));
  CHECK((special[0] == 0 && !std::signbit(special[0])));
  CHECK((special[1] == infinity && special[2] == infinity));
  CHECK((std::isnan(special[3]) && std::isnan(special[4]) && std::isnan(special[5])));
}

}  // namespace

PRECISION_TEST("element-wise operations match their definitions however their operands lie") {
  for_these_precisions<nn::f32>([&]<class T>(T) {
    check_elementwise<T>(device, {{0, 5}, {5, 0}, {1, 1}, {17, 3}, {70, 72}, {2111, 33}, {1, 4099}});
  });
}

PRECISION_TEST("bias, softmax and layer norm match their definitions on short and long rows") {
  for_these_precisions<nn::f32>([&]<class T>(T) {
    check_rows<T>(device, {{3, 1}, {67, 10}, {67, 64}, {5, 200}, {3, 1000}, {2, 4099}, {2, 20000}});
  });
}

PRECISION_TEST("reductions match their definitions, and the first of a tie wins") {
  for_these_precisions<nn::f32>([&]<class T>(T) {
    check_reductions<T>(device, {{0, 5}, {1, 1}, {17, 3}, {70, 72}, {2111, 37}, {8, 5000}, {3, 20000}});
  });
}

#ifdef NNL_OTHER_PRECISIONS

DEVICE_TEST("operations are right on a million elements with a ragged tail") {
  check_elementwise<nn::f16>(device, {{3, 349529}});
  check_reductions<nn::f64>(device, {{3, 349529}});
  check_rows<nn::f64>(device, {{70001, 4}});
}

#else

TEST_CASE("cpu: operations are right with each instruction set, and across threads") {
  for (const nn::InstructionSet set : nn::Cpu::instruction_sets()) {
    const nn::Cpu device({.instructions = set});
    INFO(device.name());
    check_elementwise<float>(device, {{5, 37}});
    check_rows<float>(device, {{5, 3}, {5, 37}});
    check_hypot<float>(device, 1e30, 3e-7);
  }
  const nn::Cpu device({.threads = 3});
  check_rows<float>(device, {{400, 517}});
  check_reductions<float>(device, {{400, 517}});
}

DEVICE_TEST("hypot neither overflows nor underflows, and follows IEEE at the edges") {
  check_hypot<nn::f16>(device, 1e4, 1e-3);
  check_hypot<nn::bf16>(device, 1e30, 1e-2);
  check_hypot<nn::f32>(device, 1e30, 3e-7);
  check_hypot<nn::f64>(device, 1e300, 3e-15);
}

DEVICE_TEST("operations stay right at extreme values") {
  const Values shares =
      values_of(nn::softmax(nn::upload<3, float>(device, Values{1000, 1001, -infinity, 0, not_a_number, 1})));
  CHECK(absolute_error({shares[0], shares[1], shares[2]}, {0.26894142, 0.73105858, 0}) <= 1e-6);
  CHECK((std::isnan(shares[3]) && std::isnan(shares[5])));

  const Values offset = uniform_values(256, 1, 9998, 10002), ones(256, 1);
  const auto row = nn::upload<256, float>(device, ones);
  CHECK(absolute_error(values_of(nn::layer_norm(nn::upload<256, float>(device, offset), row, row)),
                       layer_norm_of(offset, ones)) <= 1e-2);

  CHECK(relative_error({nn::norm(nn::upload<1, float>(device, Values(100, 1e30)))}, {1e31}) <= 1e-7);
  for (const double size : {0x1p-100, 0x1p-64, 1.0, 0x1p100})
    CHECK(nn::norm(nn::upload<1, float>(device, Values(2500, size))) == 50 * size);
  for (const double size : {1e-300, 0x1p-401, 0x1p399, 1e300})
    CHECK(relative_error({nn::norm(nn::upload<1>(device, Values{1.5 * size, 2 * size, 6 * size}))},
                         {6.5 * size}) <= 1e-15);
  CHECK(std::isnan(nn::norm(nn::upload<1>(device, Values{1e300, not_a_number}))));

  const auto odd = nn::upload<3, float>(
      device, Values{infinity, not_a_number, not_a_number, -infinity, -infinity, -infinity});
  CHECK(nn::index_of_largest_magnitude(odd) == 1);
  CHECK(nn::index_of_smallest_magnitude(odd.slice(1, 1)) == 0);
  CHECK(values_of(nn::row_argmax(odd)) == Values{1, 0});
  // Wide enough for whole runs, either way round.
  const auto wide = nn::upload<4, float>(
      device, Values{9, 1, not_a_number, not_a_number, -infinity, -infinity, -infinity, -infinity, -0.0, 0,
                     -1, 0, not_a_number, infinity, not_a_number, 2});
  CHECK(nn::index_of_largest_magnitude(wide) == 2);
  CHECK(nn::index_of_smallest_magnitude(nn::transposed(wide)) == 3);
  CHECK(values_of(nn::row_argmax(wide)) == Values{2, 0, 0, 0});
  CHECK(values_of(nn::row_argmax(nn::transposed(wide))) == Values{3, 3, 0, 0});
}

DEVICE_TEST("layer_norm of a constant row is its shift") {
  const auto gain = nn::upload<7, float>(device, Values(7, 1));
  const auto shift = nn::zeros<7>(device, 1);
  for (const double value : {0.1, 255.0, 101325.0}) {
    auto x = nn::upload<7, float>(device, Values(21, value));
    nn::layer_norm(x, gain, shift, x);
    CHECK(values_of(x) == Values(21, 0));
  }
}

DEVICE_TEST("conversion rounds to nearest, and widening is exact") {
  const Values values = uniform_values(17 * 24, 1, 0.5F, 4);
  const auto x = nn::upload<24, float>(device, values);
  const nn::Batch<nn::f16, 24, Device> narrow = nn::convert<nn::f16>(x);
  CHECK(values_of(narrow) == reference::rounded(values, 11));
  CHECK(values_of(nn::convert<nn::bf16>(x)) == reference::rounded(values, 8));
  CHECK(values_of(nn::convert<nn::f64>(narrow)) == values_of(narrow));
  CHECK(values_of(nn::convert<nn::f64>(nn::transposed(narrow))) ==
        reference::transposed(values_of(narrow), 24));

  // Ties go to the even neighbour, which past the largest number is infinity.
  const auto edges =
      nn::upload<1, float>(device, Values{0x1.01p0, -0x1.03p0, 0x1.ffp127, -infinity, not_a_number});
  const Values rounded = values_of(nn::convert<nn::bf16>(edges));
  CHECK(Values(rounded.begin(), rounded.end() - 1) == Values{1, -0x1.04p0, infinity, -infinity});
  CHECK(std::isnan(rounded.back()));
  const auto denormal = nn::convert<nn::bf16>(nn::upload<1, float>(device, Values{0x1p-130}));
  CHECK(values_of(nn::convert<float>(denormal)) == Values{0x1p-130});
}

DEVICE_TEST("users' functors, broadcasts, overlaps and other devices") {
  auto x = nn::upload<2, float>(device, Values{1, -2, 3, 4});
  const auto column = nn::upload<1, float>(device, Values{2, 0});
  CHECK(values_of(nn::transform(Blend{10}, nn::zip(x, nn::broadcast(column, x)))) == Values{2, 2, 30, 40});
  CHECK(values_of(nn::activate<Squareplus>(column.slice(1, 1))) == Values{1});
  CHECK(nn::reduce(-INFINITY, Larger{}, x) == 4);
  CHECK(values_of(nn::layer_norm(x, x.slice(0, 1), x.slice(1, 1), nn::Epsilon{0})) == Values{4, 6, 2, 2});

  const Device other;
  auto one = nn::zeros<1>(device, 1);
  nn::transform_reduce(-INFINITY, Larger{}, Blend{10}, nn::zip(x, nn::transposed(x)), one, other);
  CHECK(values_of(one) == Values{30});
  const auto elsewhere = nn::add(x, x, other);
  CHECK(&elsewhere.device().pool() == &other.pool());
  CHECK(values_of(elsewhere) == Values{2, -4, 6, 8});

  nn::subtract(x, nn::transposed(x), x);
  CHECK(values_of(x) == Values{0, -5, 5, 0});
  nn::matmul(x, x, x);
  CHECK(values_of(x) == Values{-25, 0, 0, -25});
  nn::matmul(x.slice(0, 1), x, x.slice(1, 1));
  CHECK(values_of(x) == Values{-25, 0, 625, 0});
}

DEVICE_TEST("a mistake in an operation's sizes is an error that names them, and changes nothing") {
  auto x = nn::upload<3, float>(device, Values{1, 2, 3, 4, 5, 6});
  const auto repeated = nn::dynamic_view(device, x.data(), 2, 3, 0);
  CHECK(mentions(error_of([&] { nn::add(x, nn::transposed(x), x); }), {"add", "2 x 3", "3 x 2"}));
  CHECK(mentions(error_of([&] { nn::softmax(x, x.slice(0, 1)); }), {"softmax", "2 x 3", "1 x 3"}));
  CHECK(mentions(error_of([&] { nn::add_bias(x, x, x); }), {"add_bias", "2 x 3", "1 x 3"}));
  CHECK(mentions(error_of([&] { nn::matmul(x, x); }), {"matmul", "2 x 3 by 2 x 3"}));
  CHECK(mentions(error_of([&] { nn::outer(x, x); }), {"outer", "2 x 3"}));
  CHECK(mentions(error_of([&] { nn::fill(repeated, 0); }), {"fill", "0 and 1"}));
  CHECK(mentions(error_of([&] { nn::broadcast(x, 4, 3); }), {"broadcast", "2 x 3", "4 x 3"}));
  CHECK(mentions(error_of([&] { nn::dynamic_view(device, x.data(), 2, 3, -3); }), {"dynamic_view", "-3"}));
  CHECK(mentions(error_of([&] { nn::index_of_largest_magnitude(x.slice(0, 0)); }), {"0 x 3"}));
  CHECK(values_of(x) == Values{1, 2, 3, 4, 5, 6});
}

#endif

}  // namespace operations_test
