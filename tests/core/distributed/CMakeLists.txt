# By itself the program is a job of one rank.
reprise_add_test(group EVERY_DEVICE SOURCES group_test.cpp
                 LIBRARIES reprise::distributed reprise::nn)
reprise_add_test(nccl CUDA_ONLY SOURCES nccl_test.cpp)
if(NOT REPRISE_WITH_MPI OR NOT MPIEXEC_EXECUTABLE)
  message(STATUS "Reprise: the tests of several ranks are left out, for want of mpirun")
  return()
endif()

# Open MPI is kept to this host, and allowed more ranks than cores. It never frees what it loads.
set(environment
  OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none
  PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe # The same for Open MPI 5.
  PRTE_MCA_hwloc_default_binding_policy=none
  OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp
  OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo
  ASAN_OPTIONS=detect_leaks=0)

# run_as_job(<test> <label> ENVIRONMENT <name=value>... COMMAND <word>...)
function(run_as_job test label)
  cmake_parse_arguments(PARSE_ARGV 2 job "" "" "ENVIRONMENT;COMMAND")
  add_test(NAME ${test} COMMAND ${job_COMMAND})
  set_tests_properties(${test} PROPERTIES LABELS "${label}" TIMEOUT 600
                                          ENVIRONMENT "${environment};${job_ENVIRONMENT}")
endfunction()

foreach(ranks 2 3)
  run_as_job(group.${ranks}_ranks.cpu cpu
    COMMAND ${MPIEXEC_EXECUTABLE} -n ${ranks} $<TARGET_FILE:group_test> --gtest_brief=1)
endforeach()
if(REPRISE_WITH_NCCL)
  run_as_job(group.3_ranks.emulated emulated ENVIRONMENT REPRISE_EMULATED_DEVICES=3
    COMMAND ${MPIEXEC_EXECUTABLE} -n 3 $<TARGET_FILE:group_test_emulated> --gtest_brief=1)
  foreach(fault stalls fails)
    run_as_job(group.nccl_${fault}.emulated emulated
      ENVIRONMENT REPRISE_EMULATED_DEVICES=2 REPRISE_EMULATED_NCCL=${fault}
      COMMAND ${MPIEXEC_EXECUTABLE} -n 2 $<TARGET_FILE:group_test_emulated> --gtest_color=no
              --gtest_filter=NcclNet*)
    set_tests_properties(group.nccl_${fault}.emulated PROPERTIES
                         PASS_REGULAR_EXPRESSION "PASSED  . 1 test" FAIL_REGULAR_EXPRESSION FAILED)
  endforeach()
endif()

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
run_as_job(examples.ranks cpu
  ENVIRONMENT MPIEXEC=${MPIEXEC_EXECUTABLE} PROGRAMS=$<TARGET_FILE_DIR:gcn>
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/examples_test.py)
