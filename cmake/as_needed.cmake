# Shared by the build and the installed package.

# A program needs a library of this group only if it calls it. Cached, since users link in directories of their own.
# Unlike a LINK_LIBRARY feature, a group lets them link the same library in another way.
set(CMAKE_LINK_GROUP_USING_nnlayers_as_needed "LINKER:--push-state,--as-needed" "LINKER:--pop-state" CACHE INTERNAL "")
set(CMAKE_LINK_GROUP_USING_nnlayers_as_needed_SUPPORTED TRUE CACHE INTERNAL "")
