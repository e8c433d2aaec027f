#pragma once

#include "parity.hpp"

// Inputs that have tripped other libraries up, for any precision of a model whose activation is Relu.
template <class Model, class T, class Device>
class CommonFaults {
 public:
  explicit CommonFaults(const Device& device) : device_(device) {}

  void check_all() const {
    INFO(sizeof(T), "-byte operands");
    nan_stays_in_its_row();
    a_bad_batch_changes_nothing();
    adam_does_not_divide_zero_by_zero();
    the_last_rows_count();
    batches_may_grow_and_shrink();
  }

 private:
  using R = nn::Real<T>;
  static constexpr Index in = Model::inputs;
  static constexpr Index out = Model::outputs;

  auto network() const { return nn::build<Model, T>(device_); }
  auto inputs(const Values& values) const { return nn::upload<in, R>(device_, values); }
  auto inputs(Index rows) const { return inputs(uniform_values(rows * in, 1)); }
  auto targets(Index rows) const { return nn::upload<out, R>(device_, uniform_values(rows * out, 2)); }

  void nan_stays_in_its_row() const {
    Values x = uniform_values(40 * in, 1);
    x[17 * in + 1] = not_a_number;
    const Values y = values_of(network()(inputs(x)));
    for (Index i = 0; i < 40 * out; ++i) CHECK(std::isnan(y[i]) == (i / out == 17));
  }

  void a_bad_batch_changes_nothing() const {
    auto net = network();
    auto undisturbed = network();
    nn::Trainer trainer(net, nn::Mse{}, nn::Adam{});
    Values x = uniform_values(70 * in, 1);
    x.back() = infinity;
    trainer.step(inputs(x), targets(70));
    CHECK(mentions(error_of([&] { trainer.step(inputs(5), targets(4)); }), {"5", "4"}));
    trainer.step(inputs(0), targets(0));
    trainer.step(inputs(70), targets(70));
    nn::Trainer(undisturbed, nn::Mse{}, nn::Adam{}).step(inputs(70), targets(70));
    CHECK((trainer.steps() == 1 && trainer.skipped_steps() == 1));
    CHECK(values_of(net.parameters()) == values_of(undisturbed.parameters()));
  }

  void adam_does_not_divide_zero_by_zero() const {
    auto net = network();
    Values parameters(Model::parameter_count);
    parameters[0] = 1;
    net.set_parameters(parameters);
    nn::Trainer trainer(net, nn::Mse{}, nn::Adam{});
    trainer.step(inputs(9), nn::zeros<out, R>(device_, 9));
    CHECK(trainer.steps() == 1);
    CHECK(values_of(net.parameters()) == parameters);
  }

  // Nearly all of the loss is the short last batch's.
  void the_last_rows_count() const {
    constexpr Index rows = 251;
    auto net = network();
    Values t = uniform_values(rows * out, 2);
    t.back() = 100;
    const double want = reference::mse(values_of(net(inputs(rows))), t).loss;
    nn::Trainer trainer(net, nn::Mse{}, nn::Adam{.learning_rate = 0});
    const auto history =
        trainer.fit(inputs(rows), nn::upload<out, R>(device_, t), {.batch_size = 100, .shuffle = false});
    CHECK(relative_error({history[0].loss}, {want}) <= network_accuracy<T>);
    CHECK(trainer.steps() == 3);
  }

  void batches_may_grow_and_shrink() const {
    auto net = network();
    nn::Trainer trainer(net, nn::Mse{}, nn::Adam{.learning_rate = 0});
    const auto gradients_of = [&](Index rows) {
      trainer.step(inputs(rows), targets(rows));
      return values_of(net.gradients());
    };
    const Values first = gradients_of(10);
    CHECK(gradients_of(10'000) != first);
    CHECK(gradients_of(10) == first);
  }

  Device device_;
};

// Three steps of a plan, beside the rule's own f64 form on the same gradients.
template <class Model, class T, class Device, class Rule>
void check_plan_applies(const Device& device, const Rule& rule) {
  auto net = nn::build<Model, T>(device);
  nn::Trainer trainer(net, nn::Mse{}, rule);
  Values want = values_of(net.parameters());
  Values moments(want.size() * Rule::moments);
  for (unsigned step = 1; step <= 3; ++step) {
    trainer.step(nn::upload<Model::inputs, float>(device, uniform_values(90 * Model::inputs, step)),
                 nn::upload<Model::outputs, float>(device, uniform_values(90 * Model::outputs, 9)));
    const Values gradients = values_of(net.gradients());
    const auto update = rule.template at_step<double>(rule.learning_rate, step);
    for (std::size_t i = 0; i < want.size(); ++i)
      update(want[i], gradients[i], moments.data() + i * Rule::moments);
  }
  CHECK(relative_error(values_of(net.parameters()), want) <= full_accuracy<float>);
}
