# Thrift with all four parts and without each, for one selection on the twin. Plain Thrift is the one without `weak`.
base: [twin.yaml]
active:
  strategy: {name: thrift}
study:
  strategies: [thrift]
  all_labels: null
  variants:
    random_efficient: null
    efficient: null
    thrift_no_cost: {active.rounds: 1, active.strategy.parts: [scarcity, novelty, weak]}
    thrift_no_scarcity: {active.rounds: 1, active.strategy.parts: [cost, novelty, weak]}
    thrift_no_novelty: {active.rounds: 1, active.strategy.parts: [cost, scarcity, weak]}
    thrift_all_parts: {active.rounds: 1, active.strategy.parts: [cost, scarcity, novelty, weak]}
