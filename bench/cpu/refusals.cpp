// Times the refusal of a file that is past each limit in docs/files.md.

#include <cstdint>
#include <cstdio>
#include <span>
#include <string>

#include <nnlayers/nnlayers.hpp>

namespace nn = nnlayers;
using namespace std::string_literals;

namespace {

// Each file goes on for this long, so that a reader which looks at all of it first is seen to.
constexpr std::size_t file_bytes = 200'000'000;

std::string filled(std::string start, const std::string& piece) {
  while (start.size() < file_bytes) start += piece;
  return start;
}

template <class Length>
std::string length_of(Length length) {
  return {reinterpret_cast<const char*>(&length), sizeof length};
}

std::string labelled_rows(int labels) {
  std::string rows;
  for (int label = 0; label < labels; ++label) rows += "n" + std::to_string(label) + ",1\n";
  return rows;
}

template <class Read>
void time_refusal(const char* limit, const std::string& file, Read read) {
  const nn::detail::Stopwatch stopwatch;
  try {
    read(std::span(file));
    std::printf("%-24s was not refused\n", limit);
  } catch (const nn::Error& error) {
    std::printf("%-24s %9.3f ms  %.110s\n", limit, 1e3 * stopwatch.seconds(), error.what());
  }
}

}  // namespace

int main() {
  auto net = nn::build<nn::Sequential<nn::Linear<3, 2>>>(nn::Cpu({.threads = 1}));
  const auto weights = [&](auto bytes) { nn::load(net, bytes); };
  const auto idx = [](auto bytes) { nn::read_idx(bytes); };
  const auto npy = [](auto bytes) { nn::read_npy(bytes); };
  const auto csv = [](auto bytes) { nn::read_csv(bytes, {.targets = {-1}}); };
  const auto lenient_csv = [](auto bytes) {
    nn::read_csv(bytes, {.targets = {-1}, .missing = nn::Missing::drop});
  };

  std::printf("\nRefusing files of %zu MB\n", file_bytes / 1'000'000);
  time_refusal("safetensors header", filled(length_of<std::uint64_t>(100'000'001) + "{", " "), weights);
  time_refusal("safetensors nesting", filled(length_of<std::uint64_t>(100'000'000) + "{\"a\":", "["),
               weights);
  time_refusal("IDX dimensions", filled("\0\0\x08\x21"s, "\0\0\0\1"s), idx);
  time_refusal("IDX elements", filled("\0\0\x08\3"s, "\xff"), idx);
  time_refusal(".npy header", filled("\x93NUMPY\2\0"s + length_of<std::uint32_t>(65536), " "), npy);
  time_refusal("CSV columns", filled("", "1,"), csv);
  time_refusal("CSV cell", filled("a,b\n1,", "x"), csv);
  time_refusal("CSV labels", filled("name,y\n", labelled_rows(4097)), csv);
  time_refusal("CSV values", filled("name,y\n", labelled_rows(4096)), csv);
  time_refusal("CSV labels, under drop", filled("name,y\n", labelled_rows(4097)), lenient_csv);
  time_refusal("CSV values, under drop", filled("name,y\n", labelled_rows(4096)), lenient_csv);
}
