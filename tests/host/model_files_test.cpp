#include <sys/resource.h>

#include <csignal>
#include <cstdint>

#include <nnlayers/nnlayers.hpp>

#include "io/files.hpp"
#include "saved_versions.hpp"

namespace model_files_test {
namespace {

using Values = std::vector<float>;
using Small = nn::Sequential<nn::Linear<3, 2>>;

template <class Model = Small>
auto make_network(int seed = 1) {
  return nn::build<Model>(nn::Cpu({.threads = 1}), {.seed = seed});
}

std::string entry(const std::string& name, const std::string& type, const std::string& shape, int begin,
                  int end) {
  return R"(")" + name + R"(":{"dtype":")" + type + R"(","shape":)" + shape + R"(,"data_offsets":[)" +
         std::to_string(begin) + "," + std::to_string(end) + "]}";
}

std::vector<char> file_of(const std::string& entries, const std::string& data = std::string(32, '\0')) {
  return bytes(raw<std::uint64_t>({entries.size() + 2}) + "{" + entries + "}" + data);
}

std::string weight_entry() { return entry("0.weight", "F32", "[2,3]", 0, 24); }
std::string both_entries() { return weight_entry() + "," + entry("0.bias", "F32", "[2]", 24, 32); }

}  // namespace

TEST_CASE("a saved file has PyTorch's names, nested ones too") {
  using Nested = nn::Sequential<nn::Tanh, nn::Mlp<nn::Relu, 3, 4, 2>, nn::Linear<2, 1, nn::no_bias>>;
  const Scratch scratch;
  const auto net = make_network<Nested>();
  nn::save(net, scratch / "net", {.metadata = {{"note", "\"ü\"\n"}}});
  const std::string file = contents(scratch / "net");
  for (const char* name : {"\"1.0.weight\"", "\"1.0.bias\"", "\"1.2.weight\"", "\"2.weight\""})
    check_has(file, name);
  CHECK(nn::read_metadata(scratch / "net") == nn::Metadata{{"note", "\"ü\"\n"}});

  nn::save(net, scratch / "net", {.layers = {"fc1", "fc2", "head"}});
  auto other = make_network<Nested>(2);
  CHECK_REFUSED(".layers", nn::load(other, scratch / "net"));
  CHECK_REFUSED("given 1 layer names but the model has 3",
                nn::load(other, scratch / "net", {.layers = {"a"}}));
  CHECK_REFUSED("two layers", nn::save(net, scratch / "net", {.layers = {"a", "a", "b"}}));
  CHECK_REFUSED("UTF-8", nn::save(net, scratch / "net", {.metadata = {{"a", "\xff"}}}));
  nn::load(other, scratch / "net", {.layers = {"fc1", "fc2", "head"}});
  CHECK(nn::download(other.parameters()) == nn::download(net.parameters()));
}

TEST_CASE("a 64-bit tensor is saved aligned, even beside an odd count of f32") {
  const Scratch scratch;
  float narrow = 1;
  double wide = 0.1;
  nn::detail::write_tensors(scratch / "file", {{"a", {}, &narrow}, {"b", {}, &wide}}, {});
  CHECK(contents(scratch / "file").find(raw<double>({wide})) % sizeof wide == 0);
}

TEST_CASE("tensors load in any order and floating-point type") {
  auto net = make_network();
  nn::load(net, file_of(R"("__metadata__":{},)" + entry("0.weight", "F64", "[2,3]", 4, 52) + "," +
                            entry("0.bias", "F16", "[2]", 0, 4),
                        raw<std::uint16_t>({0x3e00, 0xc000}) + raw<double>({1, 2, 3, 4, 5, 6})));
  CHECK(nn::download(net.parameters()) == Values{1, 2, 3, 4, 5, 6, 1.5, -2});
  nn::load(net, file_of(weight_entry() + "," + entry("0.bias", "BF16", "[2]", 24, 28),
                        std::string(24, '\0') + raw<std::uint16_t>({0x3fc0, 0xc000})));
  CHECK(nn::download(net.parameters()) == Values{0, 0, 0, 0, 0, 0, 1.5, -2});
}

TEST_CASE("a file that does not fit the model is refused and changes nothing") {
  auto net = make_network();
  const Values before = nn::download(net.parameters());
  const auto check = [&](const char* part, const std::vector<char>& file) {
    CHECK_REFUSED(part, nn::load(net, file));
  };
  const auto with_bias = [](const char* type, const char* shape, int begin, int end) {
    return file_of(weight_entry() + "," + entry("0.bias", type, shape, begin, end));
  };
  const auto turned =
      file_of(entry("0.weight", "F32", "[3,2]", 0, 24) + "," + entry("0.bias", "F32", "[2]", 24, 32));
  check("'0.weight' has shape [3, 2], not [2, 3]", turned);
  check(
      "the file has:    '0.bias' [2], '0.weight' [3, 2]\n  the model wants: '0.weight' [2, 3], '0.bias' [2]",
      turned);
  check("'0.bias' is missing", file_of(weight_entry(), std::string(24, '\0')));
  check("'spare' is extra", file_of(both_entries() + "," + entry("spare", "F32", "[0]", 32, 32)));
  check("names '0.weight' twice", file_of(both_entries() + "," + weight_entry()));
  check("has type 'I32'", with_bias("I32", "[2]", 24, 32));
  check("has 8 bytes but F64", with_bias("F64", "[2]", 24, 32));
  check("does not fit a 32-bit float", file_of(weight_entry() + "," + entry("0.bias", "F64", "[2]", 24, 40),
                                               std::string(24, '\0') + raw<double>({0, 1e300})));
  check("overlaps", with_bias("F32", "[2]", 20, 28));
  check("gap", with_bias("F16", "[2]", 28, 32));
  check("after its last tensor", with_bias("F16", "[2]", 24, 28));
  check("'shape'", with_bias("F32", "[-2]", 24, 32));
  check("'data_offsets'", with_bias("F32", "[2]", 32, 24));
  check("not text", file_of(R"("__metadata__":{"a":1},)" + both_entries()));
  check("format version is '2'", file_of(R"("__metadata__":{"nnlayers.version":"2"},)" + both_entries()));
  check("nested past", file_of("\"a\":" + std::string(1 << 20, '[')));
  check("not valid JSON", file_of("oops"));
  check("the limit is 100000000", bytes(raw<std::uint64_t>({1U << 30}) + "{}"));
  check("torch.save", bytes("PK\3\4 and so on"));
  for (auto cut = file_of(both_entries()); cut.size() > 9;) {
    cut.pop_back();
    check("truncated", cut);
  }
  CHECK(nn::download(net.parameters()) == before);
}

TEST_CASE("a save that runs out of room leaves the old file, and nothing else") {
  const Scratch scratch;
  nn::save(make_network(1), scratch / "net");
  const std::string old = contents(scratch / "net");

  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit cramped{old.size() - 4, limit.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &cramped);
  const std::string error = error_from([&] { nn::save(make_network(2), scratch / "net"); });
  setrlimit(RLIMIT_FSIZE, &limit);
  std::signal(SIGXFSZ, handler);

  check_has(error, "cannot write it");
  CHECK(contents(scratch / "net") == old);
  CHECK(scratch.file_count() == 1);
}

TEST_CASE("a save keeps a file's mode and follows its link") {
  namespace fs = std::filesystem;
  const Scratch scratch;
  nn::save(make_network(1), scratch / "net");
  const std::string old = contents(scratch / "net");
  fs::permissions(scratch / "net", fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("net", scratch / "latest");
  nn::save(make_network(2), scratch / "latest");
  CHECK(fs::is_symlink(scratch / "latest"));
  CHECK(contents(scratch / "net") != old);
  CHECK(fs::status(scratch / "net").permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  CHECK_REFUSED("cannot create it", nn::save(make_network(), scratch / "absent/net"));
  CHECK_REFUSED("folder", nn::save(make_network(), scratch / "."));
}

TEST_CASE("a checkpoint is refused by another rule, and weights by a trainer") {
  const Scratch scratch;
  auto net = make_network();
  nn::Optimizer adam(net, nn::Adam{});
  nn::Optimizer sgd(net, nn::Sgd{});
  nn::save(adam, scratch / "checkpoint");
  nn::save(net, scratch / "weights");
  CHECK_REFUSED("moments' has shape [2, 8], not [1, 8]", nn::load(sgd, scratch / "checkpoint"));
  CHECK_REFUSED("not a checkpoint", nn::load(adam, scratch / "weights"));
}

TEST_CASE("a checkpoint's moments go only to a rule that they suit") {
  const Scratch scratch;
  auto net = make_network();
  nn::save(nn::Optimizer(net, nn::Sgd{}), scratch / "sgd");
  nn::Optimizer adagrad(net, nn::Adagrad{});
  CHECK_REFUSED("'Sgd', not 'Adagrad'", nn::load(adagrad, scratch / "sgd"));
  nn::save(nn::Optimizer(net, nn::Adam{}), scratch / "adam");
  nn::Optimizer adam_w(net, nn::AdamW{});
  CHECK(nn::load(adam_w, scratch / "adam").empty());
  CHECK(nn::read_metadata(scratch / "adam").empty());

  struct Own : nn::Sgd {};
  nn::Optimizer own(net, Own{});
  CHECK(nn::load(own, scratch / "sgd").empty());
  nn::save(own, scratch / "own");
  CHECK_REFUSED("'custom', not 'Adagrad'", nn::load(adagrad, scratch / "own"));
}

// tests/io/versions/README.md says what these files hold.
TEST_CASE("files of format version 1 load") {
  auto net = make_network();
  nn::Metadata metadata = nn::load(net, weights_1);
  CHECK(nn::download(net.parameters()) == Values{1, 2, 3, 4, 5, 6, 7, 8});
  const auto rows =
      nn::read_new_rows(bytes("colour,mass\nred,5\n"), nn::Schema::from_text(metadata["schema"]));
  CHECK(nn::Standardiser::from_text(metadata["scale"]).apply(rows.inputs).values == Values{3, -1, 1});

  nn::Trainer trainer(net, nn::Mse{}, nn::Sgd{.momentum = 0.5});
  nn::load(trainer, checkpoint_1);
  CHECK(trainer.steps() == 1);
  CHECK(trainer.learning_rate() == 0.25);
  CHECK(trainer.loss() == 56.5);
  const auto history = trainer.fit(nn::zeros<3>(net.device(), 1), nn::zeros<2>(net.device(), 1));
  CHECK(history.at(0).number == 2);
  CHECK(nn::download(net.parameters()) == Values{1, 2, 3, 4, 5, 6, 3.0625, 3.5});
}

}  // namespace model_files_test
