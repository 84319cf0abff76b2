import os

# The tests run in several processes, whose libraries' threads would only fight over the cores.
for name in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS":
    os.environ.setdefault(name, "1")
