// Small networks that each use one feature, for each device's features.py to call in every way.

#include <functional>
#include <map>
#include <memory>
#include <string>

#include <nnlayers/nnlayers.hpp>

#ifdef __CUDACC__
#include "gpu/timing.cuh"
#endif

namespace nn = nnlayers;

namespace {

#ifdef __CUDACC__
using Device = nn::Cuda;
#else
using Device = nn::Cpu;
#endif

constexpr int inputs = 30;
constexpr int hidden = 72;
constexpr int wide = 1000;
constexpr int outputs = 5;

// The numbers are f64 for an f64 network, and otherwise f32. They lie on the device.
struct Data {
  std::int64_t rows;
  const void* x;
  const void* targets;
  void* y;
  const char* path;
};

using Repeat = std::function<void(std::string_view call, const Data& data, std::int64_t times)>;

template <class Activation>
using With = nn::Mlp<Activation, inputs, hidden, hidden, outputs>;
using Plain = With<nn::Relu>;

enum class Setting { none, clipping, schedule, frozen, accumulation };
constexpr nn::Index accumulated_batches = 4;

template <class Model, class T, class Loss, class Rule>
class Subject {
 public:
  using R = nn::Real<T>;

  Subject(const double* parameters, Setting setting)
      : net_(device_), trainer_(net_), batches_(setting == Setting::accumulation ? accumulated_batches : 1) {
    net_.set_parameters(std::vector<R>(parameters, parameters + Model::parameter_count));
    trainer_.set_accumulation(batches_);
    if (setting == Setting::clipping) trainer_.set_clipping({.value = 1, .norm = 1});
    if (setting == Setting::schedule) trainer_.set_schedule(nn::Schedule::cosine(1'000'000), nn::Per::step);
    if constexpr (std::is_same_v<Model, Plain>) {
      if (setting == Setting::frozen) nn::freeze<0>(net_);
    }
  }

  void run(std::string_view call, const Data& data) {
    const auto x = nn::view<inputs>(device_, static_cast<const R*>(data.x), data.rows);
    const auto targets = nn::view<outputs>(device_, static_cast<const R*>(data.targets), data.rows);
    const auto y = nn::view<outputs>(device_, static_cast<R*>(data.y), data.rows);
    if (call == "predict") {
      net_.predict(x, y);
    } else if (call == "call") {
      (void)net_(x);
    } else if (call == "step") {
      const nn::Index rows = data.rows / batches_;
      for (nn::Index first = 0; first < data.rows; first += rows)
        trainer_.step(x.slice(first, rows), targets.slice(first, rows));
    } else if (call == "backward") {
      net_.backward(net_.forward(x), targets);
    } else if (call == "evaluate") {
      trainer_.evaluate(x, targets);
    } else if (call == "fit") {
      trainer_.fit(x, targets, {.batch_size = 1024});
    } else if (call == "sample") {
      if constexpr (std::is_same_v<Net, nn::Network<Model, nn::Cpu, T>>) net_.evaluator()(x.data(), y.data());
    } else if (call == "build") {
      nn::build<Model, T>(device_).predict(x, y);
    } else if (call == "save") {
      nn::save(net_, data.path);
    } else if (call == "load") {
      nn::load(net_, data.path);
    } else if (call == "checkpoint") {
      nn::save(trainer_, data.path);
      nn::load(trainer_, data.path);
    } else if (call == "round trip") {
      nn::upload<inputs>(device_, nn::download(x));
    }
  }

  // "replayed step" is a step that has been captured in a CUDA graph.
  void repeat(std::string_view call, const Data& data, std::int64_t times) {
#ifdef __CUDACC__
    if (call == "replayed step") {
      if (step_ == nullptr) capture_step(data);
      for (; times > 0; --times) nn::detail::check(cudaGraphLaunch(step_.get(), device_.stream()), "replay");
    }
#endif
    for (; times > 0; --times) run(call, data);
    device_.synchronize();
  }

 private:
  using Net = nn::Network<Model, Device, T>;

  Device device_;
  Net net_;
  nn::Trainer<Net, Loss, Rule> trainer_;
  nn::Index batches_;  // that make up a step

#ifdef __CUDACC__
  void capture_step(const Data& data) {
    run("step", data);
    step_ = capture(device_, [&] { run("step", data); });
  }

  CapturedGraph step_;
#endif
};

template <class Model, class T = nn::f32, class Loss = nn::Mse, class Rule = nn::Adam,
          Setting Set = Setting::none>
Repeat subject(const double* parameters) {
  return
      [held = std::make_shared<Subject<Model, T, Loss, Rule>>(parameters, Set)](
          std::string_view call, const Data& data, std::int64_t times) { held->repeat(call, data, times); };
}

template <Setting Set>
constexpr auto set_for = subject<Plain, nn::f32, nn::Mse, nn::Adam, Set>;

// A user's own activation.
struct Softsign {
  static constexpr auto slope_from = nn::SlopeFrom::output;
  NNL_HOST_DEVICE static float value(float x) { return x / (1 + nn::math::abs(x)); }
  NNL_HOST_DEVICE static float slope(float y) { return (1 - nn::math::abs(y)) * (1 - nn::math::abs(y)); }
};

// A user's own layer.
struct Gain {
  static constexpr int inputs = hidden, outputs = hidden;
  static constexpr std::array parameters = {nn::Parameter{"gain", hidden, 1}};

  static void forward(const auto& call) {
    nn::multiply(call.x, nn::broadcast(call.parameters, call.x), call.y);
  }
  static void backward(const auto& call) {
    nn::column_sums(nn::multiply(call.x, call.dy), call.gradients);
    nn::multiply(call.dy, nn::broadcast(call.parameters, call.dy), call.dx);
  }
  template <class Call>
  NNL_HOST_DEVICE static void sample(const Call& call) {
    for (int i = 0; i < outputs; ++i) call.y[i] = call.x[i] * call.parameters[i];
  }
};

// A user's own loss.
struct Quartic {
  NNL_HOST_DEVICE float value(float y, float t) const { return (y - t) * (y - t) * (y - t) * (y - t); }
  NNL_HOST_DEVICE float slope(float y, float t) const { return 4 * (y - t) * (y - t) * (y - t); }
};

using Square = nn::Linear<hidden, hidden>;

template <class Layer, int Width = hidden>
using Around = nn::Sequential<nn::Linear<inputs, hidden>, nn::Relu, Layer, nn::Linear<Width, outputs>>;

constexpr int octaves = 4;
using Encoded = nn::Sequential<nn::FrequencyEncoding<inputs, octaves>,
                               nn::Mlp<nn::Relu, 2 * octaves * inputs, hidden, outputs>>;

}  // namespace

// `name` is a key of FEATURES in feature_table.py.
extern "C" [[gnu::visibility("default")]] Repeat* create(const char* name, const double* parameters) {
  static const std::map<std::string, Repeat (*)(const double*)> subjects{
      {"Relu", subject<Plain>},
      {"f64", subject<Plain, nn::f64>},
      {"f16", subject<Plain, nn::f16>},
      {"bf16", subject<Plain, nn::bf16>},
      {"Sigmoid", subject<With<nn::Sigmoid>>},
      {"Silu", subject<With<nn::Silu>>},
      {"Gelu", subject<With<nn::Gelu>>},
      {"GeluTanh", subject<With<nn::GeluTanh>>},
      {"Softplus", subject<With<nn::Softplus>>},
      {"Elu", subject<With<nn::Elu>>},
      {"Sine", subject<With<nn::Sine>>},
      {"own activation", subject<With<Softsign>>},
      {"LayerNorm", subject<Around<nn::LayerNorm<hidden>>>},
      {"BatchNorm", subject<Around<nn::BatchNorm<hidden>>>},
      {"Bias", subject<Around<nn::Bias<hidden>>>},
      {"own layer", subject<Around<Gain>>},
      {"Dropout", subject<Around<nn::Dropout>>},
      {"Prelu", subject<Around<nn::Prelu>>},
      {"Softmax", subject<Around<nn::Softmax>>},
      {"Residual", subject<Around<nn::Residual<Square>>>},
      {"Concat", subject<Around<nn::Concat<nn::Identity, Square>, 2 * hidden>>},
      {"FrequencyEncoding", subject<Encoded>},
      {"wide", subject<nn::Mlp<nn::Relu, inputs, wide, wide, outputs>>},
      {"Huber, Sgd", subject<Plain, nn::f32, nn::Huber, nn::Sgd>},
      {"BCE, RmsProp", subject<Plain, nn::f32, nn::BinaryCrossEntropy, nn::RmsProp>},
      {"L1, Adagrad", subject<Plain, nn::f32, nn::L1, nn::Adagrad>},
      {"RelativeL2, AdamW", subject<Plain, nn::f32, nn::RelativeL2, nn::AdamW>},
      {"own loss", subject<Plain, nn::f32, Quartic>},
      {"clipping", set_for<Setting::clipping>},
      {"schedule", set_for<Setting::schedule>},
      {"frozen", set_for<Setting::frozen>},
      {"accumulation", set_for<Setting::accumulation>}};
  return new Repeat(subjects.at(name)(parameters));
}

extern "C" [[gnu::visibility("default")]] void destroy(Repeat* repeat) { delete repeat; }

extern "C" [[gnu::visibility("default")]] void repeat(const Repeat* run, const char* call, const Data* data,
                                                      std::int64_t times) {
  (*run)(call, *data, times);
}
