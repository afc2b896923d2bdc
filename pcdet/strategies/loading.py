"""From a config to its strategy."""

import inspect
from dataclasses import replace

from pydantic import ValidationError

from pcdet.config.layers import STRATEGY
from pcdet.config.problems import Problems, type_problems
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
        problems = type_problems(error, strategy_class, STRATEGY)
        raise Problems(replace(found, text=f"for '{settings.name}', {found.text}") for found in problems) from None
    strategy.check(config)
    return strategy
