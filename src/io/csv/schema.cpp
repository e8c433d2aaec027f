#include <algorithm>

#include <nnlayers/io/table.hpp>

#include "../json.hpp"

namespace nnlayers {

// Saved files hold these field names. Changing one takes a new record version.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Column, name, position, labels, mean)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Schema, inputs, targets, file_columns)

namespace {

// These fields are optional, and hold the character's code: a delimiter need not be valid UTF-8.
void write_character(detail::Json& record, const char* field, std::optional<char> character) {
  if (character) record[field] = static_cast<unsigned char>(*character);
}

std::optional<char> read_character(const detail::Json& record, const char* field) {
  if (!record.contains(field)) return {};
  return static_cast<char>(record[field].get_ref<const detail::Json::number_unsigned_t&>());
}

}  // namespace

std::string Schema::to_text() const {
  detail::Json record = *this;
  write_character(record, "delimiter", delimiter);
  write_character(record, "decimal", decimal);
  return detail::record_text(std::move(record));
}

Schema Schema::from_text(std::string_view text) {
  constexpr const char* operation = "Schema::from_text";
  Schema schema;
  detail::read_record(operation, text, [&](const detail::Json& record) {
    record.get_to(schema);
    schema.delimiter = read_character(record, "delimiter");
    schema.decimal = read_character(record, "decimal");
  });
  detail::require(schema.decimal.value_or('.') == '.' || schema.decimal == ',', operation,
                  "the decimal mark must be '.' or ','");
  for (const Column& column : schema.inputs) {
    detail::require(std::ranges::is_sorted(column.labels), operation, "the labels of column ",
                    column.position, " are not sorted");
  }
  return schema;
}

}  // namespace nnlayers
