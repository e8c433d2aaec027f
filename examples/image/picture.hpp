#pragma once

#include <cstdint>
#include <string>
#include <vector>

struct Picture {
  static constexpr int channels = 3;

  int width = 0;
  int height = 0;
  std::vector<std::uint8_t> bytes;  // red, green and blue, row by row from the top
};

// From PNG, JPEG or binary PPM. Grey becomes colour, and transparent parts are laid over white.
Picture read_picture(const std::string& path);

// A failure leaves an earlier file at `path` as it was.
void write_png(const Picture& picture, const std::string& path);

// The peak signal-to-noise ratio, in decibels, over all channels.
double psnr(const Picture& found, const Picture& wanted);
