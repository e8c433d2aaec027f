#pragma once

#include <algorithm>
#include <array>

#include <nnlayers/cuda/activation_kernels.cuh>
#include <nnlayers/cuda/gradient_sink.cuh>
#include <nnlayers/cuda/linear.hpp>

namespace nnlayers::detail {

// Runs some rows through a model in f32 or f64, one product after another. It owns no memory: `saved` holds
// what forward leaves for backward, and `work` is needed only during a call.
template <class Model, class R>
class FullPass {
  using Chain = DenseChain<Model>;
  template <int I>
  using Layer = typename Chain::template Layer<I>;
  static constexpr int last = Chain::count - 1;

 public:
  static constexpr bool scores = false;

  static Index saved_elements(Index rows, bool /*for_backward*/) { return rows * saved_columns.back(); }

  static Index work_elements(const Card& card, Index rows, bool with_backward) {
    Index for_products = 0;
    for_each_index<Chain::count>([&](auto i) {
      using L = Layer<decltype(i)::value>;
      for_products = std::max(for_products, product_scratch<R>(card, rows, L::outputs, L::inputs));
      if (!with_backward) return;
      for_products = std::max({for_products, product_scratch<R>(card, rows, L::inputs, L::outputs),
                               product_scratch<R>(card, L::outputs, L::inputs, rows)});
    });
    return (with_backward ? 2 * rows * widest : 0) + for_products;
  }

  FullPass(const Cuda& device, const R* parameters, Matrix<const R> x, R* saved, R* work, bool for_backward)
      : device_(device),
        parameters_(parameters),
        x_(x),
        saved_(saved),
        work_(work),
        for_backward_(for_backward) {}

  void forward(Matrix<R> y) const {
    if constexpr (!Layer<-1>::is_plain) activate<-1>(saved<-1>(outputs), x_);
    for_each_index<Chain::count>([&](auto i) {
      constexpr int l = decltype(i)::value;
      using L = Layer<l>;
      const Matrix<R> result = l == last ? y : saved<l>(outputs);
      const Matrix<R> kept = L::keeps_sums && for_backward_ ? saved<l>(sums) : Matrix<R>{};
      Epilogue<R> epilogue{.result = result, .bias = L::has_bias ? parameters_ + L::bias_at : nullptr};
      if constexpr (is_folded<typename L::Activation>) {
        epilogue.activation = folded_position<typename L::Activation>;
        epilogue.before_activation = kept;
      } else if (kept.data != nullptr) {
        epilogue.result = kept;
      }
      run_product<Product::forward>(device_, input_of<l>(), weight<l>(parameters_), epilogue, work_);
      if constexpr (!is_folded<typename L::Activation>) activate<l>(result, epilogue.result);
    });
  }

  // `dx` may be left out.
  void backward(Matrix<const R> y, Matrix<const R> dy, Matrix<R> dx, GradientSink<R> sink) const {
    R* scratch = work_ + 2 * x_.rows * widest;
    Matrix<const R> delta = dy;
    if constexpr (!Layer<last>::is_plain) {
      times_slope<last>(delta_of<last>(), dy,
                        Layer<last>::keeps_sums ? Matrix<const R>(saved<last>(sums)) : y);
      delta = delta_of<last>();
    }
    for_each_index<Chain::count>([&](auto i) {
      constexpr int l = last - decltype(i)::value;
      using L = Layer<l>;
      if (sink.gradients != nullptr) {
        const Epilogue<R> epilogue{.result = weight<l>(sink.gradients),
                                   .write = sink.write,
                                   .bias_gradient = L::has_bias ? sink.gradients + L::bias_at : nullptr,
                                   .not_finite = sink.not_finite};
        run_product<Product::weight_gradient>(device_, delta, input_of<l>(), epilogue, scratch);
      }
      if (l == 0 && dx.data == nullptr) return;
      using Below = typename Layer<l - 1>::Activation;
      Epilogue<R> epilogue{.result = l == 0 ? dx : delta_of<l - 1>()};
      if constexpr (is_folded<Below> && !Layer<l - 1>::is_plain) {
        epilogue.activation = folded_position<Below>;
        epilogue.slope_from = slope_source<l - 1>();
      }
      run_product<Product::backward>(device_, delta, weight<l>(parameters_), epilogue, scratch);
      if constexpr (!is_folded<Below>)
        times_slope<l - 1>(epilogue.result, epilogue.result, slope_source<l - 1>());
      delta = epilogue.result;
    });
  }

 private:
  enum Kept { outputs, sums };

  static constexpr Index padded(Index width) { return round_up(width, 4); }  // keeps runs aligned

  // Where each layer's outputs and sums start in `saved`, in columns; the total comes last.
  static constexpr auto saved_columns = [] {
    std::array<Index, 2 * (Chain::count + 1) + 1> starts{};
    for_each_index<Chain::count + 1>([&](auto i) {
      constexpr int l = decltype(i)::value - 1;
      using L = Layer<l>;
      const bool keeps_outputs = l < 0 ? !L::is_plain : l < last;
      starts[2 * i + 1] = starts[2 * i] + (keeps_outputs ? padded(L::outputs) : 0);
      starts[2 * i + 2] = starts[2 * i + 1] + (l >= 0 && L::keeps_sums ? padded(L::outputs) : 0);
    });
    return starts;
  }();

  static constexpr Index widest = [] {
    Index width = 0;
    for (const Stage& stage : Stages<Model>::all) width = std::max(width, padded(stage.outputs));
    return width;
  }();

  template <int L>
  Matrix<R> outputs_at(R* memory) const {
    return {memory, x_.rows, Layer<L>::outputs, padded(Layer<L>::outputs)};
  }

  template <int L>
  Matrix<R> saved(Kept kept) const {
    return outputs_at<L>(saved_ + x_.rows * saved_columns[2 * (L + 1) + kept]);
  }

  template <int L>
  Matrix<R> delta_of() const {
    return outputs_at<L>(work_ + (L & 1) * x_.rows * widest);
  }

  template <int L>
  Matrix<const R> input_of() const {
    return L == 0 && Layer<-1>::is_plain ? x_ : Matrix<const R>(saved<L - 1>(outputs));
  }

  template <int L>
  Matrix<const R> slope_source() const {
    if (L < 0 && Layer<L>::keeps_sums) return x_;
    return saved<L>(Layer<L>::keeps_sums ? sums : outputs);
  }

  template <int L, class Element>
  static Matrix<Element> weight(Element* flat) {
    return {flat + Layer<L>::weight_at, Layer<L>::outputs, Layer<L>::inputs};
  }

  template <int L>
  void activate(Matrix<R> to, Matrix<const R> from) const {
    set_each_element(device_, to, Activated<typename Layer<L>::Activation, R>{from, {}});
  }

  template <int L>
  void times_slope(Matrix<R> to, Matrix<const R> from, Matrix<const R> at) const {
    set_each_element(device_, to, TimesSlope<typename Layer<L>::Activation, R>{from, at});
  }

  const Cuda& device_;
  const R* parameters_;
  Matrix<const R> x_;
  R* saved_;
  R* work_;
  bool for_backward_;
};

}  // namespace nnlayers::detail
