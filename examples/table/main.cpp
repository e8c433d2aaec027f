// Learns one column of a CSV file from the others, and predicts it for new rows.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <utility>

#include "common/classes.hpp"
#include "common/run.hpp"

namespace {

// Shapes are types, so one binary serves every table by padding its rows with zeros.
constexpr int most_inputs = 256;  // once labels are one-hot
constexpr int most_classes = 64;
using Classifier = nn::Mlp<nn::Relu, most_inputs, 64, 64, most_classes>;
using Regressor = nn::Mlp<nn::Relu, most_inputs, 64, 64, 1>;

// Tables are read as f64, so that large values such as timestamps keep their digits until they are
// standardised.
using Rows = nn::Array<double>;

template <class Device>
auto upload_inputs(const Device& device, const nn::Standardiser& scale, const Rows& rows) {
  if (rows.width() > most_inputs) {
    throw std::invalid_argument("with a column for each label, the inputs are " +
                                std::to_string(rows.width()) + " wide, past the limit of " +
                                std::to_string(most_inputs) + "; use --ignore");
  }
  const Rows standard = scale.apply(rows);
  std::vector<float> padded(static_cast<std::size_t>(rows.rows()) * most_inputs);
  for (nn::Index row = 0; row < rows.rows(); ++row) {
    std::copy_n(standard.row(row), rows.width(), padded.begin() + row * most_inputs);
  }
  return nn::upload<most_inputs>(device, padded);
}

template <class Net, class Inputs>
Rows regress(const Net& net, const nn::Standardiser& target_scale, const Inputs& x) {
  const std::vector<float> standard = nn::download(net(x));
  return target_scale.undo(Rows{{x.rows(), 1}, {standard.begin(), standard.end()}});
}

nn::ColumnKey column(const std::string& text) {
  if (text == "last") return -1;
  const bool is_position = text.size() < 9 && text.find_first_not_of("0123456789") == std::string::npos &&
                           text.find_first_not_of('0') != std::string::npos;
  nn::ColumnKey key(text);
  if (is_position) key.position = std::stoi(text) - 1;
  return key;
}

std::vector<nn::ColumnKey> columns(const examples::Flags& flags, const std::string& name) {
  std::vector<nn::ColumnKey> keys;
  for (const std::string& text : flags.all(name)) keys.push_back(column(text));
  return keys;
}

nn::Missing missing(const examples::Flags& flags) {
  const std::string choice = flags.choice("missing", {"refuse", "drop", "fill"});
  return choice == "drop" ? nn::Missing::drop : choice == "fill" ? nn::Missing::fill : nn::Missing::refuse;
}

nn::CsvFormat format(const examples::Flags& flags) {
  nn::CsvFormat given;
  if (flags.has("delimiter")) {
    const std::string choice = flags.choice("delimiter", {",", ";", "|", "tab"});
    given.delimiter = choice == "tab" ? '\t' : choice.front();
  }
  if (flags.has("decimal")) given.decimal = flags.choice("decimal", {".", ","}).front();
  if (flags.has("header")) given.header = flags.choice("header", {"yes", "no"}) == "yes";
  if (!flags.all("missing-mark").empty()) given.missing_marks = flags.all("missing-mark");
  if (flags.has("skip-lines")) given.skip_lines = flags.integer("skip-lines", 0);
  if (flags.has("footer-rows")) given.footer_rows = flags.integer("footer-rows", 0);
  return given;
}

// Training cannot correct the weights of an input that it only sees at 0, so they start, and stay, at 0.
template <class Net, class Inputs>
void mute_constant_inputs(Net& net, const Inputs& x) {
  constexpr float rounding = 1e-6F;
  std::array<bool, most_inputs> varies{};
  for (std::size_t i = 0; const float value : nn::download(x))
    varies[i++ % most_inputs] |= std::abs(value) > rounding;
  std::vector<float> parameters = nn::download(net.parameters());
  for (std::size_t i = 0; std::cmp_less(i, nn::weight<0>(net).size()); ++i) {
    if (!varies[i % most_inputs]) parameters[i] = 0;
  }
  net.set_parameters(parameters);
}

template <class Model, class Loss, class Inputs, class Targets>
auto fit(const Inputs& x, const Targets& targets, const nn::Metadata& metadata,
         const examples::Flags& flags) {
  auto net = nn::build<Model>(x.device(), {.seed = flags.integer("seed", 0)});
  mute_constant_inputs(net, x);
  nn::Trainer trainer(net, Loss{}, nn::Adam{.learning_rate = 2e-3, .weight_decay = 1e-3});
  trainer.fit(x, targets,
              {.epochs = flags.integer("epochs", 1), .batch_size = 32, .seed = flags.integer("seed", 0)});
  if (flags.has("save")) nn::save(net, flags.text("save"), {.metadata = metadata});
  return net;
}

// Shows how each column was understood, so that a stray label is noticed.
void describe(const nn::Schema& schema) {
  for (const auto* columns : {&schema.targets, &schema.inputs}) {
    std::cout << (columns == &schema.targets ? "target: " : "inputs: ");
    for (const nn::Column& each : *columns) {
      std::cout << (each.name.empty() ? "column " + std::to_string(each.position + 1) : each.name);
      if (!each.labels.empty()) std::cout << " (" << each.labels.size() << " labels)";
      std::cout << (&each == &columns->back() ? "\n" : ", ");
    }
  }
}

double root_mean_square_error(const Rows& found, const Rows& wanted) {
  double sum = 0;
  for (std::size_t i = 0; i < found.values.size(); ++i)
    sum += std::pow(found.values[i] - wanted.values[i], 2);
  return std::sqrt(sum / static_cast<double>(found.rows()));
}

template <class Device>
void train(const Device& device, const examples::Flags& flags) {
  flags.check_output("save", {"data"});
  const auto table = nn::read_csv<double>(flags.text("data"), {.targets = {column(flags.text("target"))},
                                                               .inputs = columns(flags, "input"),
                                                               .ignore = columns(flags, "ignore"),
                                                               .labels = columns(flags, "labels"),
                                                               .missing = missing(flags),
                                                               .format = format(flags)});
  const nn::Split split(table.inputs.rows(), {.seed = flags.integer("seed", 0)});
  const nn::Standardiser scale(split.train(table.inputs));
  const auto x = upload_inputs(device, scale, split.train(table.inputs));
  const auto test_x = upload_inputs(device, scale, split.test(table.inputs));
  const Rows targets = split.train(table.targets);
  const Rows test_targets = split.test(table.targets);
  nn::Metadata metadata{{"schema", table.schema.to_text()}, {"input_scale", scale.to_text()}};
  std::cout << "training on " << device.name() << ": " << x.rows() << " rows, " << test_x.rows()
            << " held out, " << table.dropped_rows << " dropped\n";
  if (table.filled_cells > 0) std::cout << "cells filled: " << table.filled_cells << '\n';
  describe(table.schema);
  if (std::ranges::min(targets.values) == std::ranges::max(targets.values))
    throw std::invalid_argument("the target is the same in all the rows that are left to train on");

  if (const auto classes = std::ssize(table.schema.targets.front().labels); classes > most_classes) {
    throw std::invalid_argument("the target has " + std::to_string(classes) + " classes, past the limit of " +
                                std::to_string(most_classes));
  } else if (classes > 0) {
    const auto net =
        fit<Classifier, nn::CrossEntropy>(x, nn::upload<1, nn::Label>(device, targets), metadata, flags);
    std::printf("held-out accuracy: %.1f%%\n",
                examples::percent_equal(examples::likeliest_classes(net(test_x), classes),
                                        {test_targets.values.begin(), test_targets.values.end()}));
  } else {
    const nn::Standardiser target_scale(targets);
    metadata["target_scale"] = target_scale.to_text();
    const auto net = fit<Regressor, nn::Mse>(x, nn::upload<1, float>(device, target_scale.apply(targets)),
                                             metadata, flags);
    std::printf("held-out RMS error: %.4g (the target's standard deviation is %.4g)\n",
                root_mean_square_error(regress(net, target_scale, test_x), test_targets),
                target_scale.deviations().front());
  }
}

template <class Device>
void predict(const Device& device, const examples::Flags& flags) {
  flags.refuse_with("predict", {"save"});
  nn::Metadata metadata = nn::read_metadata(flags.text("model"));
  const auto schema = nn::Schema::from_text(metadata["schema"]);
  const auto table = nn::read_new_rows<double>(flags.text("predict"), schema,
                                               {.missing = missing(flags), .format = format(flags)});
  const auto x = upload_inputs(device, nn::Standardiser::from_text(metadata["input_scale"]), table.inputs);
  if (table.dropped_rows > 0) std::cerr << "rows dropped, with no prediction: " << table.dropped_rows << '\n';
  if (table.filled_cells > 0) std::cerr << "cells filled: " << table.filled_cells << '\n';
  const nn::Column& target = schema.targets.at(0);
  const auto print = [&](const auto& predictions, auto to_cell) {
    std::cout << "line," << nn::csv_cell(target.name.empty() ? "prediction" : target.name) << '\n';
    for (std::size_t row = 0; row < predictions.size(); ++row) {
      std::cout << table.lines[row] << ',' << to_cell(predictions[row]) << '\n';
    }
  };

  if (target.labels.empty()) {
    auto net = nn::build<Regressor>(device);
    nn::load(net, flags.text("model"));
    const auto scale = nn::Standardiser::from_text(metadata["target_scale"]);
    // A mean that dwarfs the spread, as of timestamps, takes digits of its own.
    const double digits = 7 + std::log10(1 + std::abs(scale.means().at(0)) / scale.deviations().at(0));
    std::cout.precision(static_cast<int>(std::clamp(digits, 10.0, 17.0)));
    print(regress(net, scale, x).values, [](double value) { return value; });
  } else {
    auto net = nn::build<Classifier>(device);
    nn::load(net, flags.text("model"));
    print(examples::likeliest_classes(net(x),
                                      std::min<std::ptrdiff_t>(std::ssize(target.labels), most_classes)),
          [&](nn::Label label) { return nn::csv_cell(target.labels[static_cast<std::size_t>(label)]); });
  }
}

}  // namespace

int main(int argc, char** argv) {
  return examples::run(
      argc, argv,
      "Learns one column of a CSV file from the others: a class if it holds labels, or else a number.\n"
      "A column is given by its name, or by its position from 1 if none has that number for a name.",
      {{"data", "", "the CSV file to train on; a fifth of its rows are held out"},
       {"target", "last", "the column to learn"},
       {"input", "", "a column to learn from; repeat for more; by default, all the others"},
       {"ignore", "", "a column to leave out; repeat for more"},
       {"labels", "", "a column of labels that look like numbers; repeat for more"},
       {"missing", "refuse", "what to do with a row that lacks a value: refuse, drop or fill"},
       {"missing-mark", "",
        "a text that stands for no value, in place of NA, NaN, null and the like; repeat for more"},
       {"epochs", "40", "how many to train for"},
       {"seed", "1", "of the split, the weights and the shuffle"},
       {"save", "", "write the model to this file"},
       {"predict", "", "print a prediction for each row of this CSV file, using --model"},
       {"model", "", "a file that --save wrote"},
       {"delimiter", "", "one of , ; | tab"},
       {"decimal", "", "the decimal mark: . or ,"},
       {"header", "", "whether the first row names the columns: yes or no"},
       {"skip-lines", "", "how many lines lie above the table"},
       {"footer-rows", "", "how many rows to leave out at the end"}},
      [](const auto& device, const examples::Flags& flags) {
        if (flags.has("data") == flags.has("predict") || flags.has("predict") != flags.has("model")) {
          throw std::invalid_argument("give either --data, or --predict and --model; see --help");
        }
        flags.has("data") ? train(device, flags) : predict(device, flags);
      });
}
