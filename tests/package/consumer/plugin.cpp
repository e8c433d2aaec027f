#include "learn.hpp"

bool plugin_learns() { return learns(nnlayers::Cpu{}); }

// As CUDA's runtime has. A plug-in with one cannot be loaded if any of its code asks for static storage.
alignas(4096) thread_local char page_aligned[1];
