// Fits a picture: a network learns each pixel's colour from its position.

#include <cstdio>

#include "common/run.hpp"
#include "render.hpp"

namespace {

// The encoded position skips the first two layers, and joins their output.
using Encoding = nn::FrequencyEncoding<2, 10>;
using Features = nn::Sequential<nn::Mlp<nn::Relu, Encoding::outputs, 64, 64>, nn::Relu>;
using Field = nn::Sequential<Encoding, nn::Concat<nn::Identity, Features>,
                             nn::Mlp<nn::Relu, Encoding::outputs + 64, 64, Picture::channels>>;

template <class Device>
void fit_picture(const Device& device, const examples::Flags& flags) {
  constexpr nn::Index batch_size = 1024;
  constexpr nn::Index most_epochs = 1'000'000'000;  // keeps the count of steps within 64 bits
  const nn::Index epochs = flags.integer("epochs", 1, most_epochs);
  const nn::Index seed = flags.integer("seed", 0);
  if (!flags.has("picture")) throw std::invalid_argument("--picture is needed; see --help");
  flags.check_output("output", {"picture"});
  const Picture picture = read_picture(flags.text("picture"));
  const Canvas canvas{picture.width, picture.height};
  std::cout << "fitting " << canvas.width << " x " << canvas.height << " pixels with "
            << Field::parameter_count << " parameters on " << device.name() << '\n'
            << std::flush;

  std::vector<float> positions(2 * canvas.pixels());
  for (nn::Index pixel = 0; pixel < canvas.pixels(); ++pixel) canvas.centre_of(pixel, &positions[2 * pixel]);
  const auto x = nn::upload<2>(device, positions);
  auto colours = nn::upload<Picture::channels, float>(device, picture.bytes);
  nn::scale(colours, 1.0 / 255, colours);

  auto net = nn::build<Field, nn::f16>(device, {.seed = seed});
  nn::Trainer trainer(net, nn::Mse{}, nn::Adam{.learning_rate = 1e-2, .beta2 = 0.99});
  // Without the warm-up the fit is worse, and depends more on the seed.
  const nn::Index steps = epochs * ((canvas.pixels() + batch_size - 1) / batch_size);
  const nn::Index warm_up = steps / 20;
  trainer.set_schedule(
      nn::Schedule::linear_warmup(warm_up + 1, 0.1).then(nn::Schedule::cosine(steps - warm_up)));
  const auto report = [&](const nn::Epoch& epoch) {
    if (epoch.number % 10 == 0)
      std::cout << "epoch " << epoch.number << ": loss " << epoch.loss << '\n' << std::flush;
  };
  trainer.fit(x, colours, {.epochs = epochs, .batch_size = batch_size, .seed = seed, .on_epoch = report});

  const Picture fitted = render(net, canvas);
  write_png(fitted, flags.text("output"));
  std::printf("wrote %s\nPSNR: %.2f dB\n", flags.text("output").c_str(), psnr(fitted, picture));
}

}  // namespace

int main(int argc, char** argv) {
  return examples::run(
      argc, argv, "Learns a picture's colours from its pixels' positions, and draws it again.",
      {{"picture", "", "a PNG, JPEG or binary PPM file; transparent parts are laid over white"},
       {"output", "fitted.png", "the PNG file to write"},
       {"epochs", "100", "passes over the pixels"},
       {"seed", "1", "of the weights and the shuffle"}},
      [](const auto& device, const examples::Flags& flags) { fit_picture(device, flags); });
}
