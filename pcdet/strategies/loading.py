"""From a config to its strategy."""

import inspect
from itertools import islice

from pydantic import ValidationError

from pcdet.config.layers import STRATEGY
from pcdet.config.problems import MAX_SHOWN, type_problems
from pcdet.config.schema import Config
from pcdet.errors import UserError
from pcdet.strategies.base import STRATEGIES, Strategy
from pcdet.strategies.plugins import load_plugins


def create_strategy(config: Config) -> Strategy:
    """A new instance of the configured strategy, with its options checked. This loads the plugins."""
    load_plugins(config.plugins)
    settings = config.active.strategy
    strategy_class = STRATEGIES[settings.name]
    if inspect.isabstract(strategy_class):
        missing = " and ".join(sorted(strategy_class.__abstractmethods__))
        raise UserError(
            f"Strategy '{settings.name}' is incomplete. Give {strategy_class.__name__} the method {missing}."
        )
    try:
        strategy = strategy_class.model_validate(settings.options)
    except ValidationError as error:
        problems = islice(type_problems(error, strategy_class, STRATEGY), MAX_SHOWN)
        raise UserError(f"for '{settings.name}', " + " Also, ".join(problem.text for problem in problems)) from None
    strategy.check(config)
    return strategy
