"""Runs a command under a memory cap and prints its exit code, seconds and peak MiB. Its output goes to stderr.

This is a process of its own because Linux charges a child with the memory of the parent that started it.
"""

import os
import resource
import sys
import time

resource.setrlimit(resource.RLIMIT_DATA, (12 << 30, 12 << 30))
start = time.perf_counter()
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, usage = os.wait4(child, 0)
print(os.waitstatus_to_exitcode(status), round(time.perf_counter() - start, 2), usage.ru_maxrss // 1024)
