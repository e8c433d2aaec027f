// What our files add to safetensors: a format version, and a strict match between a file and a model.

#include <nnlayers/io/tensor_file.hpp>

#include <algorithm>
#include <set>

#include "numbers.hpp"
#include "safetensors.hpp"
#include "text.hpp"

namespace nnlayers {
namespace detail {
namespace {

constexpr const char* version_key = "nnlayers.version";
constexpr const char* version = "1";
constexpr const char* rule_key = "nnlayers.rule";

bool is_training(std::string_view name) { return name.starts_with(training_prefix); }

void require_distinct(const char* operation, const std::vector<Tensor>& tensors) {
  std::set<std::string_view> names;
  for (const Tensor& tensor : tensors) {
    require(names.insert(tensor.name).second, operation, "two layers both have the tensor ",
            in_quotes(tensor.name));
  }
}

// Other programs' files have no version.
Safetensors parse_known_version(const Input& input) {
  Safetensors file = parse_safetensors(input);
  if (const auto found = file.metadata.extract(version_key); found && found.mapped() != version) {
    input.fail("its format version is ", in_quotes(found.mapped()), " but this nnlayers reads up to ",
               version);
  }
  return file;
}

// The first difference between the file's tensors and those wanted, or nothing.
std::string find_mismatch(const Safetensors& file, const std::vector<Tensor>& wanted) {
  std::set<std::string_view> names;
  for (const Tensor& tensor : wanted) {
    const auto found = file.tensors.find(tensor.name);
    if (found == file.tensors.end()) return "tensor " + in_quotes(tensor.name) + " is missing";
    if (found->second.shape != tensor.shape) {
      return "tensor " + in_quotes(tensor.name) + " has shape " + shape_text(found->second.shape) + ", not " +
             shape_text(tensor.shape);
    }
    names.insert(tensor.name);
  }
  for (const auto& entry : file.tensors) {
    if (!names.contains(entry.first)) return "tensor " + in_quotes(entry.first) + " is extra";
  }
  return "";
}

void require_match(const Input& input, const Safetensors& file, const std::vector<Tensor>& wanted) {
  const std::string mismatch = find_mismatch(file, wanted);
  if (mismatch.empty()) return;
  const auto describe = [](std::string_view name, const Shape& shape) {
    return in_quotes(name) + " " + shape_text(shape);
  };
  input.fail(
      mismatch, "\n  the file has:    ",
      listing(file.tensors, [&](const auto& entry) { return describe(entry.first, entry.second.shape); }),
      "\n  the model wants: ",
      listing(wanted, [&](const Tensor& tensor) { return describe(tensor.name, tensor.shape); }),
      mismatch.ends_with("missing") ? "\n  .layers maps other layer names" : "");
}

void require_rule(const Input& input, Safetensors& file, const std::vector<Tensor>& wanted,
                  std::string_view rule) {
  const auto saved = file.metadata.extract(rule_key);
  // The first checkpoints named no rule. Only its author knows which moments suit a user's.
  if (!saved || rule.empty() || rule == users_rule || saved.mapped() == rule) return;
  const std::string mismatch = find_mismatch(file, wanted);
  input.fail("it is a checkpoint of the rule ", in_quotes(saved.mapped()), ", not ", in_quotes(rule),
             mismatch.empty() ? "" : ", and " + mismatch, "; to change the rule, load it into the network");
}

// Integers are never weights: a quantised tensor means nothing without its scale.
NumberFormat format_of(const Input& input, const Tensor& wanted, const std::string& type) {
  const bool counts = wanted.type == TensorType::i64;
  if (counts && type == "I64") return {NumberFormat::signed_integer, 8};
  if (!counts && type == "F16") return {NumberFormat::floating, 2};
  if (!counts && type == "BF16") return {NumberFormat::brain_float, 2};
  if (!counts && type == "F32") return {NumberFormat::floating, 4};
  if (!counts && type == "F64") return {NumberFormat::floating, 8};
  input.fail("tensor ", in_quotes(wanted.name), " has type ", in_quotes(type), ", not ",
             counts ? "I64" : "F16, BF16, F32 or F64");
}

// A stored tensor whose type, size and numbers have been found to suit a wanted one.
class Filling {
 public:
  Filling(const Input& input, const Tensor& wanted, const StoredTensor& stored)
      : input_(input),
        wanted_(wanted),
        subject_("tensor " + in_quotes(wanted.name)),
        format_(format_of(input, wanted, stored.type)),
        data_(stored.data) {
    const std::size_t needed = count_elements(input, stored.shape) * format_.bytes;
    input.require(data_.size() == needed, subject_, " has ", data_.size(), " bytes but ", stored.type,
                  " of shape ", shape_text(stored.shape), " needs ", needed);
    const bool narrows = wanted.type == TensorType::f32 && format_.bytes > sizeof(f32);
    if (narrows) decode_into(nullptr);
  }

  void fill() const { decode_into(wanted_.data); }

 private:
  void decode_into(void* to) const {
    switch (wanted_.type) {
      case TensorType::f32:
        return decode(input_, subject_, format_, data_, static_cast<f32*>(to));
      case TensorType::f64:
        return decode(input_, subject_, format_, data_, static_cast<f64*>(to));
      case TensorType::i64:
        return decode(input_, subject_, format_, data_, static_cast<Index*>(to));
    }
  }

  const Input& input_;
  const Tensor& wanted_;
  std::string subject_;
  NumberFormat format_;
  std::string_view data_;
};

StoredTensor as_stored(const Tensor& tensor) {
  std::size_t bytes = tensor.type == TensorType::f32 ? 4 : 8;
  for (const Index size : tensor.shape) bytes *= static_cast<std::size_t>(size);
  const char* type = tensor.type == TensorType::f32 ? "F32" : tensor.type == TensorType::f64 ? "F64" : "I64";
  return {type, tensor.shape, {static_cast<const char*>(tensor.data), bytes}};
}

}  // namespace

void write_tensors(const std::string& path, const std::vector<Tensor>& tensors, const Metadata& metadata,
                   std::string_view rule) {
  require_distinct("save", tensors);
  const auto require_utf8 = [](std::string_view text) {
    if (!is_utf8(text)) fail("save", "names and metadata must be UTF-8, but ", in_quotes(text), " is not");
  };
  for (const auto& [key, value] : metadata) {
    require_utf8(key);
    require_utf8(value);
  }
  Safetensors file{{}, metadata};
  for (const char* key : {version_key, rule_key}) {
    require(!metadata.contains(key), "save", "the metadata key '", key, "' is reserved");
  }
  file.metadata.emplace(version_key, version);
  if (!rule.empty()) file.metadata.emplace(rule_key, rule);
  for (const Tensor& tensor : tensors) {
    require_utf8(tensor.name);
    file.tensors.emplace(tensor.name, as_stored(tensor));
  }
  write_safetensors(path, file);
}

Metadata read_tensors(const Source& source, std::vector<Tensor>& wanted, std::string_view rule) {
  require_distinct("load", wanted);
  return read_source("load", source, [&](const Input& input) {
    Safetensors file = parse_known_version(input);
    const auto stored_training = [](const auto& entry) { return is_training(entry.first); };
    if (std::ranges::any_of(wanted, [](const Tensor& each) { return is_training(each.name); })) {
      input.require(std::ranges::any_of(file.tensors, stored_training),
                    "it is not a checkpoint: it has no training state, so load it into the network");
    } else {
      std::erase_if(file.tensors, stored_training);
    }
    std::set<int> groups{0};
    for (const Tensor& tensor : wanted) {
      if (file.tensors.contains(tensor.name)) groups.insert(tensor.group);
    }
    std::erase_if(wanted, [&](const Tensor& each) { return !groups.contains(each.group); });
    require_rule(input, file, wanted, rule);
    require_match(input, file, wanted);
    std::vector<Filling> fillings;
    fillings.reserve(wanted.size());
    for (const Tensor& tensor : wanted) fillings.emplace_back(input, tensor, file.tensors.at(tensor.name));
    for (const Filling& filling : fillings) filling.fill();
    return std::move(file.metadata);
  });
}

}  // namespace detail

Metadata read_metadata(const Source& source) {
  return detail::read_source("read_metadata", source, [](const detail::Input& input) {
    Metadata metadata = detail::parse_known_version(input).metadata;
    metadata.erase(detail::rule_key);
    return metadata;
  });
}

}  // namespace nnlayers
