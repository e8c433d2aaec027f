#include "picture.hpp"

#include <cmath>
#include <filesystem>
#include <fstream>
#include <memory>
#include <stdexcept>

#define STB_IMAGE_IMPLEMENTATION
#define STBI_FAILURE_USERMSG
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_ONLY_PNM
#include <stb_image.h>
#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb_image_write.h>

namespace {

// stb takes every PPM or PGM file for a whole one of 8-bit values.
void check_portable_map(const std::string& path, const Picture& picture) {
  if (!std::filesystem::is_regular_file(path)) return;  // a pipe cannot be read twice
  std::ifstream file(path, std::ios::binary);
  if (file.get() != 'P') return;
  const std::streamsize channels = file.get() == '6' ? 3 : 1;
  int largest = 0;  // after the width and the height
  for (int field = 0; field < 3; ++field) {
    for (std::string comment; (file >> std::ws).peek() == '#';) std::getline(file, comment);
    file >> largest;
  }
  if (largest != 255)
    throw std::runtime_error(path + " has values up to " + std::to_string(largest) + ", not 255");
  const std::streamsize bytes = 1 + channels * picture.width * picture.height;
  if (file.ignore(bytes).gcount() != bytes) throw std::runtime_error(path + " is truncated");
}

}  // namespace

Picture read_picture(const std::string& path) {
  Picture picture;
  const std::unique_ptr<stbi_uc, void (*)(void*)> bytes(
      stbi_load(path.c_str(), &picture.width, &picture.height, nullptr, Picture::channels), stbi_image_free);
  if (!bytes) {
    const char* reason = stbi_failure_reason();
    throw std::runtime_error("cannot read " + path + ": " + (reason != nullptr ? reason : "it is corrupt"));
  }
  check_portable_map(path, picture);
  picture.bytes.assign(bytes.get(),
                       bytes.get() + std::size_t{Picture::channels} * picture.width * picture.height);
  if (picture.bytes.empty()) throw std::runtime_error(path + " has no pixels");
  return picture;
}

void write_png(const Picture& picture, const std::string& path) {
  // Through a stream, since stb's own writer does not notice a full disk.
  std::ofstream file(path, std::ios::binary);
  const auto append = [](void* stream, void* data, int size) {
    static_cast<std::ofstream*>(stream)->write(static_cast<const char*>(data), size);
  };
  const int encoded = stbi_write_png_to_func(append, &file, picture.width, picture.height, Picture::channels,
                                             picture.bytes.data(), 0);
  file.close();
  if (encoded == 0 || !file) throw std::runtime_error("cannot write " + path);
}

double psnr(const Picture& found, const Picture& wanted) {
  double squares = 0;
  for (std::size_t i = 0; i < wanted.bytes.size(); ++i) {
    const double error = found.bytes.at(i) - wanted.bytes[i];
    squares += error * error;
  }
  return 10 * std::log10(255.0 * 255.0 * static_cast<double>(wanted.bytes.size()) / squares);
}
