// Loads a plug-in at run time, as an audio host or a game engine does.

#include <dlfcn.h>

#include <cstdio>

int main(int count, char** arguments) {
  if (count == 2 && dlopen(arguments[1], RTLD_NOW) != nullptr) return 0;
  std::puts(count == 2 ? dlerror() : "Usage: host PLUGIN");
  return 1;
}
