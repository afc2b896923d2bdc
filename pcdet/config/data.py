"""The settings of each kind of data set. They are apart from the readers, which take a while to import."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt

from pcdet.config.section import NameList, Problem, RegisteredName, Role, Section, as_list
from pcdet.registry import DATASETS

DEFAULT_IOU, DEFAULT_BANDS, DEFAULT_TILT = 0.5, (30.0, 50.0), 7.0

Folder = Annotated[Path, AfterValidator(lambda folder: Path(os.path.expanduser(folder)))]  # noqa: PTH111
Convention = Literal[
    "degrees", "clockwise", "from_y", "backwards", "underside", "top", "left_handed",
    "width_first", "height_first", "sizes_lhw", "sizes_hlw", "sizes_whl",
]  # fmt: skip
SIZE_ORDERS: dict[Convention, str] = {
    "width_first": "wlh", "height_first": "hwl", "sizes_lhw": "lhw", "sizes_hlw": "hlw", "sizes_whl": "whl",
}  # fmt: skip
Range = tuple[float, float, float, float, float, float]


class DataConfig(Section):
    """What every data set has. A `Dataset` names a subclass as its `Options`."""

    name: RegisteredName
    """This names the kind of data set."""
    root: Annotated[Folder, Role.SETUP]
    """The data set lies in this folder. A relative path starts at the working directory."""
    classes: Annotated[NameList, Field(min_length=1), Role.DATA | Role.WEIGHTS]
    """The detector learns these classes."""
    range: Range
    """The detector sees from the first three values of x, y and z up to the last three."""
    point_columns: Annotated[int, Field(ge=3), Role.DATA | Role.WEIGHTS] = 4
    """Each point has so many values, x, y and z included."""
    train_frames: Annotated[PositiveInt | None, Role.SPLIT] = None
    """Only so many training frames are used, spread evenly through their list whatever the seed."""
    val_frames: Annotated[PositiveInt | None, Role.SPLIT] = None
    """Only so many validation frames are used, spread in the same way."""
    bin_columns: Annotated[int, Field(ge=3), Role.SETUP] = 4
    """A `.bin` file of custom data, or one that is named to `predict`, has so many float32 values for each point."""
    intensity_scale: Annotated[PositiveFloat, Role.SETUP] = 1
    """The intensities of such clouds, in any format, are divided by this and then clipped to between 0 and 1."""
    max_tilt: Annotated[float, Field(gt=0, le=90), Role.SETUP] = DEFAULT_TILT
    """Such clouds, and those in KITTI's layout, are refused if their ground is tilted by more degrees than this."""
    judge: Annotated[bool, Role.SETUP] = True
    """Clouds and labels that [look wrong](custom-data.md#clouds) stop a command. Turn it off if yours are right."""

    @property
    def asks_people(self) -> bool:
        """Whether the loop asks people for labels. Otherwise it plays their part with the labels that exist."""
        return False

    @property
    def field_of_view(self) -> str:
        """The settings that crop a cloud, in words."""
        return f"data.range {list(self.range)}"

    def problems(self) -> Iterator[Problem]:
        """Settings that are each valid, but do not fit together."""
        if len({name.lower() for name in self.classes}) < len(self.classes):
            yield Problem.of("data.classes names a class twice. Keep one.", "data.classes")
        for name in self.classes:
            if not name.strip() or not name.isprintable():
                yield Problem.of(
                    f"data.classes holds {name!r:.60}. Give each class a name on one line.", "data.classes"
                )


class PlainApConfig(DataConfig):
    """The settings of a data set that is scored by plain AP."""

    iou_thresholds: dict[str, Annotated[float, Field(gt=0, le=1)]] = Field(default={})
    """A match needs this overlap, by class name. A class that is not listed needs 0.5."""
    min_points: NonNegativeInt = 0
    """A label counts only with so many points inside it and the range. The others need not be found."""
    distance_bands: tuple[PositiveFloat, ...] = DEFAULT_BANDS
    """At these distances from the sensor, in metres, one band of the AP ends and the next begins."""


class UnloadedData(PlainApConfig):
    """The stored settings of a data set whose plugin has not been imported."""

    model_config = ConfigDict(extra="allow")


class ListedSplitsConfig(DataConfig):
    """The settings of a data set whose splits are lists in its folder."""

    train_split: Annotated[str, Role.SPLIT] = "train"
    """The frames to train on and select from are those of `ImageSets/NAME.txt`, which on Waymo lists segments."""
    val_split: Annotated[str, Role.SPLIT] = "val"
    """The frames to score are those of this list."""


class KittiConfig(ListedSplitsConfig):
    intensity_scale: PositiveFloat = 1
    """The scans' intensities are divided by this."""
    camera_view_only: bool = True
    """Only the points that the left colour camera sees are kept, since nothing else is labelled."""

    @property
    def field_of_view(self) -> str:
        return super().field_of_view + " and the camera's view" * self.camera_view_only


class PlainKittiConfig(KittiConfig, PlainApConfig):
    """The settings of data in KITTI's layout that is scored by plain AP."""


class SegmentConfig(Section):
    train_interval: Annotated[PositiveInt, Role.SPLIT] = 1
    """One frame in so many is used, of the training segments laid end to end."""
    val_interval: Annotated[PositiveInt, Role.SPLIT] = 1
    """One frame in so many is used, of the validation segments."""
    layout: Annotated[Literal["auto", "processed", "tfrecord", "parquet"], Role.SETUP] = "auto"
    """These files are read. For each segment, `auto` takes the first of the other three that is there."""
    processed_folder: Annotated[str, Role.SETUP] = "waymo_processed_data_v0_5_0"
    """OpenPCDet's processed segments lie in this folder under the root."""
    cache: Annotated[Folder | None, Role.SETUP] = None
    """Decoded frames are kept here, or else in `pcdet/waymo` under `$XDG_CACHE_HOME` or `~/.cache`."""
    keep_no_label_zones: bool = True
    """The points in areas that were not labelled are kept."""


class WaymoConfig(ListedSplitsConfig):
    waymo: SegmentConfig = SegmentConfig()


class CustomConfig(PlainApConfig):
    cloud_folder: str = ""
    """The clouds lie in this folder of the root, if not in the root itself. Frame ids start below it."""
    val_ids: Annotated[Path | None, Role.SETUP | Role.SPLIT] = None
    """This file lists the validation frames. Every other cloud is a training frame."""
    val_last: Annotated[NonNegativeInt, Role.SPLIT] = 0
    """In place of `val_ids`, so many frames at the end are for validation, in the order of their names."""
    val_gap: Annotated[NonNegativeInt, Role.SPLIT] = 0
    """So many frames before those of `val_last` are left out, since they would show the same scene."""
    split_lists: Annotated[tuple[str, str] | None, Role.SPLIT] = None
    """In place of those, the training and the validation frames are listed in the root's `ImageSets/NAME.txt`."""
    label_conventions: Annotated[tuple[Convention, ...], BeforeValidator(as_list)] = ()
    """The root's label files differ from [our form](custom-data.md#labels-in-other-conventions) in these ways."""
    imports: Annotated[Path | None, Role.SETUP | Role.DATA] = None
    """The labels in this `imports` folder of a run outrank the root's. A run's `config.yaml` finds its own."""
    bin_columns: Annotated[int, Field(ge=3)] = 4
    intensity_scale: PositiveFloat = 1
    provisional_range: Annotated[Range | None, Role.SETUP] = None
    """`init` chose this range. While `data.range` equals it, a run widens the range to cover its first labels."""
    labelled_by_people: bool = True
    """The loop starts from the labels that exist, and asks people for more. Otherwise it plays their part."""

    @property
    def asks_people(self) -> bool:
        return self.labelled_by_people

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        for name in "train_frames", "val_frames":
            if getattr(self, name) and self.asks_people:
                text = (
                    f"data.{name} would set aside labels that people have made. Unset it, or data.labelled_by_people."
                )
                yield Problem.of(text, f"data.{name}")
        for rivals in SIZE_ORDERS, ("underside", "top"):
            if len(named := sorted(set(rivals) & set(self.label_conventions))) > 1:
                text = f"data.label_conventions has {' and '.join(named)}. Keep one."
                yield Problem.of(text, "data.label_conventions")
        if self.val_last and self.val_ids:
            text = "data.val_last is for data that has no list of validation frames. Unset it, or data.val_ids."
            yield Problem.of(text, "data.val_last")
        if self.split_lists and (self.val_ids or self.val_last):
            text = "data.split_lists names both splits. Unset it, or data.val_ids and data.val_last."
            yield Problem.of(text, "data.split_lists")
        if self.val_gap and not self.val_last:
            yield Problem.of("data.val_gap needs data.val_last. Set that, or unset the gap.", "data.val_gap")


_BUILT_IN: dict[str, type[DataConfig]] = {
    "kitti": KittiConfig,
    "kitti_plain": PlainKittiConfig,
    "simulated": KittiConfig,
    "waymo": WaymoConfig,
    "custom": CustomConfig,
}


def data_class(name: str) -> type[DataConfig]:
    return _BUILT_IN.get(name.lower()) or (DATASETS[name].Options if name in DATASETS else UnloadedData)
