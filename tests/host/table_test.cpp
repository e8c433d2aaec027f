#include <nnlayers/io/split.hpp>
#include <nnlayers/io/standardiser.hpp>
#include <nnlayers/io/table.hpp>

#include <cmath>

#include "io/files.hpp"

namespace table_test {
namespace {

using Values = std::vector<float>;
using Labels = std::vector<std::string>;

constexpr const char* fruit = "mass,colour,kind\n1.5,red,plum\n20,green,apple\n-3.25,red,apple\n";

nn::Table<> read(std::string_view text, const nn::CsvOptions& options = {.targets = {-1}}) {
  return nn::read_csv(bytes(text), options);
}

}  // namespace

TEST_CASE("a table reads alike however it was saved") {
  for (const char* text : {
           fruit,
           "\xef\xbb\xbfmass,colour,kind\r\n1.5,red,plum\r\n20,green,apple\r\n-3.25,red,apple",
           "mass,colour,kind\r1.5,red,plum\r20,green,apple\r-3.25,red,apple\r",
           "mass;colour;kind\n1,5;red;plum\n20;green;apple\n-3,25;red;apple\n",
           "mass\tcolour\tkind\n1.5\tred\tplum\n+2e1\tgreen\tapple\n-3.25\tred\tapple\n",
           "\"mass\",\"colour\",\"kind\"\n\"1,5\",\"red \",plum\n20, green ,apple\n\"-3,25\",red,apple\n",
           "\nmass,colour,kind\n\n1.5,red,plum\n,,\n20,green,apple\n  \n-3.25,red,apple\n\n",
           "Fruit, weighed\n\nmass;colour;kind\n1.5;red;plum\n20;green;apple\n-3.25;red;apple\n",
           "Fruit of 2024,,\nmass,colour,kind\n1.5,red,plum,\n20,green,apple,\n-3.25,red,apple,\n",
           ",mass,colour,kind\n0,1.5,red,plum\n1,20,green,apple\n2,-3.25,red,apple\n",
           "1.5,red,plum\n20,green,apple\n-3.25,red,apple\n",
           "1,5;red;plum;\n20;green;apple;\n-3,25;red;apple;\n",
       }) {
    CAPTURE(std::string(text));
    const auto table = read(text);
    CHECK(table.inputs.shape == nn::Shape{3, 3});
    CHECK(table.inputs.values == Values{1.5, 0, 1, 20, 1, 0, -3.25, 0, 1});
    CHECK(table.targets.values == Values{1, 0, 0});
    CHECK(table.schema.targets.at(0).labels == Labels{"apple", "plum"});
  }
}

TEST_CASE("columns are chosen by name or position") {
  const auto table = read(fruit, {.targets = {"mass"}, .inputs = {2, "colour"}});
  CHECK(table.inputs.values == Values{0, 1, 0, 1, 1, 0, 1, 0, 1, 0, 0, 1});
  CHECK(table.targets.values == Values{1.5, 20, -3.25});
  CHECK(read(fruit, {.ignore = {1, 2}}).inputs.values == Values{1.5, 20, -3.25});
  CHECK(read("a,b\n7,1\n3,2\n", {.targets = {0}, .labels = {"a"}}).targets.values == Values{1, 0});
  CHECK_REFUSED("no column named 'size': line 1 names 'mass', 'colour'", read(fruit, {.targets = {"size"}}));
  CHECK_REFUSED("position 3", read(fruit, {.targets = {3}}));
  CHECK_REFUSED("chosen twice", read(fruit, {.targets = {0}, .inputs = {"mass"}}));
  CHECK_REFUSED("names 'a' twice", read("a,a,b\n1,2,3\n"));
}

TEST_CASE("a bad cell is refused with its line and column, or dropped or filled on request") {
  const char* gaps = "x,tag,y\n1,\"two\nlines\",10\nNA,b,20\n5,,30\noops,b,40\n3,b,\n";
  CHECK_REFUSED("line 4, column 1 ('x'): 'NA' is a missing value", read(gaps));
  CHECK_REFUSED("line 3, column 2 ('y'): 'inf' is not a number", read("x,y\n1,2\n3,inf\n4,5\n"));
  CHECK_REFUSED("line 3, column 3: the row has 2 cells", read("a,b,c\n1,2,3\n4,5\n6,7,8\n"));
  CHECK_REFUSED("line 3, column 2", read("x,y\r\n1,2\r\n3,\r\n"));
  CHECK_REFUSED("too large", read("a,b\n1e300,1\n"));

  const auto dropped = read(gaps, {.targets = {"y"}, .missing = nn::Missing::drop});
  CHECK(dropped.inputs.values == Values{1, 0, 1});
  CHECK(dropped.dropped_rows == 4);

  // A row that is dropped for its last cell leaves no label behind, and a short row counts as dropped.
  const auto ragged = read("tag,y\nb,\na,1\na\nb,2\n", {.targets = {"y"}, .missing = nn::Missing::drop});
  CHECK(ragged.inputs.values == Values{1, 0, 0, 1});
  CHECK(ragged.dropped_rows == 2);

  const auto filled = read(gaps, {.targets = {"y"}, .missing = nn::Missing::fill});
  CHECK(filled.inputs.values == Values{1, 0, 1, 3, 1, 0, 5, 0, 0, 3, 1, 0});
  CHECK(filled.filled_cells == 3);
  CHECK(dropped.filled_cells == 0);
  CHECK(filled.lines == std::vector<nn::Index>{2, 4, 5, 6});

  // A word above the numbers is no label.
  const auto late = read("x,y\noops,1\n4,2\n6,3\n", {.targets = {"y"}, .missing = nn::Missing::fill});
  CHECK(late.inputs.values == Values{5, 4, 6});
}

TEST_CASE("an ambiguous table is refused with its cause, and read once that is settled") {
  const char* thousands = "a;b\n1,234;1\n5,678;2\n";
  CHECK_REFUSED("line 2, column 1 ('a'): '1,234' may hold", read(thousands));
  CHECK(read(thousands, {.targets = {1}, .format = {.decimal = ','}}).inputs.values ==
        Values{1.234F, 5.678F});
  CHECK(read("a;b\n0,125;1\n5,678;2\n").inputs.values == Values{0.125F, 5.678F});
  CHECK_REFUSED("decimal mark", read("a,b\n\"1,234\",0.5\n2,1\n", {.missing = nn::Missing::drop}));

  const char* numbered = "0,1,2\n5,6,7\n";
  CHECK_REFUSED("`header`", read(numbered));
  CHECK(read(numbered, {.format = {.header = true}}).inputs.values == Values{5, 6, 7});
  CHECK_REFUSED("`header`", read("oops,2\n3,4\n"));
  CHECK_REFUSED("`skip_lines`", read("1,,,\n1,2,3,4\n5,6,7,8\n"));

  CHECK_REFUSED("'12%' is not a plain number", read("a,b\n12%,1\n15%,2\n"));
  CHECK_REFUSED("also spelt", read("a,b\n1,Yes.\n2,yes\n"));
  CHECK(read("a,b\n1,A\n2,a\n", {.targets = {1}, .labels = {1}}).targets.values == Values{0, 1});
}

TEST_CASE("a file that is no table, or is past a limit, is refused") {
  using namespace std::string_literals;
  CHECK_REFUSED("UTF-16", read("\xff\xfex\0,\0y\0"s));
  CHECK_REFUSED("line 2, column 2 ('b'): 'caf\\xe9' is not UTF-8", read("a,b\n1,caf\xe9\n"));
  CHECK_REFUSED("line 2, column 2: a quotation mark", read("a,b\n1,\"open\n2,x\n"));
  CHECK_REFUSED("no whole rows", read("a,b\n"));
  CHECK_REFUSED("no rows", read("\n\n"));
  CHECK_REFUSED("limit of 1048576 bytes", read("a,b\n1," + std::string(1 << 21, 'x')));
  CHECK_REFUSED("limit of 65536 columns", read(std::string(1 << 17, ',') + "1"));
  std::string names = "name,y\n";
  for (int row = 0; row < 5000; ++row) names += "n" + std::to_string(row) + ",1\n";
  CHECK_REFUSED("over 4096 different labels", read(names));
}

// Each file ends in a fault, which a reader that went on would report instead.
TEST_CASE("a file is refused where it passes a limit, and not at its end") {
  const auto rows = [](int count, int labels) {
    std::string text = "name,y\n";
    for (int row = 0; row < count; ++row) text += "n" + std::to_string(row % labels) + ",1\n";
    return text;
  };
  const std::string fault = "a\"b,1\n";
  CHECK_REFUSED("limit of 65536 columns", read(std::string(1 << 18, ',') + fault));
  CHECK_REFUSED("over 4096 different labels", read(rows(9000, 4097) + fault));
  const std::string long_file = rows(1'060'000, 4096) + fault;
  CHECK_REFUSED("rows of 4097 values are past the limit of 4294967296", read(long_file));
  const auto schema = nn::read_csv(bytes(rows(4096, 4096)), {.targets = {1}}).schema;
  CHECK_REFUSED("rows of 4096 values are past the limit", nn::read_new_rows(bytes(long_file), schema));
  std::string mostly_numbers = rows(9000, 5000);
  for (int row = 0; row < 9000; ++row) mostly_numbers += "2,1\n";
  CHECK(read(mostly_numbers, {.targets = {1}, .missing = nn::Missing::drop}).inputs.values ==
        Values(9000, 2));
  for (const auto missing : {nn::Missing::drop, nn::Missing::fill}) {
    CHECK_REFUSED("over 4096 different labels",
                  read(rows(25000, 4097) + fault, {.targets = {1}, .missing = missing}));
    CHECK_REFUSED("rows of 4097 values are past the limit",
                  read(long_file, {.targets = {1}, .missing = missing}));
  }
  // A target's labels take one column.
  CHECK_REFUSED("a quotation mark", nn::read_csv(bytes(long_file), {.targets = {0}}));
}

TEST_CASE("a line may end at any length, and counts once") {
  for (const std::size_t length : {65534, 65535, 65536, 65537, 200000}) {
    const std::string line = "1," + std::string(length - 3, ' ') + "2\r\n";
    const std::string text = std::string(line).append("a,b\r\n").append(line).append(line);
    const auto table = nn::read_csv(bytes(text), {.format = {.skip_lines = 1}});
    CHECK(table.inputs.values == Values{1, 2, 1, 2});
    CHECK(table.lines == std::vector<nn::Index>{3, 4});
  }
}

TEST_CASE("new rows are encoded as the first file's were") {
  const auto schema = nn::Schema::from_text(read(fruit).schema.to_text());
  for (const char* text :
       {"colour;id;mass\nred;x1;2,5\n", "2.5,red\n", "2.5,red,plum\n", "mass,colour,kind\n2.5,red,\n"}) {
    CAPTURE(std::string(text));
    CHECK(nn::read_new_rows(bytes(text), schema).inputs.values == Values{2.5, 0, 1});
  }
  const auto unknown = bytes("mass,colour\n,blue\n");
  CHECK(nn::read_new_rows(unknown, schema, {.missing = nn::Missing::fill}).inputs.values ==
        Values{static_cast<float>(18.25 / 3), 0, 0});
  CHECK_REFUSED("'blue' is not one of the labels 'green', 'red'",
                nn::read_new_rows(bytes("1,blue\n"), schema));
  CHECK_REFUSED("no column named 'colour'", nn::read_new_rows(bytes("mass,kind\n1,plum\n"), schema));
  CHECK_REFUSED("format version", nn::Schema::from_text(R"({"version": 2})"));
  CHECK_REFUSED("not from to_text", nn::Schema::from_text(R"({"version": 1, "inputs": 3})"));
}

TEST_CASE("a split deals each row once, the same way for the same seed") {
  nn::Array<nn::Label> numbers{{100, 2}, {}};
  for (int row = 0; row < 100; ++row) numbers.values.insert(numbers.values.end(), {row, -row});
  const nn::Split split(100, {.test_fraction = 0.25, .seed = 7});
  CHECK(split.test(numbers).shape == nn::Shape{25, 2});
  std::vector<int> times_dealt(100);
  for (const auto& part : {split.train(numbers), split.test(numbers)}) {
    for (nn::Index row = 0; row < part.rows(); ++row)
      ++times_dealt.at(static_cast<std::size_t>(-part.row(row)[1]));
  }
  CHECK(times_dealt == std::vector(100, 1));
  CHECK(split.test_rows() == nn::Split(100, {.test_fraction = 0.25, .seed = 7}).test_rows());
  CHECK(split.test_rows() != nn::Split(100, {.test_fraction = 0.25, .seed = 8}).test_rows());
  CHECK_REFUSED("100 rows but the split has 9", nn::Split(9).train(numbers));
  CHECK_REFUSED("test_fraction", nn::Split(9, {.test_fraction = 20}));
}

TEST_CASE("a standardiser survives a large mean, a constant column and being saved") {
  const nn::Array<double> rows{{2, 2}, {1e12 - 2, 5, 1e12 + 2, 5}};
  const auto scale = nn::Standardiser::from_text(nn::Standardiser(rows).to_text());
  CHECK(scale.apply(rows).values == std::vector<double>{-1, 0, 1, 0});
  CHECK(scale.undo(scale.apply(rows)).values == rows.values);
  CHECK(nn::Standardiser(nn::Array<double>{{2}, {0.3, 0.1 + 0.2}}).deviations().front() == 1);
  CHECK(nn::Standardiser(nn::Array<float>{{2}, {0.3F, std::nextafter(0.3F, 1.0F)}}).deviations().front() ==
        1);
  CHECK(nn::Standardiser(nn::Array<double>{{2}, {0x1p-60, 0x3p-60}}).deviations().front() == 0x1p-60);
  CHECK_REFUSED("width 1 but", scale.apply(nn::Array<float>{{1}, {0}}));
  CHECK_REFUSED("row 1, column 0", nn::Standardiser(nn::Array<float>{{2}, {0, std::stof("nan")}}));
}

}  // namespace table_test
