#include <clocale>
#include <limits>
#include <locale>

#include <nnlayers/nnlayers.hpp>

#include "io/files.hpp"

namespace text_files_test {
namespace {

nn::History two_epochs() { return {{1, 0.5, 0.75, 0, 2}, {2, 0.25, {}, 1000, 1.5}}; }

struct DecimalComma : std::numpunct<char> {
  char do_decimal_point() const override { return ','; }
  char do_thousands_sep() const override { return '.'; }
  std::string do_grouping() const override { return "\3"; }
};

}  // namespace

TEST_CASE("a history's CSV has a row an epoch, and its label stays text") {
  const Scratch scratch;
  nn::save_csv(two_epochs(), scratch / "history", {.label = "=A1,\"b\""});
  CHECK(contents(scratch / "history") ==
        "label,epoch,loss,validation_loss,skipped_steps,seconds\n"
        "\"'=A1,\"\"b\"\"\",1,0.5,0.75,0,2\n"
        "\"'=A1,\"\"b\"\"\",2,0.25,,1000,1.5\n");
  CHECK(nn::csv_cell("-1") == "-1");
  CHECK(nn::csv_cell("-1+A1") == "'-1+A1");
  CHECK(nn::csv_cell(" @a") == "\"' @a\"");
}

TEST_CASE("a loss curve spans its plot, and its label stays text") {
  const Scratch scratch;
  nn::save_svg({{1, 9, {}}, {2, 0, {}}}, scratch / "curve", {.label = "</text><a>&\1"});
  const std::string svg = contents(scratch / "curve");
  check_has(svg, "points='72.0,64.0 616.0,348.0 '");
  check_has(svg, ">&#60;/text&#62;&#60;a&#62;&#38; </text>");
  CHECK_REFUSED("UTF-8", nn::save_svg(two_epochs(), scratch / "curve", {.label = "\xff"}));
  CHECK_REFUSED("no finite loss", nn::save_svg({}, scratch / "curve"));
}

TEST_CASE("a loss curve has finite coordinates whatever the losses") {
  const Scratch scratch;
  constexpr double infinity = std::numeric_limits<double>::infinity();
  for (const double loss :
       {0.0, 1e-320, 1.0, -5.0, 1e299, infinity, std::numeric_limits<double>::quiet_NaN()}) {
    for (const double other : {0.0, 1.0, 1e-30}) {
      nn::save_svg({{1, loss, other}}, scratch / "curve");
      const std::string svg = contents(scratch / "curve");
      CHECK((svg.find("nan") == std::string::npos && svg.find("inf") == std::string::npos));
    }
  }
}

TEST_CASE("export refuses what would not compile") {
  const Scratch scratch;
  auto net = nn::build<nn::Mlp<nn::Relu, 1, 1>>(nn::Cpu{});
  for (const char* name : {"", "2fast", "int", "a{}"}) {
    CHECK_REFUSED("cannot name", nn::export_header(net, scratch / "net.hpp", {.name = name}));
  }
  for (const char* name : {"exp", "tanh", "y0", "random", "size_t", "NAN"}) {
    CHECK_REFUSED("<cmath> has that name", nn::export_header(net, scratch / "net.hpp", {.name = name}));
  }
  net.set_parameters(std::vector{0.0F, std::numeric_limits<float>::infinity()});
  CHECK_REFUSED("parameter 1 is inf", nn::export_header(net, scratch / "net.hpp"));
  CHECK(scratch.file_count() == 0);
}

// tests/io/decimal-comma runs this again with such a C locale in the environment.
TEST_CASE("the locale changes no file") {
  const Scratch scratch;
  const auto everything = [&] {
    const auto net = nn::build<nn::Mlp<nn::LeakyRelu, 1, 1000, 1>>(nn::Cpu{});
    const auto table = nn::read_csv(bytes("a,b\n1.5,1000\n2,2.25\n"));
    const nn::Standardiser scale = nn::Standardiser::from_text(nn::Standardiser(table.inputs).to_text());
    nn::save(net, scratch / "net",
             {.metadata = {{"scale", scale.to_text()}, {"schema", table.schema.to_text()}}});
    nn::export_header(net, scratch / "header");
    nn::save_csv(two_epochs(), scratch / "history");
    nn::save_svg(two_epochs(), scratch / "curve");
    std::string all;
    for (const char* name : {"net", "header", "history", "curve"}) all += contents(scratch / name);
    return all;
  };
  const std::string classic = everything();
  std::locale::global(std::locale(std::locale::classic(), new DecimalComma));
  std::setlocale(LC_ALL, "");
  const bool same = everything() == classic;
  std::locale::global(std::locale::classic());
  CHECK(same);
}

}  // namespace text_files_test
