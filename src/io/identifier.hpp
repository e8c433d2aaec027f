#pragma once

#include <string>

namespace nnlayers::detail {

// Throws unless a header that includes <cmath> can have a global namespace of this name.
void require_namespace_name(const char* operation, const std::string& name);

}  // namespace nnlayers::detail
