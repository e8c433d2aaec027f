// What the CSV reader works out for itself: it is right, or it names the cause of its doubt.

#include <random>

#include <nnlayers/io/table.hpp>

#include "io/files.hpp"

namespace table_guesses_test {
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

TEST_CASE("the first file's decimal mark settles new rows that leave it in doubt") {
  const nn::Schema commas = schema_of("a;b;y\n1,5;2,25;3\n1200;5;6\n");
  CHECK(new_rows("a;b\n1,125;5\n", commas) == Values{1.125, 5});
  CHECK(new_rows("a;b\n1.125;0.5\n", commas) == Values{1.125, 0.5});
  CHECK(new_rows("a,b\n1.125,5\n", commas) == Values{1.125, 5});
  CHECK(new_rows("a;b\n1.125;5\n", commas, {.decimal = '.'}) == Values{1.125, 5});
  for (const char* text : {"a;b\n1.200;5\n", "a\tb\n1.200\t5\n", "a,b\n\"1,200\",5\n"})
    CHECK_REFUSED("`decimal`", new_rows(text, commas));

  const nn::Schema points = schema_of("a;b;y\n1.5;2;3\n");
  CHECK(new_rows("a;b\n1.125;5\n", points) == Values{1.125, 5});
  CHECK_REFUSED("`decimal`", new_rows("a;b\n1,125;5\n", points));
  CHECK_REFUSED("`decimal`", new_rows("a;b\n1.125;5\n", schema_of("a;b;y\n1;2;3\n")));
}

TEST_CASE("a schema that was saved with no delimiter or decimal mark opens whole") {
  const std::string saved =
      R"({"file_columns":3,"inputs":[{"labels":[],"mean":600.75,"name":"a","position":0},)"
      R"({"labels":[],"mean":3.625,"name":"b","position":1}],)"
      R"("targets":[{"labels":[],"mean":4.5,"name":"y","position":2}],"version":1})";
  const auto schema = nn::Schema::from_text(saved);
  CHECK(schema.to_text() == saved);
  CHECK(new_rows("b;a\n2,5;\n", schema) == Values{600.75, 2.5});
  CHECK_REFUSED("`decimal`", new_rows("a;b\n1,125;5\n", schema));
  CHECK_REFUSED("decimal mark", nn::Schema::from_text(R"({"decimal":120,)" + saved.substr(1)));
  CHECK_REFUSED("not from to_text", nn::Schema::from_text(R"({"delimiter":1e300,)" + saved.substr(1)));
}

TEST_CASE("one column of decimal commas is not cut in two") {
  const nn::Schema commas = schema_of("a;y\n1,5;3\n2,5;6\n");
  for (const char* text : {"a\n1,5\n2,5\n", "1,5\n2,5\n", "a\n1,500\n2,500\n", "1,5;3\n2,5;6\n",
                           "a,y\n1.5,3\n2.5,6\n", "1.5,3\n2.5,6\n", "a\n1.5\n2.5\n"}) {
    CAPTURE(std::string(text));
    CHECK(new_rows(text, commas) == Values{1.5, 2.5});
  }
  CHECK(new_rows("1,5\n3\n4\n", commas) == Values{1.5, 3, 4});
  CHECK(new_rows("a,y\n1,5\n2,5\n", commas) == Values{1, 2});
  CHECK(new_rows("a, mm\n1,5\n", schema_of("a, mm;y\n1;3\n2;6\n")) == Values{1.5});
  CHECK_REFUSED("line 1: '1.234,5' may be one number or two cells", new_rows("1.234,5\n", commas));

  const nn::Schema points = schema_of("a,y\n1.5,3\n");
  CHECK(new_rows("a\n1,5\n2,5\n", points) == Values{1.5, 2.5});
  CHECK(new_rows("1,5\n2,5\n", points) == Values{1, 2});

  const nn::Schema unsettled = schema_of("a;y\n1;3\n");
  CHECK_REFUSED("`decimal` or `delimiter`", new_rows("1,5\n2,5\n", unsettled));
  CHECK(new_rows("1,5\n2,5\n", unsettled, {.decimal = ','}) == Values{1.5, 2.5});
  CHECK(new_rows("1,5\n2,5\n", unsettled, {.delimiter = ','}) == Values{1, 2});
  CHECK_REFUSED("`decimal` or `delimiter`", nn::read_csv(bytes("a\n1,5\n2,5\n")));
  CHECK(nn::read_csv(bytes("1,5\n2,5\n")).inputs.shape == nn::Shape{2, 2});
}

TEST_CASE("a header that lacks the schema's names is not read as a new row") {
  const nn::Schema words = schema_of("colour,size,y\nred,big,1\nblue,small,2\n");
  for (const char* text : {"Size,Colour\nbig,red\n", "Farbe,Format\nred,big\n", "C,S,Y\nred,big,1\n"}) {
    CAPTURE(std::string(text));
    CHECK_REFUSED("'colour'", new_rows(text, words));
  }
  CHECK(new_rows("red,huge\n", words) == Values{0, 1, 0, 0});
  CHECK(new_rows("NA,NA\nred,big\n", words) == Values{0, 0, 0, 0, 0, 1, 1, 0});
  CHECK_REFUSED("`header`", new_rows("pink,huge\n", words));
  CHECK(new_rows("pink,huge\n", words, {.header = false}) == Values{0, 0, 0, 0});

  const nn::Schema unnamed = schema_of("red,1,1\nblue,3,2\n");
  CHECK(new_rows("colour,size\nred,5\n", unnamed) == Values{0, 1, 5});
  CHECK_REFUSED("`header`", new_rows("red,oops\nblue,5\n", unnamed));
}

TEST_CASE("a first row with cells missing is not lost as a title or a header") {
  const nn::Schema schema = schema_of("kind,a,b,c,y\nx,1,2,3,1\nz,3,4,5,2\n");
  CHECK(new_rows("x,,,\nz,4,5,6\n", schema) == Values{1, 0, 2, 3, 4, 0, 1, 4, 5, 6});
  CHECK(new_rows("New rows\nx,1,,\nz,4,5,6\n", schema) == Values{1, 0, 1, 3, 4, 0, 1, 4, 5, 6});
  CHECK(new_rows("x,,,\nkind,a,b,c\nz,4,5,6\n", schema) == Values{0, 1, 4, 5, 6});
  for (const char* text : {"new,,,\nz,4,5,6\n", "NA,,,\nz,4,5,6\n"}) {
    CHECK_REFUSED("line 1 may be a title or a row", new_rows(text, schema));
    CHECK(new_rows(text, schema, {.skip_lines = 0}) == Values{0, 0, 2, 3, 4, 0, 1, 4, 5, 6});
  }
  CHECK_REFUSED("`skip_lines`", read("red,,,\nblue,5,6,7\nred,2,3,4\n", fill));
  CHECK(read("Report,,\nred,1,2\nblue,3,4\nred,5,6\nblue,7,8\n").targets.values == Values{2, 4, 6, 8});
  CHECK_REFUSED("`header`", read("green,,yes\nblue,5,no\nred,2,maybe\n", fill));
  CHECK_REFUSED("`header`", read("1,234.50;yes\n950.25;no\n12.5;no\n", drop));
}

TEST_CASE("a title of several cells is not the header") {
  const std::string rows = "1,2,3,u\n4,5,6,v\n7,8,9,u\n";
  const std::string headed = "\na,b,c,y\n" + rows;
  for (const std::string title :
       {"Survey,,,page one", "Report,,2024-01-05,", "Sales, north, 2024", ",,,page one",
        "Report\nBy,me,,today\n,,,", "From A, B, C, D, and E", "Size,,Weight,"}) {
    CAPTURE(title);
    for (const nn::Missing missing : {refuse, drop}) {
      const auto table = read(title + headed, missing);
      CHECK(table.inputs.values == Values{1, 2, 3, 4, 5, 6, 7, 8, 9});
      CHECK(table.schema.inputs.at(0).name == "a");
      CHECK(table.dropped_rows == 0);
    }
  }
  CHECK(read("Sales report, 2024\na,b,y\n1,2,3\n4,5,6\n").inputs.values == Values{1, 2, 4, 5});
  CHECK(new_rows("New rows\na\n1,5\n", schema_of("a;y\n1;2\n")) == Values{1.5});
  for (const char* text : {"Survey,,,page one\n1,2,3,u\n4,5,6,v\n", "Survey,,,page one\na,b,c,y\nk,l,m,u\n",
                           "Sales report, 2024\na,y\n1,2\n", "Sales report, 2024\n1,2,3\n4,5,6\n"}) {
    CAPTURE(std::string(text));
    CHECK_REFUSED("`skip_lines`", read(text, drop));
  }
  CHECK_REFUSED("`skip_lines`", read("Survey,page one\na,y\n1,2\n3,4\n"));

  // Nor is a header a title for its empty headings, or for the units below it.
  CHECK(read("a,,b,y\n" + rows).inputs.values == Values{1, 3, 4, 6, 7, 9});
  CHECK(read("a,,,y\n" + rows, refuse, {.skip_lines = 0}).inputs.values == Values{1, 4, 7});
  CHECK(read(",a,b,y\nunit,mm,g,kind\n" + rows, drop).schema.inputs.at(0).name == "a");
}

TEST_CASE("a header of numbers is not read as data") {
  // Forty rows, where # is a fraction, % a count from 100 to 4,099 and @ one of two labels.
  const auto rows = [](std::string_view pattern) {
    std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed)
    std::string text;
    for (int row = 0; row < 40; ++row) {
      for (const char letter : pattern) {
        text += letter == '#'   ? "0." + std::to_string(10 + random() % 90)
                : letter == '%' ? std::to_string(100 + random() % 4000)
                                : std::string(1, letter == '@' ? "uv"[row % 2] : letter);
      }
      text += '\n';
    }
    return text;
  };
  for (const auto& [header, pattern] : {std::pair{"400,410,420,class", "#,#,#,@"},
                                        {"400,410,420,class", "%,%,%,@"},
                                        {"400,410,420", "%,%,%"},
                                        {"401.5,409.8,422.1", "#,#,#"},
                                        {"region,2020,2021", "@,#,#"},
                                        {"country,2021,2020", "c%,%,%"},
                                        {"region,2020", "@,#"},
                                        {",2020,2021", "@,%,%"},
                                        {"dose,1,5,20", "@,%,%,%"},
                                        {"1,2,3,4", "#,#,#,#"}}) {
    const std::string text = std::string(header) + "\n" + rows(pattern);
    CAPTURE(text);
    CHECK_REFUSED("line 1 may be a header or a row of data", read(text));
    CHECK(read(text, refuse, {.header = true}).inputs.rows() == 40);
    CHECK(read(rows(pattern)).inputs.rows() == 40);
  }
  CHECK_REFUSED("`header`", read("name,2020,2021\nx,1,2\nz,3,4\n"));
  CHECK_REFUSED("`header`", read("400,410,420,label\n0.1,0.2,0.3,a\n0.4,0.5,0.6,b\n"));

  for (const std::string& text :
       {"0,0,0\n" + rows("#,#,#"), "0,1\n" + rows("#,#"), "0.2,0.5,rare\n" + rows("#,#,@"),
        "900,0.5\n" + rows("#,#"), std::string("1,2,3\n4,5,6\n7,8,9\n"),
        std::string("2020,2021,a\n2018,2022,b\n")}) {
    CAPTURE(text);
    CHECK(read(text).lines.at(0) == 1);
  }
}

TEST_CASE("a title as full as the header is not dropped in its place") {
  const std::string table = "a,b,y\n1,2,u\n4,5,v\n";
  const std::string titled = "Survey,north,page one\n" + table;
  for (const nn::Missing missing : {refuse, drop, fill}) {
    CHECK_REFUSED("line 1 may be a title or the header", read(titled, missing));
    CHECK_REFUSED("`skip_lines`", read(titled, missing, {.header = true}));
    const std::string clean = read(table).schema.to_text();
    CHECK(read(titled, missing, {.skip_lines = 1}).schema.to_text() == clean);
    CHECK(nn::read_csv(bytes(titled), {.targets = {"y"}, .missing = missing}).schema.to_text() == clean);
  }
  const std::string units = "a,y\nmm,g\n1,2\n";
  CHECK(read(units, drop, {.skip_lines = 0}).dropped_rows == 1);
  CHECK(nn::read_csv(bytes(units), {.targets = {"y"}, .missing = drop}).dropped_rows == 1);
}

TEST_CASE("a last row of totals is not read as data") {
  const std::string table = "shop,a,y\nnorth,1.5,10\nsouth,2,20\nnorth,4,35\n";
  const auto clean = read(table);
  const auto is_clean = [&](const nn::Table<>& found) {
    return found.inputs.values == clean.inputs.values && found.targets.values == clean.targets.values &&
           found.schema.to_text() == clean.schema.to_text() && found.dropped_rows == 0;
  };
  for (const nn::Missing missing : {refuse, drop, fill}) {
    for (const char* last : {"Total,7.5,65", "\nTOTAL:,,65\n,,\n", ",Sum,65\n", "Grand Total,2.5,65\n"}) {
      CAPTURE(std::string(last));
      CHECK(is_clean(read(table + last, missing)));
    }
    for (const char* last : {"Total,7,60\n", "Average,2.5,21.7\n", "Gesamt,7.5,65\n", ",7.5,65\n"}) {
      CAPTURE(std::string(last));
      CHECK_REFUSED("line 5 may be a row of totals", read(table + last, missing));
      CHECK(is_clean(read(table + last, missing, {.footer_rows = 1})));
    }
  }
  const std::string totalled = table + "Total,7.5,65\n";
  CHECK(new_rows(totalled, clean.schema) == clean.inputs.values);
  CHECK(nn::read_csv(bytes(totalled), {.ignore = {"shop"}}).inputs.rows() == 3);
  CHECK(read(totalled, refuse, {.footer_rows = 0}).inputs.rows() == 4);
  CHECK(is_clean(read(totalled + "\r\nSource: tills\n\n", refuse, {.footer_rows = 2})));
  CHECK_REFUSED("leaves none", read(table, refuse, {.footer_rows = 4}));
  CHECK_REFUSED("negative", read(table, refuse, {.footer_rows = -1}));

  // A label may be spelt so, and a few numbers may add up by chance.
  const std::string knees = "kind,a,y\ntotal,1,1\npartial,2,2\ntotal,3,3\n";
  CHECK(read(knees).inputs.rows() == 3);
  CHECK(new_rows("kind,a\ntotal,5\n", schema_of(knees)) == Values{0, 1, 5});
  CHECK(read("a,y\n1,2\n3,4\n4,6\n").inputs.rows() == 3);
}

TEST_CASE("a footer of several rows is not read as data") {
  const std::string table = "shop,a,y\nnorth,1.5,10\nsouth,2,20\nnorth,4,35\n";
  for (const nn::Missing missing : {refuse, drop, fill}) {
    for (const char* footer : {"Total,7.5,65\nCount,3,3\n", "Total,7.5,65\n,,\nSource: tills,,\n",
                               "Total,7.5,65\nAverage,2.5,21.7\n", "Average,2.5,21.7\nTotal,7.5,65\n"}) {
      CAPTURE(std::string(footer));
      CHECK_REFUSED("line 5 may begin a footer", read(table + footer, missing));
      CHECK(read(table + footer, missing, {.footer_rows = 2}).targets.values == Values{10, 20, 35});
    }
  }
  CHECK(read("kind,a,y\nmean,1,1\nkind,2,2\nshy,5,7\n").inputs.rows() == 3);
}

TEST_CASE("one long column's sum shows a footer, whatever stands beside and below it") {
  std::string table = "a,y\n", doubling = table;
  for (int row = 1; row <= 20; ++row) {
    table += std::to_string(row) + ",3\n";
    doubling += std::to_string(1 << row) + ",3\n";
  }
  CHECK_REFUSED("line 22 may be a row of totals", read(table + "210,3\n"));
  CHECK_REFUSED("line 22 may begin a footer", read(table + "210,60\n10.5,3\n"));
  CHECK(read(table + "210,3\n", refuse, {.footer_rows = 0}).inputs.rows() == 21);
  CHECK(read(table + "200,3\n").inputs.rows() == 21);
  CHECK(read(doubling).inputs.rows() == 20);

  std::string counts = "visits,age,y\n";
  for (int row = 0; row < 14; ++row) counts += row == 12 ? "12,30,3\n" : "1,40,2\n";
  CHECK(read(counts).inputs.rows() == 14);
}

TEST_CASE("pandas's index and two numbered columns are not read as data") {
  const std::string saved = ",0,1\n0,0.5,1\n1,0.25,0\n2,0.75,1\n";
  CHECK_REFUSED("line 1 may be a header", nn::read_csv(bytes(saved), {.missing = drop}));
  CHECK(nn::read_csv(bytes(saved), {.targets = {"1"}}).inputs.values == Values{0.5, 0.25, 0.75});
}

TEST_CASE("an empty last cell does not shift a new row's columns") {
  const nn::Schema schema = nn::read_csv(bytes("y,a,b,c\n0,1,2,3\n1,4,5,7\n"), {.targets = {"y"}}).schema;
  CHECK_REFUSED("its last column is empty", new_rows("0,1.5,2.5,\n", schema));
  CHECK(new_rows("0,1.5,2.5\n", schema) == Values{0, 1.5, 2.5});
  CHECK(new_rows("1.5,2.5,\n", schema_of("a,b,y\n1,2,3\n4,6,5\n")) == Values{1.5, 2.5});
}

TEST_CASE("files that have been joined read as one") {
  const std::string header = "shop,a,y\n", first = "north,1.5,10\nsouth,2,20\n", second = "north,4,35\n";
  const std::string both = header + first + header + second;
  const std::string mark = "\xef\xbb\xbf", marked = mark + header + first + mark + header + second;
  const std::string reordered = header + first + "shop,y,a\nnorth,35,4\n";
  const auto clean = read(header + first + second);
  for (const nn::Missing missing : {refuse, drop, fill}) {
    const auto joined = read(both, missing);
    CHECK(joined.inputs.values == clean.inputs.values);
    CHECK(joined.schema.to_text() == clean.schema.to_text());
    CHECK(joined.dropped_rows == 0);
    CHECK(read(marked, missing).inputs.values == clean.inputs.values);
    CHECK_REFUSED("line 4", read(reordered, missing));
  }
}

TEST_CASE("a table of words is not read on below its header in another order") {
  const std::string words = "a,b\nc,d\nb,a\nd,c\n";
  CHECK_REFUSED("line 3 repeats the header of line 1 in another order",
                read(words, refuse, {.header = true}));
  CHECK(read(words, refuse, {.header = false, .skip_lines = 1}).inputs.rows() == 3);
}

TEST_CASE("a known label in another program's spelling is not filled as an unknown one") {
  const nn::Schema schema =
      nn::read_csv(bytes("zone,sold,y\n1.0,True,1\n2.0,False,2\n"), {.targets = {"y"}, .labels = {"zone"}})
          .schema;
  CHECK_REFUSED("'2' is not a known label, but '2.0' is", new_rows("zone,sold\n2,True\n", schema));
  CHECK_REFUSED("'TRUE' is not a known label, but 'True' is", new_rows("zone,sold\n2.0,TRUE\n", schema));
  CHECK(new_rows("zone,sold\n20,maybe\n", schema) == Values{0, 0, 0, 0});
  CHECK_REFUSED("give `missing_marks` without it", read("region,y\nEU,1\nNA,2\n"));
}

TEST_CASE("a key with a name and a position takes the name, if the header has it") {
  nn::ColumnKey key(1);
  key.name = "2";
  const auto target = [&](std::string_view text) {
    return nn::read_csv(bytes(text), {.targets = {key}}).targets.values;
  };
  CHECK(target("a,b,c\n5,6,2\n") == Values{6});
  CHECK(
      nn::read_csv(bytes("a,b,2\n5,6,7\n"), {.targets = {key}, .format = {.header = true}}).targets.values ==
      Values{7});
  CHECK_REFUSED("no column named '2', and only 1", target("a\n5\n"));
}

TEST_CASE("a word among numbers may be a label, and a lone sign is no formula") {
  CHECK_REFUSED("list the column under `labels`", read("doors,y\n2,1\n4,0\nmore,1\n"));
  CHECK(nn::csv_cell("+") == "+");
  CHECK(nn::csv_cell("+a") == "'+a");
}

TEST_CASE("between tabs, a point that may set off thousands is not guessed at") {
  const std::string doubtful = "a\ty\n1.234\t1\n987\t2\n";
  CHECK_REFUSED("line 2, column 1 ('a'): '1.234' may hold", read(doubtful));
  CHECK(read(doubtful, refuse, {.decimal = '.'}).inputs.values == Values{1.234F, 987});
  CHECK(read(doubtful + "0.125\t3\n").inputs.values == Values{1.234F, 987, 0.125});
  CHECK(read("a,y\n1.234,1\n987,2\n").inputs.values == Values{1.234F, 987});
  CHECK(new_rows(doubtful, schema_of("a,y\n1.5,1\n")) == Values{1.234F, 987});
}

}  // namespace table_guesses_test
