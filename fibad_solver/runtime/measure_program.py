"""A script: `measure_program.py STDOUT PROGRAM [ARGUMENT...]` runs a program, with its output in the file STDOUT.

It prints a JSON list of the exit code, the elapsed seconds, the CPU seconds and the peak RSS in bytes. A child's peak
RSS starts at that of the process which started it, so a small process such as this one must start the program.
"""

import os
import signal
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    redirection = (os.POSIX_SPAWN_OPEN, 1, sys.argv[1], os.O_WRONLY, 0)
    # Python ignores SIGPIPE, which the program would inherit.
    pid = os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ, file_actions=[redirection], setsigdef=[signal.SIGPIPE])
    _, status, usage = os.wait4(pid, 0)
    seconds = time.perf_counter() - start
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print([os.waitstatus_to_exitcode(status), seconds, usage.ru_utime + usage.ru_stime, peak_bytes])
