// libFuzzer's entry to the file readers. Each must read its input or throw nn::Error. FUZZ_READER names one.

#include <cstdint>
#include <cstdlib>
#include <span>
#include <string_view>

#include <nnlayers/nnlayers.hpp>

namespace nn = nnlayers;

namespace {

using Bytes = std::span<const std::uint8_t>;

template <class Read>
void read_or_refuse(Read read) {
  try {
    read();
  } catch (const nn::Error&) {
    return;
  }
}

// The model is that of the files in tests/io/versions/.
void read_safetensors(Bytes bytes) {
  auto net = nn::build<nn::Sequential<nn::Linear<3, 2>>>(nn::Cpu({.threads = 1}));
  nn::Trainer trainer(net, nn::Mse{}, nn::Sgd{.momentum = 0.5});
  read_or_refuse([&] {
    nn::Metadata metadata = nn::load(net, bytes);
    const std::string_view row = "colour,mass\nred,5\n";
    const auto table = nn::read_new_rows(std::span(row), nn::Schema::from_text(metadata["schema"]));
    (void)nn::Standardiser::from_text(metadata["scale"]).apply(table.inputs);
  });
  read_or_refuse([&] {
    nn::load(trainer, bytes);
    trainer.fit(nn::zeros<3>(net.device(), 1), nn::zeros<2>(net.device(), 1));
  });
}

void read_csv(Bytes bytes) {
  for (const nn::Missing missing : {nn::Missing::refuse, nn::Missing::drop, nn::Missing::fill}) {
    read_or_refuse([&] {
      const auto table = nn::read_csv(bytes, {.targets = {-1}, .missing = missing});
      nn::read_new_rows(bytes, nn::Schema::from_text(table.schema.to_text()), {.missing = missing});
    });
  }
  read_or_refuse([&] { nn::read_csv(bytes, {.format = {.footer_rows = 1}}); });
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const std::string_view reader = std::getenv("FUZZ_READER");
  const Bytes bytes(data, size);
  if (reader == "safetensors") {
    read_safetensors(bytes);
  } else if (reader == "csv") {
    read_csv(bytes);
  } else if (reader == "idx") {
    read_or_refuse([&] { nn::read_idx(bytes); });
    read_or_refuse([&] { nn::read_idx<nn::Label>(bytes); });
  } else {
    read_or_refuse([&] { nn::read_npy(bytes); });
    read_or_refuse([&] { nn::read_npy<nn::Label>(bytes); });
  }
  return 0;
}
