"""A release's scans as a torch Dataset."""

from pathlib import Path
from typing import TypedDict

from causalworld.models.heart.imaging.files import load_scan, scan_files

try:
    import torch
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("ScanDataset needs torch; in its clone: pip install '.[torch]'") from error


class Item(TypedDict):
    """One person's scan, as tensors.

    Attributes:
        subject_id: Whose it is.
        cine: From 0 to 1, shaped (slice, frame, row, column).
        t1map: In ms, shaped (slice, row, column). It is 0 outside the myocardium.
        myocardium: Which pixels of the map are myocardium.
    """

    subject_id: str
    cine: torch.Tensor
    t1map: torch.Tensor
    myocardium: torch.Tensor


class ScanDataset(torch.utils.data.Dataset[Item]):
    """The scans of one visit, in order of subject id. It reads the release alone.

    Args:
        world: The folder of a world that was saved with pixels, or of its release.
        visit: 1 or 2.
    """

    def __init__(self, world: str | Path, visit: int = 1) -> None:
        self._files = list(scan_files(world, visit).values())

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: int) -> Item:
        """One person's scan.

        Args:
            index: Its place in the order, from 0.
        """
        path = self._files[index]
        cine, t1map = map(torch.from_numpy, load_scan(path))
        return Item(
            subject_id=path.stem, cine=cine / 255, t1map=t1map.nan_to_num(), myocardium=~t1map.isnan()
        )
