#include "picture.hpp"

#include <cerrno>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <memory>
#include <random>
#include <stdexcept>
#include <system_error>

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
  int stored = 0;  // the file's own channels: asked for others, stb 2.27 reads past the end of a 16-bit PPM
  const std::unique_ptr<stbi_uc, void (*)(void*)> bytes(
      stbi_load(path.c_str(), &picture.width, &picture.height, &stored, STBI_default), stbi_image_free);
  if (!bytes) {
    const char* reason = stbi_failure_reason();
    throw std::runtime_error("cannot read " + path + ": " + (reason != nullptr ? reason : "it is corrupt"));
  }
  check_portable_map(path, picture);
  const stbi_uc* const end = bytes.get() + std::ptrdiff_t{stored} * picture.width * picture.height;
  for (const stbi_uc* pixel = bytes.get(); pixel != end; pixel += stored) {
    const int opacity = stored == STBI_grey_alpha || stored == STBI_rgb_alpha ? pixel[stored - 1] : 255;
    for (int channel = 0; channel < Picture::channels; ++channel) {
      const int value = pixel[stored < STBI_rgb ? 0 : channel];
      picture.bytes.push_back(255 - ((255 - value) * opacity + 127) / 255);
    }
  }
  if (picture.bytes.empty()) throw std::runtime_error(path + " has no pixels");
  return picture;
}

void write_png(const Picture& picture, const std::string& path) {
  namespace fs = std::filesystem;
  const bool replaces = fs::is_regular_file(path);
  const fs::path target = replaces ? fs::canonical(path) : fs::path(path);  // a link stays a link
  const fs::path draft = target.parent_path() / (".image-" + std::to_string(std::random_device{}()) + ".tmp");

  // Through a stream, since stb's own writer does not notice a full disk.
  std::ofstream file(replaces ? draft : target, std::ios::binary);
  std::error_code ignored;
  if (replaces && file) fs::permissions(draft, fs::status(target).permissions(), ignored);
  const auto append = [](void* stream, void* data, int size) {
    static_cast<std::ofstream*>(stream)->write(static_cast<const char*>(data), size);
  };
  const bool encoded = file && stbi_write_png_to_func(append, &file, picture.width, picture.height,
                                                      Picture::channels, picture.bytes.data(), 0) != 0;
  file.close();
  if (encoded && file && (!replaces || std::rename(draft.c_str(), target.c_str()) == 0)) return;
  const int reason = errno;
  fs::remove(draft, ignored);
  throw std::system_error(reason, std::generic_category(), "cannot write " + path);
}

double psnr(const Picture& found, const Picture& wanted) {
  double squares = 0;
  for (std::size_t i = 0; i < wanted.bytes.size(); ++i) {
    const double error = found.bytes.at(i) - wanted.bytes[i];
    squares += error * error;
  }
  return 10 * std::log10(255.0 * 255.0 * static_cast<double>(wanted.bytes.size()) / squares);
}
