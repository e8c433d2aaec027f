file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
target_sources(nnlayers PRIVATE ${sources})
# The readers' NaN checks must survive a parent project's -ffast-math.
set_source_files_properties(${sources} TARGET_DIRECTORY nnlayers PROPERTIES COMPILE_OPTIONS -fno-fast-math)

nnlayers_header_library(nlohmann_json VERSION 3.10 TARGET nlohmann_json::nlohmann_json
                        GIT https://github.com/nlohmann/json.git TAG v3.12.0 INCLUDE include)
target_link_libraries(nnlayers PRIVATE $<BUILD_INTERFACE:nnlayers_nlohmann_json>)

find_package(ZLIB QUIET)
if(ZLIB_FOUND)
  nnlayers_link_package(ZLIB ZLIB::ZLIB)
else()
  enable_language(C)
  nnlayers_fetch(zlib https://github.com/madler/zlib.git v1.3.2)
  nnlayers_embed_c_library(zlib ${zlib_SOURCE_DIR} adler32.c crc32.c inffast.c inflate.c inftrees.c zutil.c)
endif()

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
find_package(LibCsv QUIET)
if(LibCsv_FOUND)
  nnlayers_link_package(LibCsv LibCsv::LibCsv)
else()
  enable_language(C)
  nnlayers_fetch(libcsv https://github.com/rgamble/libcsv.git b1d5212831842ee5869d99bc208a21837e4037d5)
  nnlayers_embed_c_library(libcsv ${libcsv_SOURCE_DIR} libcsv.c)
endif()
