# cmake -DSOURCE=<folder> -DOUTPUT=<file> -P write_commit.cmake: defines examples::commit().
set(commit "")
if(EXISTS ${SOURCE}/.git) # A copy inside another project must not take that project's commit.
  execute_process(COMMAND git rev-parse --short=12 HEAD WORKING_DIRECTORY ${SOURCE}
                  OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(commit STREQUAL "")
  set(commit unknown)
endif()
file(WRITE ${OUTPUT} "#include \"common/commit.h\"\n\n"
                     "const char* examples::commit() { return \"${commit}\"; }\n")
