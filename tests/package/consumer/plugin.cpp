#include "learn.hpp"

bool plugin_learns() { return learns(nnlayers::Cpu{}); }

#ifdef NNLAYERS_CUDA
// Links CUDA's runtime in.
extern "C" bool plugin_sees_gpu() { return nnlayers::Cuda::available(); }
#endif
