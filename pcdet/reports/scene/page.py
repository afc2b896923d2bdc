"""The scene in 3D, as one page that needs no other file, no network and no GPU."""

from base64 import b64encode
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from pcdet.files import write_text
from pcdet.reports.scene import BACKGROUND, FAINT, INK, Scene


def write_page(scene: Scene, path: Path) -> None:
    points, colours = scene.coloured_points()
    layers = scene.layers()
    data = {
        "points": b64encode(points.astype("<f4").tobytes()).decode(),
        "colours": b64encode(colours.tobytes()).decode(),
        "range": scene.range,
        "layers": [
            {
                "colour": layer.colour,
                "predicted": layer.predicted,
                "boxes": [{"corners": box.corners.round(3).tolist(), "text": box.text} for box in layer.outlines],
            }
            for layer in layers
        ],
    }
    templates = Environment(loader=PackageLoader("pcdet.reports", "scene"), autoescape=True, undefined=StrictUndefined)
    page = templates.get_template("scene.html.jinja")
    write_text(path, page.render(scene=scene, layers=layers, data=data, background=BACKGROUND, ink=INK, faint=FAINT))
