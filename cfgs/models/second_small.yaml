# A SECOND that trains on a CPU.
base: [second.yaml, narrow.yaml]
