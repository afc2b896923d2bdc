"""OpenPCDet's lists of frames, in the folder `ImageSets` beside the clouds."""

from collections.abc import Collection, Sequence

from pcdet.datasets.base import Split
from pcdet.datasets.custom_format.folder import CloudFolder
from pcdet.datasets.ids import read_ids
from pcdet.errors import UserError, sample_of


def read_split_lists(folder: CloudFolder, names: Sequence[str], skipped: Collection[str]) -> dict[Split, list[str]]:
    paths, lists = [folder.root / "ImageSets" / f"{name}.txt" for name in names], []
    for path in paths:
        if not path.is_file():
            raise UserError(f"{path} is missing. List the split's frames there, or correct data.split_lists.")
        lists.append(ids := read_ids(path, folder.names))
        if missing := [frame_id for frame_id in ids if frame_id not in folder.names and frame_id not in skipped]:
            raise UserError(
                f"{len(missing)} of the {len(ids)} frames in {path} have no cloud in {folder.clouds} "
                f"({sample_of(missing)}). Restore the clouds, or mend the list: one name a line, with no suffix."
            )
    train, val = lists
    if both := sorted(set(train) & set(val)):
        raise UserError(
            f"{len(both)} frame(s) are in both {paths[0]} and {paths[1]} ({sample_of(both)}), so AP would be measured "
            "on training data. Remove them from one list."
        )
    return {"train": train, "val": val}
