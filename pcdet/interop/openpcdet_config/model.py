"""`MODEL`: the detector."""

from typing import Any

from pcdet.config.layers import merge
from pcdet.config.model import SPARSE_STRIDE
from pcdet.interop.openpcdet_config.reading import Entry

_DETECTORS = {"SECONDNet": "second", "SECONDNetIoU": "second_iou", "PVRCNN": "pv_rcnn"}
_STAGES = {f"x_conv{number}": number for number in (1, 2, 3, 4)}
_EVEN_CODE_WEIGHTS = [1.0] * 7


def translate_model(model: Entry, classes: list[str]) -> dict[str, Any]:
    name = _DETECTORS[model["NAME"].among(*_DETECTORS)]
    model["VFE"].expect(NAME="MeanVFE")
    model["BACKBONE_3D"].expect(NAME="VoxelBackBone8x", last_pad=0)
    model["MAP_TO_BEV"].expect(NAME="HeightCompression")
    model["MAP_TO_BEV"].ignore("NUM_BEV_FEATURES")  # It follows from the grid.
    backbone = model["BACKBONE_2D"]
    backbone.expect(NAME="BaseBEVBackbone", USE_CONV_FOR_NO_STRIDE=False)
    blocks = backbone.rows(
        width="NUM_FILTERS",
        stride="LAYER_STRIDES",
        layers="LAYER_NUMS",
        up_stride="UPSAMPLE_STRIDES",
        up_width="NUM_UPSAMPLE_FILTERS",
    )
    if not blocks:
        raise backbone.error("has no blocks. Add one.")
    stride = round(SPARSE_STRIDE * blocks[0]["stride"].positive() / blocks[0]["up_stride"].positive())
    post = model["POST_PROCESSING"]
    post.expect(OUTPUT_RAW_SCORE=False)
    post.ignore("RECALL_THRESH_LIST")
    post["NMS_CONFIG"].expect(SCORE_TYPE="iou", SCORE_BY_CLASS=None)
    settings = {
        "name": name,
        "bev": backbone.giving(blocks),
        "min_score": post["SCORE_THRESH"],
        "proposals" if name == "second" else "final_nms": _nms(post["NMS_CONFIG"]),
        **_dense_head(model["DENSE_HEAD"], classes, stride),
    }
    if name == "pv_rcnn":
        parts = [_roi_head(model["ROI_HEAD"]), _pv_rcnn_head(model["ROI_HEAD"]), _keypoints(model)]
    elif name == "second_iou":
        model.expect(PFE=None, POINT_HEAD=None)
        parts = [_roi_head(model["ROI_HEAD"]), _second_iou_head(model["ROI_HEAD"], stride)]
    else:
        model.expect(PFE=None, POINT_HEAD=None, ROI_HEAD=None)
        parts = []
    for part in parts:
        settings = merge(settings, part)
    return settings


def _nms(nms: Entry) -> dict[str, Entry]:
    nms.expect(NMS_TYPE="nms_gpu", MULTI_CLASSES_NMS=False)
    return nms.pick(top="NMS_PRE_MAXSIZE", iou="NMS_THRESH", keep="NMS_POST_MAXSIZE")


def _balls(pool: Entry) -> list[dict[str, Entry]]:
    return pool.rows(radius="POOL_RADIUS", samples="NSAMPLE", widths="MLPS")


def _loss_weights(head: Entry, **names: str) -> dict[str, Entry]:
    weights = head["LOSS_CONFIG"]["LOSS_WEIGHTS"]
    weights.expect(code_weights=_EVEN_CODE_WEIGHTS)
    return weights.pick(**names)


def _dense_head(head: Entry, classes: list[str], stride: int) -> dict[str, Any]:
    head.expect(NAME="AnchorHeadSingle", CLASS_AGNOSTIC=False, USE_MULTIHEAD=False)
    head.expect(DIR_OFFSET=0.78539, DIR_LIMIT_OFFSET=0, NUM_DIR_BINS=2)
    head.get("USE_DIRECTION_CLASSIFIER", False).among(True)
    head["LOSS_CONFIG"].expect(REG_LOSS_TYPE="WeightedSmoothL1Loss")
    assigner = head["TARGET_ASSIGNER_CONFIG"]
    assigner.expect(NAME="AxisAlignedTargetAssigner", BOX_CODER="ResidualCoder", BOX_CODER_CONFIG=None)
    assigner.expect(POS_FRACTION=-1, NORM_BY_NUM_EXAMPLES=False, MATCH_HEIGHT=False)
    assigner.ignore("SAMPLE_SIZE")  # Unused while POS_FRACTION is negative.
    generators = head["ANCHOR_GENERATOR_CONFIG"].items()
    if not classes or len(generators) != len(classes):
        raise head["ANCHOR_GENERATOR_CONFIG"].error("needs one item for each of CLASS_NAMES, in that order.")
    if "MATCHED_THRESHOLDS" in assigner:
        overlaps = assigner.rows(positive_iou="MATCHED_THRESHOLDS", negative_iou="UNMATCHED_THRESHOLDS")
    else:
        overlaps = [
            item.pick(positive_iou="matched_threshold", negative_iou="unmatched_threshold") for item in generators
        ]
    headings = generators[0]["anchor_rotations"]
    anchors = {}
    for name, item, overlap in zip(classes, generators, overlaps, strict=False):
        item.expect(class_name=name, align_center=False, feature_map_stride=stride, anchor_rotations=headings.value)
        anchors[name] = {"size": item["anchor_sizes"].only(), "bottom": item["anchor_bottom_heights"].only(), **overlap}
    weights = _loss_weights(head, anchor_class="cls_weight", anchor_box="loc_weight", anchor_direction="dir_weight")
    return {"anchors": anchors, "anchor_headings": headings, "loss_weights": weights}


def _roi_head(head: Entry) -> dict[str, Any]:
    head.expect(CLASS_AGNOSTIC=True)
    head.ignore("SAMPLING_ROUND", "EMBEDDING_REQUIRED", "LOSS_NET")  # The CRB toolbox's; they concern strategies.
    targets = head["TARGET_CONFIG"]
    targets.expect(BOX_CODER="ResidualCoder", BOX_CODER_CONFIG=None, CLS_SCORE_TYPE="roi_iou")
    targets.get("SAMPLE_ROI_BY_EACH_CLASS", False).among(True)
    if targets["CLS_FG_THRESH"].positive() < targets["REG_FG_THRESH"].positive():
        raise targets["CLS_FG_THRESH"].error("is below REG_FG_THRESH, which pcdet does not support.")
    sampling = targets.pick(
        count="ROI_PER_IMAGE",
        foreground_share="FG_RATIO",
        foreground_iou="REG_FG_THRESH",
        hard_share="HARD_BG_RATIO",
        hard_iou="CLS_BG_THRESH_LO",
    )
    roi = {
        "grid": head["ROI_GRID_POOL"]["GRID_SIZE"],
        "shared_widths": head["SHARED_FC"],
        "train_proposals": _nms(head["NMS_CONFIG"]["TRAIN"]),
        "sampling": {**sampling, "confidence_ramp": [targets["CLS_BG_THRESH"], targets["CLS_FG_THRESH"]]},
    }
    return {"roi": roi, "proposals": _nms(head["NMS_CONFIG"]["TEST"]), "dropout": head["DP_RATIO"]}


def _second_iou_head(head: Entry, stride: int) -> dict[str, Any]:
    head.expect(NAME="SECONDHead")
    head["ROI_GRID_POOL"].expect(DOWNSAMPLE_RATIO=stride)
    head["ROI_GRID_POOL"].ignore("IN_CHANNEL")  # It follows from the BEV backbone.
    head["LOSS_CONFIG"].expect(IOU_LOSS="BinaryCrossEntropy")
    weights = _loss_weights(head, roi_confidence="rcnn_iou_weight")
    return {"roi": head.pick(confidence_widths="IOU_FC"), "loss_weights": weights}


def _pv_rcnn_head(head: Entry) -> dict[str, Any]:
    head.expect(NAME="PVRCNNHead")
    pool, loss = head["ROI_GRID_POOL"], head["LOSS_CONFIG"]
    pool.expect(NAME="StackSAModuleMSG", POOL_METHOD="max_pool")
    loss.expect(CLS_LOSS="BinaryCrossEntropy", REG_LOSS="smooth-l1")
    weights = _loss_weights(head, roi_confidence="rcnn_cls_weight", roi_box="rcnn_reg_weight")
    if loss["CORNER_LOSS_REGULARIZATION"].among(True, False):
        weights["roi_corner"] = loss["LOSS_WEIGHTS"]["rcnn_corner_weight"]
    else:
        weights["roi_corner"] = loss["CORNER_LOSS_REGULARIZATION"].giving(0)
    roi = {"balls": _balls(pool), **head.pick(confidence_widths="CLS_FC", box_widths="REG_FC")}
    return {"roi": roi, "loss_weights": weights}


def _keypoints(model: Entry) -> dict[str, Any]:
    encoder, head = model["PFE"], model["POINT_HEAD"]
    encoder.expect(NAME="VoxelSetAbstraction", POINT_SOURCE="raw_points", SAMPLE_METHOD="FPS")
    head.expect(NAME="PointHeadSimple", CLASS_AGNOSTIC=True)
    head["LOSS_CONFIG"].ignore("LOSS_REG")  # This head regresses nothing.
    used = [source.among("bev", "raw_points", *_STAGES) for source in encoder["FEATURES_SOURCE"].items()]
    stages = [source for source in used if source in _STAGES]
    if stages != sorted(set(stages)):
        raise encoder["FEATURES_SOURCE"].error("must name the x_conv stages once each, in rising order.")
    sources = {}
    for source in (source for source in ("raw_points", *_STAGES) if source in used):
        pool = encoder["SA_LAYER"][source]
        pool.expect(NAME="StackSAModuleMSG", FILTER_NEIGHBOR_WITH_ROI=False)
        pool.ignore("INPUT_CHANNELS")
        if source in _STAGES:
            pool.expect(DOWNSAMPLE_FACTOR=2 ** (_STAGES[source] - 1))
        sources[f"stage{_STAGES[source]}" if source in _STAGES else "points"] = _balls(pool)
    encoder.get("SA_LAYER", {}).ignore("raw_points", *_STAGES)
    keypoints = {
        **encoder.pick(count="NUM_KEYPOINTS", width="NUM_OUTPUT_FEATURES"),
        "use_bev": "bev" in used,
        "sources": sources,
        "foreground_widths": head["CLS_FC"],
        "foreground_before_fusion": head.get("USE_POINT_FEATURES_BEFORE_FUSION", False),
        "ignore_margin": head["TARGET_CONFIG"]["GT_EXTRA_WIDTH"],
    }
    return {"keypoints": keypoints, "loss_weights": _loss_weights(head, keypoint="point_cls_weight")}
