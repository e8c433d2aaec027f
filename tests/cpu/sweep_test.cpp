#include <bit>
#include <cstring>
#include <utility>

#include "cpu/support.hpp"

// How operations reach operands of each element type and layout.

namespace cpu_tests::sweep_test {
namespace {

// Against the scalar conversion, bit for bit, in calls of `run` elements.
template <class To, class From>
void check_conversion(const nn::Cpu& device, const std::vector<From>& x, Index run) {
  std::vector<To> y(x.size());
  for (Index first = 0; first < std::ssize(x); first += run) {
    const Index count = std::min(run, std::ssize(x) - first);
    nn::convert<To>(nn::dynamic_view(device, &x[first], 1, count),
                    nn::dynamic_view(device, &y[first], 1, count));
  }
  using Bits = std::conditional_t<sizeof(To) == 2, std::uint16_t, std::uint32_t>;
  const auto is_right = [](From from, To to) {
    return std::bit_cast<Bits>(static_cast<To>(from)) == std::bit_cast<Bits>(to);
  };
  CHECK_MESSAGE(std::ranges::equal(x, y, is_right), "in runs of ", run);
}

TEST_CASE_TEMPLATE("cpu: 16-bit conversions give the scalar ones' bits", T, nn::f16, nn::bf16) {
  std::vector<T> narrow;
  std::vector<float> wide;
  for (std::uint32_t bits = 0; bits < 65536; ++bits) {
    narrow.push_back(std::bit_cast<T>(static_cast<std::uint16_t>(bits)));
    // Each number, the tie after it and their neighbours, then the same across all of f32's range.
    const float number = narrow.back();
    const float next = std::bit_cast<T>(static_cast<std::uint16_t>(bits + 1));
    for (const float centre : {number, number / 2 + next / 2, std::bit_cast<float>(bits << 16)}) {
      for (const int step : {-1, 0, 1})
        wide.push_back(std::bit_cast<float>(std::bit_cast<std::uint32_t>(centre) + step));
    }
  }
  on_each_set(1, [&](const nn::Cpu& device) {
    for (const Index run : {31, 32, 45, 5000}) {
      check_conversion<float>(device, narrow, run);
      check_conversion<T>(device, wide, run);
    }
    for (Index at = 0; at < 45; ++at) {
      std::vector<T> halves(45, T(at % 2 == 0 ? INFINITY : -INFINITY));
      std::vector<float> floats(45, halves[0]);
      check_conversion<float>(device, halves, 45);
      check_conversion<T>(device, floats, 45);
      halves[at] = std::bit_cast<T>(static_cast<std::uint16_t>(T(INFINITY).bits + 1));  // signalling NaNs
      floats[at] = std::bit_cast<float>(0x7f800001U);
      check_conversion<float>(device, halves, 45);
      check_conversion<T>(device, floats, 45);
    }
  });
}

TEST_CASE_TEMPLATE("cpu: 16-bit arithmetic rounds the f32 result, at every number", T, nn::f16, nn::bf16) {
  std::vector<T> x(65536), y(x.size());
  for (std::size_t i = 0; i < x.size(); ++i) x[i].bits = static_cast<std::uint16_t>(i);
  const auto same = [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  on_each_set(1, [&](const nn::Cpu& device) {
    const auto wide = nn::convert<float>(nn::dynamic_view(device, x.data(), 1, 65536));
    // 1.5 makes ties, and rounding would carry the last one's bits into a zero.
    for (const float factor : {1.5F, -0.3F, std::bit_cast<float>(0x7fffffffU)}) {
      const auto expected = nn::download(nn::convert<T>(nn::scale(wide, factor)));
      for (const Index run : {5, 16, 45, 5000}) {
        y = x;
        for (Index first = 0; first < std::ssize(y); first += run) {
          const auto some = nn::dynamic_view(device, &y[first], 1, std::min(run, std::ssize(y) - first));
          nn::scale(some, factor, some);
        }
        CHECK_MESSAGE(std::ranges::equal(y, expected, same), "times ", factor, " in runs of ", run);
      }
    }
  });
}

TEST_CASE("cpu: a bf16 dot product survives terms beyond f32's range") {
  on_each_set(1, [](const nn::Cpu& device) {
    Numbers a(300, 0), b(300, 0x1p100);
    a[7] = 0x1p100, a[23] = -0x1p100, a[299] = 0x1p-99;
    CHECK(float{nn::dot(nn::upload<1, nn::bf16>(device, a), nn::upload<1, nn::bf16>(device, b))} == 2);
    const auto tiny = nn::upload<1, nn::bf16>(device, Numbers(1024, 0x1p-66));
    CHECK(float{nn::dot(tiny, tiny)} == 0x1p-122F);
  });
}

TEST_CASE("cpu: threads share a copy of long rows, and keep every bit") {
  constexpr Index rows = 301, columns = 999, stride = 1003;
  const nn::Cpu device({.threads = 3});
  std::vector<nn::bf16> x(rows * stride);
  for (std::size_t i = 0; i < x.size(); ++i) x[i].bits = static_cast<std::uint16_t>(i);
  const auto y =
      nn::download(nn::convert<nn::bf16>(nn::dynamic_view(device, x.data(), rows, columns, stride)));
  Index wrong = 0;
  for (Index i = 0; i < rows * columns; ++i) wrong += y[i].bits != x[i / columns * stride + i % columns].bits;
  CHECK(wrong == 0);
}

enum class Order { packed, padded, transposed, padded_transposed, scattered, one_row, one_column };
constexpr Order writable[] = {Order::packed, Order::padded, Order::transposed, Order::padded_transposed,
                              Order::scattered};

// Small whole numbers, exact in every type, with NaN in the gaps. The last one ends its allocation.
template <class T>
struct Laid {
  Laid(const nn::Cpu& device, Index rows, Index columns, Order order, int seed) {
    const std::pair<Index, Index> strides[] = {
        {columns, 1}, {columns + 3, 1}, {1, rows}, {1, rows + 3}, {2 * columns + 1, 2}, {0, 1}, {1, 0}};
    const auto [down, along] = strides[static_cast<int>(order)];
    layout = {rows, columns, down, along};
    memory.assign(layout.offset(rows - 1, columns - 1) + 1, T(NAN));
    const Numbers numbers = uniform(layout.size(), seed, -9, 9);
    for (Index i = 0; i < layout.size(); ++i) at(i) = T(static_cast<float>(std::round(numbers[i])));
    view.emplace(nn::dynamic_view(device, memory.data(), rows, columns, down, along));
  }

  T& at(Index i) { return memory[layout.offset(i / layout.columns, i % layout.columns)]; }

  // Whether element i is `expected(i)`, and the gaps are untouched.
  bool holds(auto expected) {
    for (Index i = 0; i < layout.size(); ++i) {
      if (static_cast<double>(at(i)) != expected(i)) return false;
    }
    return std::ranges::count_if(memory, [](double x) { return !std::isnan(x); }) == layout.size();
  }

  nn::detail::Layout layout;
  std::vector<T> memory;
  std::optional<nn::DynamicView<T, nn::Cpu>> view;
};

// Calls `body(device, rows, columns, order)`. The sizes lie on both sides of a vector, a short row and a
// piece.
void for_each_layout(auto body) {
  constexpr std::pair<Index, Index> sizes[] = {{1, 1},    {1, 37},   {37, 1},   {3, 2801},
                                               {2801, 3}, {701, 7},  {17, 16},  {9, 533},
                                               {131, 67}, {19, 256}, {2, 4097}, {4500, 15}};
  on_each_set(2, [&](const nn::Cpu& device) {
    for (const auto& size : sizes) {
      for (int order = 0; order <= static_cast<int>(Order::one_column); ++order) {
        INFO(size.first, " x ", size.second, ", order ", order);
        body(device, size.first, size.second, static_cast<Order>(order));
      }
    }
  });
}

TEST_CASE("cpu: a functor that names an activation is still called") {
  struct Doubled {
    using activation = nn::Relu;
    float operator()(float x) const { return 2 * activation::value(x); }
  };
  CHECK(numbers_of(nn::transform(Doubled{}, nn::upload<1, float>(nn::Cpu{}, Numbers{3, -1}))) ==
        Numbers{6, 0});
}

// Where their rows start on cache lines, outputs this large are written past the caches.
TEST_CASE_TEMPLATE("cpu: an output larger than the caches is right, however its rows lie", T, nn::f32,
                   nn::f64) {
  constexpr Index count = (Index{16} << 20) / sizeof(T) + 200;
  struct Cut {
    Index first, columns, stride;
  };
  on_each_set(1, [](const nn::Cpu& device) {
    auto x = nn::zeros<1, T>(device, count), y = nn::zeros<1, T>(device, 2 * count);
    for (Index i = 0; i < count; ++i) x.data()[i] = static_cast<T>(i % 1001);
    for (const Cut cut :
         {Cut{0, count - 5, count}, {1, count - 5, count}, {0, 48, 64}, {0, 48, 49}, {0, 47, 64}}) {
      INFO("from ", cut.first, ", ", cut.columns, " columns, stride ", cut.stride);
      const Index rows = count / cut.columns;
      nn::fill(y, -1);
      nn::scale(nn::dynamic_view(device, x.data(), rows, cut.columns), 2,
                nn::dynamic_view(device, y.data() + cut.first, rows, cut.columns, cut.stride));
      const T* const out = y.data() + cut.first;
      Index wrong = 0;
      for (Index row = 0; row < rows; ++row) {
        for (Index i = 0; i < cut.stride; ++i)
          wrong += out[row * cut.stride + i] != (i < cut.columns ? 2 * x.data()[row * cut.columns + i] : -1);
      }
      CHECK(wrong == 0);
    }
  });
}

TEST_CASE_TEMPLATE("cpu: element-wise operations take any layouts", T, nn::f16, nn::bf16, nn::f32, nn::f64) {
  using Other = std::conditional_t<std::is_same_v<T, nn::f32>, nn::f64, nn::f32>;
  for_each_layout([](const nn::Cpu& device, Index rows, Index columns, Order order) {
    Laid<T> a(device, rows, columns, order, 1);
    Laid<T> b(device, rows, columns, Order::packed, 2);
    for (const Order output : writable) {
      INFO("output order ", static_cast<int>(output));
      Laid<T> y(device, rows, columns, output, 3);
      nn::fill(*y.view, 5);
      CHECK(y.holds([](Index) { return 5; }));
      nn::subtract(*a.view, *y.view, *y.view);
      CHECK(y.holds([&](Index i) { return a.at(i) - 5.0; }));
      nn::subtract(*b.view, *a.view, *y.view);
      CHECK(y.holds([&](Index i) { return b.at(i) - a.at(i); }));
      nn::convert<T>(*a.view, *y.view);
      CHECK(y.holds([&](Index i) { return a.at(i); }));
      Laid<Other> other(device, rows, columns, output, 3);
      nn::convert<Other>(*a.view, *other.view);
      CHECK(other.holds([&](Index i) { return a.at(i); }));
    }
  });
}

TEST_CASE_TEMPLATE("cpu: reductions and softmax take any layout", T, nn::f16, nn::bf16, nn::f32, nn::f64) {
  for_each_layout([](const nn::Cpu& device, Index rows, Index columns, Order order) {
    Laid<T> a(device, rows, columns, order, 1);
    Laid<T> b(device, rows, columns, Order::padded, 2);
    a.at(rows * columns * 2 / 3) = T(-10.0F);
    double products = 0;
    double squares = 0;
    Index largest = 0;
    std::vector<nn::Label> winners(rows);
    for (Index i = 0; i < rows * columns; ++i) {
      products += a.at(i) * b.at(i);
      squares += a.at(i) * a.at(i);
      if (std::abs(a.at(i)) > std::abs(a.at(largest))) largest = i;
      nn::Label& winner = winners[i / columns];
      if (a.at(i) > a.at(i - i % columns + winner)) winner = static_cast<nn::Label>(i % columns);
    }
    using nn::detail::to_element;
    CHECK(double{nn::dot(*a.view, *b.view)} == double{to_element<T>(products)});
    CHECK(double{nn::norm(*a.view)} == double{to_element<T>(std::sqrt(squares))});
    CHECK(nn::index_of_largest_magnitude(*a.view) == largest);
    CHECK(std::ranges::equal(nn::download(nn::row_argmax(*a.view)), winners));

    const auto packed = nn::convert<T>(*a.view);
    const auto expected = nn::download(nn::softmax(packed));
    nn::softmax(*a.view, *b.view);
    CHECK(b.holds([&](Index i) { return expected[i]; }));
  });
}

TEST_CASE("cpu: the first NaN wins a short row") {
  on_each_set(1, [](const nn::Cpu& device) {
    const double nan = not_a_number;
    const Numbers x{nan, 1, nan, 1, nan, 2, 1, nan, nan, 2, 1, nan, -infinity, -infinity, -infinity};
    CHECK(numbers_of(nn::row_argmax(nn::upload<3, float>(device, x))) == Numbers{0, 1, 1, 2, 0});
  });
}

TEST_CASE("cpu: an f64 norm keeps its digits at any scale, and at a mix of them") {
  on_each_set(1, [](const nn::Cpu& device) {
    const auto norm = [&](const Numbers& x) { return nn::norm(nn::upload<1>(device, x)); };
    for (int exponent = -1020; exponent <= 1010; exponent += 7) {
      INFO("2 to the ", exponent);
      Numbers x(10000, std::ldexp(1.0, exponent));
      std::fill(x.begin() + 6400, x.end(), -x[0] / 2);
      CHECK(relative_error({norm(x)}, {std::sqrt(7300.0) * x[0]}) <= bound<double>);
    }
    Numbers x(10000, 0);
    CHECK(norm(x) == 0);
    for (const double size : {1e-300, 1.0, 1e300}) {
      x[77] = 3 * size;
      x[9000] = 4 * size;
      CHECK(relative_error({norm(x)}, {5 * size}) <= bound<double>);
      x[78] = x[5000] = size;  // negligible beside the next
    }
    x[100] = -infinity;
    CHECK(norm(x) == infinity);
    x[101] = not_a_number;
    CHECK(std::isnan(norm(x)));
  });
}

}  // namespace
}  // namespace cpu_tests::sweep_test
