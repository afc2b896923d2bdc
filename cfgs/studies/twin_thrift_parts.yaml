# Thrift without each of its parts, after one selection on the simulated twin. It can share the twin study's folder.
base: [twin.yaml]
active:
  strategy: {name: thrift}
study:
  strategies: [thrift]
  all_labels: null
  variants:
    thrift_no_cost: {active.rounds: 1, active.strategy.parts: [scarcity, novelty, weak]}
    thrift_no_scarcity: {active.rounds: 1, active.strategy.parts: [cost, novelty, weak]}
    thrift_no_novelty: {active.rounds: 1, active.strategy.parts: [cost, scarcity, weak]}
    thrift_no_weak: {active.rounds: 1, active.strategy.parts: [cost, scarcity, novelty]}
