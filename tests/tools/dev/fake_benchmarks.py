"""Stand-ins for bench_steps, bench_kernels and the PyTorch peer."""

OURS = """
[ "$1" = --benchmark_list_tests ] && printf '%s\\n' $names && exit
echo "threads $REPRISE_THREADS" >> "$log"
[ "$REPRISE_CUDA_LOG" ] && echo '{"job": "gemm", "winner": "gemm_tf32", "candidates":' \\
  '[{"name": "cublaslt", "dropped": "it disagrees"}]}' >> "$REPRISE_CUDA_LOG"
comma=
echo '{"benchmarks": ['
for name in $names; do
  case $1 in *"^$name$"*) ;; *) continue ;; esac
  if [ "$name" = "$BROKEN_STEP/real_time" ] && [ -z "$REPRISE_CUDA_KERNELS" ]; then
    echo "cuSPARSE refused" && exit 1
  fi
  case $name in
    */compiled/*) counters='"median_ms": 0.5, "peak_rss_mb": 30' ;;
    */eager/*) counters='"median_ms": 2, "peak_rss_mb": 30' ;;
    *gemm*/eigen/*) counters='"median_ms": 4, "GFLOP/s": 25' ;;
    */cublaslt/*) counters='"median_ms": 0.8, "ceiling_pct": 75' ;;
    */gemm_tf32/*) counters='"error_message": "gemm_tf32 withdraws"' ;;
    *gemm*) counters='"median_ms": 1, "GFLOP/s": 100' ;;
    *) counters='"median_ms": 1, "GB/s": 12' ;;
  esac
  echo "$comma{\\"name\\": \\"$name\\", $counters}"
  comma=,
done
echo ']}'
"""

PEER = """
for mode; do :; done
[ "$mode" = "$BROKEN_MODE" ] && echo "no compiler" >&2 && exit 1
echo "a library's greeting"
case $* in
  *cuda*describe) echo '{"version": "2.9", "cases": ["gcn/h16"],' \\
                       '"modes": ["eager", "graph", "graph_bf16", "compile", "compile_bf16"]}' ;;
  *cuda*step*)
    [ "$mode" = "$SLOW_MODE" ] && sleep 60
    case $* in *--wait*) echo ready; read -r _; echo "turn $mode" >> "$log" ;; esac
    for word; do
      case $word in
        eager) ms=40 ;; graph) ms=4 ;; compile) ms=3 ;; *_bf16) ms=1 ;; *) continue ;;
      esac
      answer="\\"median_ms\\": $ms"
      [ "$word" = "$REFUSED_MODE" ] && answer='"error": "no capture"'
      echo "{\\"mode\\": \\"$word\\", $answer}"
    done ;;
  *describe) echo '{"version": "2.9", "cases": ["gcn/h16"],' \\
                  '"modes": ["eager", "tuned", "compile"]}' ;;
  *gemm*) echo '{"gemm/8x8x8/nt": {"median_ms": 2, "GFLOP/s": 50}}' ;;
  *eager) echo '{"median_ms": 40, "peak_rss_mb": 400}' ;;
  *tuned) echo '{"median_ms": 10, "peak_rss_mb": 400}' ;;
  *compile) echo '{"median_ms": 20, "peak_rss_mb": 400}' ;;
esac
"""

STEPS = [
    f"{case}/{device}/{mode}/real_time"
    for case in ("gcn/h16", "gcn/h16/scatter", "mlp/tiny")
    for device in ("cpu", "cuda")
    for mode in ("eager", "compiled")
]
KERNELS = [
    *(
        f"gemm/8x8x8/nt/{contender}/manual_time"
        for contender in ("cpu", "eigen", "cublaslt", "cuda", "gemm_tf32", "cuda_tf32")
    ),
    "softmax/64x7/cpu/iterations:10/manual_time",
]


def fake_benchmarks(test, folder="bin"):
    """Puts the two benchmark programs in a folder of the sandbox, and returns the peer's Python."""
    for program, names in (("bench_steps", STEPS), ("bench_kernels", KERNELS)):
        test.fake(program, f'log="{test.log}" names="{" ".join(names)}"{OURS}', folder)
    return test.fake("python", f'log="{test.log}"{PEER}')
