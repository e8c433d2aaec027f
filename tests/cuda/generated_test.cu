#include "support/generated.hpp"

// The sweep has more, and tests/cpu has the CPU's.
GPU_TEST("generated networks match the reference on each plan") {
  for (const PlanKind plan : {PlanKind::fused, PlanKind::resident, PlanKind::layerwise}) {
    INFO("plan ", static_cast<int>(plan));
    generated::check<300>(test_gpu(plan));
    generated::check<301>(test_gpu(plan));
  }
}
