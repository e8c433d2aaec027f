// Times each operation on batches, and gives its speed as a share of a device-to-device copy's. It prints
// CSV, which torch_operations.py sets beside PyTorch's times.

#include <cstdio>

#include "../operation_table.hpp"
#include "timing.cuh"

namespace {

// Operands that lie packed, as columns of a wider matrix with an odd stride, or transposed.
enum Lying { packed, strided, transposed };
constexpr const char* lying_names[] = {"packed", "strided", "transposed"};

template <class T, class Device>
class Memory {
 public:
  Memory(const nn::Cuda& cuda, const Device& device, Index rows, Index columns)
      : rows_(rows),
        columns_(columns),
        a_(random(cuda, device, 1)),
        b_(random(cuda, device, 2)),
        result_(random(cuda, device, 3)) {}

  bench::Operands<T, Device> operands(Lying way) {
    const auto laid = [&](nn::Batch<T, 1, Device>& x) {
      if (way == transposed) return nn::dynamic_view(x.device(), x.data(), rows_, columns_, 1, rows_);
      return nn::dynamic_view(x.device(), x.data(), rows_, columns_,
                              way == strided ? columns_ + 1 : columns_);
    };
    return {laid(a_), laid(b_), b_.data(), result_.data()};
  }

  std::vector<float> result() const { return nn::download(nn::convert<float>(result_)); }

 private:
  nn::Batch<T, 1, Device> random(const nn::Cuda& cuda, const Device& device, unsigned seed) const {
    auto values = nn::convert<T>(random_batch<1>(cuda, rows_ * (columns_ + 1), seed));
    if constexpr (std::is_same_v<Device, nn::Cuda>) {
      return values;
    } else {
      return nn::upload<1>(device, nn::download(values));
    }
  }

  Index rows_, columns_;
  nn::Batch<T, 1, Device> a_, b_, result_;
};

// Each operation must first agree with the CPU's. Indices, read as f32, are tiny numbers, so the tests check
// those.
void verify(const nn::Cuda& device) {
  const auto on_cpu = bench::operation_table<float, nn::Cpu>();
  const auto on_gpu = bench::operation_table<float, nn::Cuda>();
  for (std::size_t i = 0; i < on_gpu.size(); ++i) {
    for (const Lying way : {packed, strided, transposed}) {
      Memory<float, nn::Cpu> wanted(device, nn::Cpu{}, 4099, 64);
      Memory<float, nn::Cuda> found(device, device, 4099, 64);
      on_cpu[i].run(wanted.operands(way));
      on_gpu[i].run(found.operands(way));
      require_agreement(on_gpu[i].name, found.result(), wanted.result(), 1e-5);
    }
  }
}

template <class T>
void time_all(const nn::Cuda& device, const char* type, Index rows, Index columns) {
  Memory<T, nn::Cuda> memory(device, device, rows, columns);
  const auto plain = memory.operands(packed);
  const double copy_time = time_replays(device, [&](int) {
    nn::copy(nn::view<1>(device, plain.y().data(), rows * columns),
             nn::view<1>(device, plain.a.data(), rows * columns));
  });
  for (const auto& operation : bench::operation_table<T, nn::Cuda>()) {
    for (const Lying way : {packed, strided, transposed}) {
      const auto operands = memory.operands(way);
      const double time = time_replays(device, [&](int) { operation.run(operands); });
      std::printf("%s,%lld,%lld,%s,%s,%.2f,%.3f\n", type, static_cast<long long>(rows),
                  static_cast<long long>(columns), operation.name, lying_names[way], time,
                  operation.traffic / 2 * copy_time / time);
    }
  }
}

}  // namespace

int main() try {
  const nn::Cuda device;
  verify(device);
  std::puts("type,rows,columns,operation,lying,microseconds,of_copy");
  time_all<nn::f32>(device, "f32", 1048576, 64);
  time_all<nn::f16>(device, "f16", 1048576, 64);
  time_all<nn::f32>(device, "f32", 32768, 2048);
  time_all<nn::f32>(device, "f32", 128, 64);
} catch (const nn::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
