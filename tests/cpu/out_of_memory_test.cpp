#include "support/out_of_memory.hpp"

TEST_CASE_TEMPLATE("cpu: a call that runs out of memory anywhere changes nothing", Model,
                   out_of_memory::Dense, out_of_memory::Mixed) {
  out_of_memory::check<Model>([] { return nn::Cpu({.threads = 1}); }, 256);
}
