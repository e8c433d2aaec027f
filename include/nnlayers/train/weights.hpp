#pragma once

#include <cstddef>

#include <nnlayers/core/transfer.hpp>
#include <nnlayers/layers/initialise.hpp>

namespace nnlayers::detail {

// A network's parameters and buffers, on its device.
template <class R, class Device>
struct Weights {
  Weights(const Device& device, const Extent& sizes)
      : extent(sizes), parameters(device, sizes.parameters), block(device, Buffers<R>::bytes(sizes)) {}

  Weights(const Device& device, const HostWeights<R>& host) : Weights(device, host.extent) { assign(host); }

  Weights clone() const {
    Weights copied(parameters.device(), extent);
    copied.assign(*this);
    return copied;
  }

  void assign(const Weights& other) {
    copy(parameters, other.parameters);
    copy(block, other.block);
  }

  void assign(const HostWeights<R>& host) {
    upload_elements(parameters.device(), parameters.data(), host.parameters.data(), host.parameters.size());
    upload_elements(block.device(), block.data(), host.block.data(), host.block.size());
  }

  // These two wait for the device. The first leaves the parameters unset.
  HostWeights<R> buffers_to_host() const {
    HostWeights<R> host(extent);
    download_into(block.device(), host.block.data(), block.matrix());
    return host;
  }

  HostWeights<R> to_host() const {
    HostWeights<R> host = buffers_to_host();
    download_into(parameters.device(), host.parameters.data(), parameters.matrix());
    return host;
  }

  Buffers<R> buffers() { return Buffers<R>::in(block.data(), extent); }

  Extent extent;
  Batch<R, 1, Device> parameters;
  Batch<std::byte, 1, Device> block;
};

}  // namespace nnlayers::detail
