#include "support/generated.hpp"

#ifndef NNL_FIRST_SEED
#define NNL_FIRST_SEED 100
#endif

PLAN_TEST("sweep: generated networks match the reference") {
  nn::detail::for_each_index<8>(
      [&](auto i) { generated::check<NNL_FIRST_SEED + decltype(i)::value, 25>(device); });
}
