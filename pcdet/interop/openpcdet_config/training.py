"""`OPTIMIZATION`, and the CRB toolbox's `ACTIVE_TRAIN`."""

import logging
from typing import Any

from pcdet.interop.openpcdet_config.reading import Entry

logger = logging.getLogger(__name__)

SCHEDULE = {
    "epochs": "NUM_EPOCHS",
    "batch_size": "BATCH_SIZE_PER_GPU",
    "learning_rate": "LR",
    "warmup_share": "PCT_START",
    "warmup_divisor": "DIV_FACTOR",
    "momentum": "MOMS",
    "weight_decay": "WEIGHT_DECAY",
    "max_gradient_norm": "GRAD_NORM_CLIP",
}
_RENAMED_METHODS = {"montecarlo": "mc_reg", "confidence": "entropy", "greedy_boxbadge": "crb"}


def translate_optimization(optimization: Entry) -> dict[str, Any]:
    optimization.expect(OPTIMIZER="adam_onecycle", BETAS=[0.9, 0.99])
    # The one-cycle schedule reads none of these.
    optimization.ignore("MOMENTUM", "DECAY_STEP_LIST", "LR_DECAY", "LR_CLIP", "LR_WARMUP", "WARMUP_EPOCH")
    optimization.ignore("LOSS_NET_SKIP")
    return {ours: optimization[theirs] for ours, theirs in SCHEDULE.items() if theirs in optimization}


def translate_active(file: Entry) -> dict[str, Any]:
    active = file["ACTIVE_TRAIN"]
    active.expect(AGGREGATION="mean")
    active.ignore("TRAIN_RESUME", "LOSS_NET_TRAIN_EPOCH")
    per_round, budget = active["SELECT_NUMS"].positive(), active["TOTAL_BUDGET_NUMS"]
    rounds, left_over = divmod(0 if budget.value == 0 else budget.positive(), per_round)
    if left_over:
        raise budget.error(f"is {budget.value}, but must be a whole number of rounds of SELECT_NUMS ({per_round}).")
    epochs, initial_epochs = active["SELECT_LABEL_EPOCH_INTERVAL"], active["PRE_TRAIN_EPOCH_NUMS"]
    settings = {
        **active.pick(initial="PRE_TRAIN_SAMPLE_NUMS", per_round="SELECT_NUMS"),
        # Left unset where it can be, so that overriding train.epochs shortens every round.
        "initial_epochs": None if initial_epochs.value == epochs.value else initial_epochs,
        "rounds": budget.giving(rounds),
        "strategy": active["METHOD"].giving(_strategy(file, per_round)),
    }
    return {"active": settings, "train": {"epochs": epochs}}


def _strategy(file: Entry, per_round: float) -> dict[str, Any]:
    active = file["ACTIVE_TRAIN"]
    method = str(active["METHOD"].value).lower()
    name = _RENAMED_METHODS.get(method, method)
    if name != method:
        logger.info("ACTIVE_TRAIN.METHOD '%s' runs as the strategy '%s'.", method, name)
    strategy: dict[str, Any] = {"name": name}
    head = file["MODEL"].get("ROI_HEAD", {})
    if name in ("crb", "mc_reg") and "SAMPLING_ROUND" in head:
        strategy["passes"] = head["SAMPLING_ROUND"]
    if name == "llal":
        file.get("OPTIMIZATION", {}).expect(LOSS_NET_SKIP=True)
        if "LOSS_NET_TRAIN_EPOCH" in active:
            strategy["epochs"] = active["LOSS_NET_TRAIN_EPOCH"]
    if name == "crb":
        options = active.get("ACTIVE_CONFIG", {})
        for ours, multiple in {"candidates": options.get("K1", 5), "prototypes": options.get("K2", 3)}.items():
            strategy[ours] = multiple.giving(int(multiple.positive() * per_round))
        strategy["bandwidth"] = options.get("BANDWIDTH", 5)
        strategy["clustering"] = options.get("CLUSTERING", "kmeans++")
        strategy["label_entropy"] = "floor"  # What that toolbox computes.
    return strategy
