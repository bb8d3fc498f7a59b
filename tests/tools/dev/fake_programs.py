"""Stand-ins for a GoogleTest program and for an example, as the bodies of shell scripts."""

# Its cases are $cases, and each does what its name says.
GTEST = r"""
if [ "$2" = --gtest_list_tests ]; then
  for name in $cases; do printf '%s.\n  %s\n' "${name%.*}" "${name#*.}"; done
  exit
fi
read -r filter < "${1#*=}"
for name in $cases; do
  case :${filter#*=}: in *":$name:"*) ;; *) continue ;; esac
  echo "ran $name" >> "$log"
  echo "[ RUN      ] $name"
  result='      OK'
  case $name in
    *.Illegal*) [ "$MENDED" ] || spoilt=yes ;;
    *.Wrong*) echo "wrong on $REPRISE_TEST_DEVICE"; result=' FAILED ' ;;
    *.Crashes) kill -SEGV $$ ;;
    *.Hangs) sleep 60 ;;
    *.Skips) printf 'x.cpp:3: Skipped\nThere is no NCCL.\n'; result=' SKIPPED' ;;
    *.Overruns) [ "$REPRISE_EXACT_ALLOCATIONS" ] && echo '========= Invalid __global__ write' ;;
    *.FindsItsFiles)
      [ -f "$REPRISE_FIXTURES_DIR/weights" ] && [ -d "$REPRISE_DATA_DIR/cora" ] || exit 1
      case $LD_LIBRARY_PATH in *site/nvidia/cu13/lib*) ;; *) exit 1 ;; esac ;;
    Probe.Asks) echo '{"testsuites": [{"name": "Probe", "testsuite":' \
                     '[{"name": "Asks", "time": "0s", "keeps_nan": "no"}]}]}' > "${2#*json:}" ;;
  esac
  [ "$spoilt" ] && echo "an illegal memory access was encountered" && result=' FAILED ' && status=1
  echo "[ $result ] $name (1 ms)"
done
exit ${status:-0}
"""

EXAMPLE = r"""
case $* in *cuda*) ;; *) GPU_LOSS= GPU_ACCURACY= ;; esac
[ "$REPRISE_EMULATED_FAULTS" ] && echo "fault $REPRISE_EMULATED_FAULTS" >> "$log"
for word; do
  case $flag in --json) json=$word ;; --log) folder=$word ;; esac
  flag=$word
done
[ "$json" ] || exit 0
mkdir "$folder"
printf '%s\n' name,value "train/loss,${GPU_LOSS:-2}" train/loss,1 > "$folder/metrics.csv"
echo '{"environment": {"precision": "fp32"},' \
     "\"metrics\": {\"test_accuracy\": ${GPU_ACCURACY:-0.8}}}" > "$json"
"""
