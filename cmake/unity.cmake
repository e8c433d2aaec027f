# Most of a small file's compile time goes to the headers and templates that it shares with its neighbours.

option(NNLAYERS_UNITY "Compile related files together, which is quicker on few cores" ON)

# Compiles some of a target's sources as one file. Its other sources still compile alone.
function(nnlayers_compile_together target group)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${NNLAYERS_UNITY} UNITY_BUILD_MODE GROUP)
  set_source_files_properties(${ARGN} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${group})
endfunction()
