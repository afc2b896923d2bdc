"""One command on several processes.

Process 0 runs the command just as it would alone, so it alone decides, locks, writes and reports. The others wait for
the `jobs` that it sends as `messages`. In training they are its `replicas`. torchrun stops all if one fails.
"""
