from pcdet.strategies import STRATEGIES
from pcdet.strategies.base import BUILT_IN
from pcdet.strategies.contract import StrategyContract

QUICKER = {"ddfh": {"instalments": 2, "components": 2, "tsne_sample": 20}}

for name in BUILT_IN:
    suite = f"Test{STRATEGIES[name].__name__}"
    globals()[suite] = type(
        suite, (StrategyContract,), {"strategy": STRATEGIES[name], "options": QUICKER.get(name, {})}
    )
