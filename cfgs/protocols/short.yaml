# A loop that a CPU can finish: 40 random frames, then three rounds of 20.
active:
  initial: 40
  per_round: 20
  rounds: 3
