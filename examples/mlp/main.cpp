// Trains 784-256-128-10 on Fashion-MNIST.

#include <array>
#include <cstdio>
#include <fstream>

#include "common/classes.hpp"
#include "common/run.hpp"

namespace {

using Model = nn::Mlp<nn::Relu, 784, 256, 128, 10>;

constexpr double rate_decay_per_epoch = 0.8;
constexpr std::array class_names{"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat",
                                 "Sandal",      "Shirt",   "Sneaker",  "Bag",   "Ankle boot"};

// What a resumed run needs in order to go on in the same way.
constexpr std::array saved_flags{"batch-size", "seed", "precision"};

nn::Metadata settings_of(const std::string& checkpoint) {
  nn::Metadata all = nn::read_metadata(checkpoint);
  nn::Metadata settings;
  for (const char* name : saved_flags) settings.insert(all.extract(name));
  return settings;
}

template <class Device>
auto read_images(const Device& device, const std::string& path) {
  nn::Array<float> images = nn::read_idx(path);
  for (float& pixel : images.values) pixel /= 255;
  return nn::upload<784>(device, images);
}

template <class Device>
auto read_set(const Device& device, const examples::Flags& flags, const std::string& set) {
  const auto path = [&](const char* ending) {
    const std::string unzipped = flags.text("data") + "/" + set + ending;
    for (const char* output : {"save", "curve"}) {
      for (const char* suffix : {"", ".gz"}) flags.refuse_overwrite(output, "data", unzipped + suffix);
    }
    return std::ifstream(unzipped).peek() != EOF ? unzipped : unzipped + ".gz";
  };
  auto images = read_images(device, path("-images-idx3-ubyte"));
  return std::pair(std::move(images),
                   nn::upload<1>(device, nn::read_idx<nn::Label>(path("-labels-idx1-ubyte"))));
}

template <class Net>
void train(Net& net, const examples::Flags& flags) {
  flags.check_output("save");
  flags.check_output("curve", {"save", "resume"});
  std::printf("training in %s on %s\n", flags.text("precision").c_str(), net.device().name().c_str());
  std::fflush(stdout);
  const auto [images, labels] = read_set(net.device(), flags, "train");
  const auto [test_images, test_labels] = read_set(net.device(), flags, "t10k");

  nn::Trainer trainer(net, nn::CrossEntropy{}, nn::Adam{.learning_rate = 2e-3});
  if (flags.has("resume")) nn::load(trainer, flags.text("resume"));

  nn::Metadata settings;
  for (const char* name : saved_flags) settings[name] = flags.text(name);
  const auto save = [&] {
    if (flags.has("save")) nn::save(trainer, flags.text("save"), {.metadata = settings});
  };
  const auto after_epoch = [&](const nn::Epoch& /*epoch*/) {
    trainer.set_learning_rate(trainer.learning_rate() * rate_decay_per_epoch);
    save();
  };

  const nn::History history = trainer.fit(images, labels,
                                          {.epochs = flags.integer("epochs", 0),
                                           .batch_size = flags.integer("batch-size", 1),
                                           .seed = flags.integer("seed", 0),
                                           .validation = {test_images, test_labels},
                                           .on_epoch = after_epoch,
                                           .progress = true});

  if (history.empty()) save();
  if (flags.has("curve") && history.empty()) {
    std::puts("loss curve: not written, since no epoch was run");
  } else if (flags.has("curve")) {
    nn::save_svg(history, flags.text("curve"), {.label = "Fashion-MNIST"});
    std::printf("loss curve: %s\n", flags.text("curve").c_str());
  }
  std::printf(
      "test accuracy: %.1f%%\n",
      examples::percent_equal(examples::likeliest_classes(net(test_images)), nn::download(test_labels)));
}

template <class Net>
void predict(Net& net, const examples::Flags& flags) {
  if (!flags.has("model") || !flags.has("predict"))
    throw std::invalid_argument("--predict and --model go together");
  flags.refuse_with("predict", {"save", "resume", "curve"});
  nn::load(net, flags.text("model"));
  for (const nn::Label label :
       examples::likeliest_classes(net(read_images(net.device(), flags.text("predict"))))) {
    std::printf("%d %s\n", label, class_names.at(static_cast<std::size_t>(label)));
  }
}

template <class T, class Device>
void run_in_precision(const Device& device, const examples::Flags& flags) {
  auto net = nn::build<Model, T>(device, {.seed = flags.integer("seed", 0)});
  flags.has("predict") || flags.has("model") ? predict(net, flags) : train(net, flags);
}

}  // namespace

int main(int argc, char** argv) {
  return examples::run(
      argc, argv, "Trains a 784-256-128-10 network on Fashion-MNIST, or classifies images with a saved one.",
      {{"data", "/usr/share/datasets/fashion-mnist", "the folder of the four IDX files"},
       {"epochs", "10", "how many to train for; after --resume, how many more"},
       {"batch-size", "128", "rows in a step"},
       {"seed", "1", "of the weights and the shuffle"},
       {"precision", "f32", "f32, f16 or bf16"},
       {"save", "", "write this checkpoint after each epoch"},
       {"resume", "", "go on from this checkpoint, with its batch size, seed and precision"},
       {"predict", "", "print the class of each image in this IDX file, using --model"},
       {"model", "", "the checkpoint or weights to predict with"},
       {"curve", "", "write the loss curve to this SVG file"}},
      [](const auto& device, examples::Flags& flags) {
        if (flags.has("resume")) flags.fall_back_on(settings_of(flags.text("resume")));
        const std::string precision = flags.choice("precision", {"f32", "f16", "bf16"});
        if (precision == "f32") run_in_precision<nn::f32>(device, flags);
        if (precision == "f16") run_in_precision<nn::f16>(device, flags);
        if (precision == "bf16") run_in_precision<nn::bf16>(device, flags);
      });
}
