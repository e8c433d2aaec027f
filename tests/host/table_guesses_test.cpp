// What the CSV reader works out for itself: it is right, or it names the cause of its doubt.

#include <nnlayers/io/table.hpp>

#include "io/files.hpp"

namespace {

using Values = std::vector<float>;
using enum nn::Missing;

nn::Table<> read(std::string_view text, nn::Missing missing = refuse, const nn::CsvFormat& format = {}) {
  return nn::read_csv(bytes(text), {.targets = {-1}, .missing = missing, .format = format});
}

nn::Schema schema_of(std::string_view text) { return nn::Schema::from_text(read(text).schema.to_text()); }

Values new_rows(std::string_view text, const nn::Schema& schema, const nn::CsvFormat& format = {}) {
  return nn::read_new_rows(bytes(text), schema, {.missing = fill, .format = format}).inputs.values;
}

}  // namespace

TEST_CASE("a number that is not written plainly is never dropped or filled") {
  for (const std::string cell : {"1,234.50", "1.234,50", "1 234,50", "1'234", "1,234,567", "(5.0)", "−5.0",
                                 "–5", "5-", "$5", "-$5", "($5)", "₹5", "USD 5", "R$ 5", "12%", "<5"}) {
    CAPTURE(cell);
    const std::string input = "a;y\n1;2\n" + cell + ";3\n4;5\n";
    const std::string cause = "line 3, column 1 ('a'): '" + cell + "' is not a plain number";
    for (const nn::Missing missing : {refuse, drop, fill}) {
      CHECK_REFUSED(cause, read(input, missing));
      CHECK_REFUSED("not a plain number", read("a;y\n1;2\n3;" + cell + "\n4;5\n", missing));
    }
    CHECK(error_from([&] { read(input); }).find("drop") == std::string::npos);
    CHECK_REFUSED(cause, new_rows(input, schema_of("a;y\n1;2\n")));
    CHECK(read(input, drop, {.missing_marks = {cell}}).dropped_rows == 1);
  }
  for (const std::string cell : {"#DIV/0!", "Err:502", "x1", "-", "see note 2"}) {
    CAPTURE(cell);
    CHECK(read("a;y\n1;2\n" + cell + ";3\n4;5\n", drop).inputs.values == Values{1, 4});
  }
}
