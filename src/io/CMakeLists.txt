file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
target_sources(nnlayers PRIVATE ${sources})

# A program links a group whole. So that it needs libcsv or zlib only if it reads such files, csv/cells.cpp, which
# the writers use too, stays out of the csv group, and idx.cpp out of all.
file(GLOB csv_sources csv/*.cpp)
list(FILTER csv_sources EXCLUDE REGEX "/(cells|schema)\\.cpp$")
nnlayers_compile_together(nnlayers csv ${csv_sources})
nnlayers_compile_together(nnlayers json csv/schema.cpp json.cpp safetensors.cpp standardiser.cpp tensor_file.cpp
                          weights.cpp)
nnlayers_compile_together(nnlayers text csv/cells.cpp export.cpp history.cpp identifier.cpp input.cpp loss_curve.cpp
                          output.cpp text.cpp)

nnlayers_header_library(nlohmann_json VERSION 3.10 TARGET nlohmann_json::nlohmann_json
                        GIT https://github.com/nlohmann/json.git TAG v3.12.0 INCLUDE include)
target_link_libraries(nnlayers PRIVATE $<BUILD_INTERFACE:nnlayers_nlohmann_json>)

find_package(ZLIB QUIET)
if(ZLIB_FOUND)
  nnlayers_link_package(ZLIB $<LINK_GROUP:nnlayers_as_needed,ZLIB::ZLIB>)
else()
  enable_language(C)
  nnlayers_fetch(zlib https://github.com/madler/zlib.git v1.3.2)
  nnlayers_embed_c_library(zlib ${zlib_SOURCE_DIR} adler32.c crc32.c inffast.c inflate.c inftrees.c zutil.c)
endif()

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
find_package(LibCsv QUIET)
if(LibCsv_FOUND)
  nnlayers_link_package(LibCsv $<LINK_GROUP:nnlayers_as_needed,LibCsv::LibCsv>)
else()
  enable_language(C)
  nnlayers_fetch(libcsv https://github.com/rgamble/libcsv.git b1d5212831842ee5869d99bc208a21837e4037d5)
  nnlayers_embed_c_library(libcsv ${libcsv_SOURCE_DIR} libcsv.c)
endif()
