"""The PyTorch yardstick: the work of bench_steps and bench_kernels, done as well as PyTorch can.

Graphs are built and normalised once, Adam is fused, and denormals are flushed to zero. A step is
timed in several modes, and Reprise is judged against the fastest at its precision. On a CPU:

    eager       PyTorch as most people write it
    compile     the same, after torch.compile
    tuned       as an expert would leave it, with Reprise's short cuts: see cpu_expert.py
    tuned_bf16  that under bfloat16 autocast, on a processor that has the instructions

On a GPU, with TF32, or with bfloat16 autocast in the modes graph_bf16 and compile_bf16:

    eager    PyTorch as most people write it
    graph    the whole step, optimizer included, in one CUDA Graph
    compile  the same, after torch.compile of the model and the loss

The last two take Reprise's short cuts, and report the fastest of the forms in forms.py.

A workload is one module with a CASES table, listed in steps.py.
"""

import warnings

import torch

# PyTorch Geometric 2.8 calls this as it is imported, and PyTorch 2.16 has made it private.
torch.jit.script = torch.jit._script.script
warnings.filterwarnings("ignore", ".*torch.jit.script")
