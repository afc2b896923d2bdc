"""Cars, vans, trucks, trams and trailers, drawn in shares of their box."""

from dataclasses import dataclass

from numpy.random import Generator

from pcdet.datasets.simulator.twin.parts import REFLECTOR, RUBBER, Part, Size, block, stretched

_DARK_SHARE = 0.68


@dataclass(frozen=True)
class _Style:
    tail: float
    roof_back: float
    roof_front: float
    scuttle: float
    """The cabin and its roof start and end at these places, from -0.5 at the back to 0.5 at the front."""
    belt: float
    """The height of the windows' lower edge."""
    glazed_from: float = -0.5
    """Behind this, the cabin has panels instead of windows."""


_HATCHBACK = _Style(-0.48, -0.35, 0.06, 0.27, 0.63)
_SALOON = _Style(-0.37, -0.2, 0.05, 0.23, 0.65)
_ESTATE = _Style(-0.49, -0.39, 0.05, 0.22, 0.63)
_COUPE = _Style(-0.42, -0.16, 0.01, 0.19, 0.68)
_CITY_CAR = _Style(-0.49, -0.42, 0.08, 0.34, 0.59)
_OFF_ROADER = _Style(-0.49, -0.43, 0.09, 0.22, 0.64)
_MINIBUS = _Style(-0.495, -0.46, 0.17, 0.35, 0.57)
_PANEL_VAN = _Style(-0.495, -0.48, 0.21, 0.36, 0.55, glazed_from=0.12)


def car(size: Size, rng: Generator) -> list[Part]:
    length, _, height = size
    if height > 1.62:
        styles = _OFF_ROADER, _OFF_ROADER, _CITY_CAR, _MINIBUS
    elif length < 3.9:
        styles = _HATCHBACK, _HATCHBACK, _CITY_CAR, _COUPE
    else:
        styles = _SALOON, _ESTATE, _HATCHBACK, _COUPE
    return _body(styles[rng.integers(4)], size, _paint(_DARK_SHARE, rng), rng)


def van(size: Size, rng: Generator) -> list[Part]:
    panelled = rng.random() < (0.8 if size[2] > 2.2 else 0.3)
    return _body(_PANEL_VAN if panelled else _MINIBUS, size, _paint(0.25, rng), rng)


def truck(size: Size, rng: Generator) -> list[Part]:
    cab, paint = max(0.5 - 2 / size[0], 0), _paint(0.2, rng)
    parts = [
        block((cab, 0.5), 0.94, (0.12, 0.5), paint)._replace(corner=0.15),
        block((cab, 0.5), 0.94, (0.5, rng.uniform(0.75, 0.95)), paint)._replace(front=0.15, gaps=0.5, corner=0.2),
        block((-0.5, cab - 0.02), 1, (rng.uniform(0.2, 0.32), 1 if rng.random() < 0.8 else 0.6), rng.uniform(0.2, 0.6)),
        block((-0.48, cab), 0.7, (0.12, 0.32), 0.2),
        block((-0.5, -0.49), 0.8, (0.15, 0.2), REFLECTOR),
    ]
    return stretched(parts + _wheels((-0.28, 0.36), 1, size), size)


def tram(size: Size, rng: Generator) -> list[Part]:
    paint = rng.uniform(0.13, 0.4)
    parts = [
        block((-0.5, 0.5), 1, (0.05, 0.42), paint)._replace(corner=0.5),
        block((-0.5, 0.5), 1, (0.42, 0.75), 0.1)._replace(gaps=0.8, corner=0.5),
        block((-0.49, 0.49), 1, (0.75, 0.97), paint)._replace(side=0.1, corner=0.5),
    ]
    return stretched(parts, size)


def trailer(size: Size, rng: Generator) -> list[Part]:
    """KITTI's Misc is mostly trailers and caravans."""
    load = block((-0.5, rng.uniform(0.25, 0.5)), 0.95, (rng.uniform(0.1, 0.3), 1), rng.uniform(0.15, 0.6))
    parts = [load._replace(front=rng.uniform(0, 0.2), corner=0.05), block((0, 0.5), 0.08, (0.2, 0.26), 0.3)]
    return stretched(parts + _wheels((-0.08,), min(0.6, size[2] / 2), size), size)


def _paint(dark_share: float, rng: Generator) -> float:
    return rng.uniform(0.04, 0.115) if rng.random() < dark_share else rng.uniform(0.14, 0.45)


def _body(style: _Style, size: Size, paint: float, rng: Generator) -> list[Part]:
    roof_back, roof_front, scuttle, belt = (
        value + rng.uniform(-0.025, 0.025) for value in (style.roof_back, style.roof_front, style.scuttle, style.belt)
    )
    tail, roof_back = style.tail, max(roof_back, style.tail)
    sill, nose, eaves = rng.uniform(0.18, 0.27) / size[2], belt * rng.uniform(0.62, 0.8), rng.uniform(0.9, 0.94)
    corner, lean = rng.uniform(0.18, 0.38), rng.uniform(0.06, 0.12)
    back, front = (roof_back - tail) / (scuttle - tail), (scuttle - roof_front) / (scuttle - tail)
    cabin = block((tail, scuttle), 0.95, (belt, eaves), paint)._replace(front=front, back=back, side=lean, corner=0.13)
    roof = block((roof_back, roof_front), 0.95 * (1 - 2 * lean), (eaves, 1), paint)
    pillar, plate = (roof_back + roof_front) / 2, rng.uniform(0.25, 0.5)
    parts = [
        block((-0.5, 0.5), 1, (sill, nose), paint)._replace(corner=corner),
        block((-0.495, 0.49), 1, (nose, belt), paint)._replace(
            front=(0.49 - scuttle) * rng.uniform(0.5, 1), back=0.012, side=0.025, corner=corner
        ),
        cabin._replace(gaps=rng.uniform(0.65, 0.95)),
        roof._replace(front=0.2, back=0.15, side=0.12, corner=0.1),
        block((pillar - 0.015, pillar + 0.015), 0.96, (belt, eaves), paint)._replace(side=lean),
        block((-0.503, -0.49), 0.3, (plate, plate + 0.075), REFLECTOR),
        block((0.49, 0.503), 0.3, (sill + 0.08, sill + 0.15), REFLECTOR),
    ]
    if style.glazed_from > tail:
        parts.append(block((tail, style.glazed_from), 0.96, (belt, eaves), paint)._replace(side=lean, corner=0.08))
    lamp = rng.uniform(0.3, REFLECTOR)
    for side in (-1, 1):
        parts += [
            Part(-0.45, 0.36 * side, belt - 0.08, 0.08, 0.22, 0.12, lamp, rounded=True),
            Part(0.44, 0.34 * side, nose, 0.08, 0.22, 0.1, 0.35, rounded=True),
            Part(scuttle - 0.07, 0.52 * side, belt + 0.04, 0.03, 0.12, 0.08, paint, rounded=True),  # mirror
            *[
                Part(x, 0.21 * side, belt, 0.06, 0.28, 0.46, 0.12, rounded=True) for x in (pillar, pillar - 0.17)
            ],  # seats
        ]
    return stretched(parts + _wheels((-0.3, 0.31), rng.uniform(0.58, 0.7), size), size)


def _wheels(axles: tuple[float, ...], diameter: float, size: Size) -> list[Part]:
    length, height = diameter / size[0], diameter / size[2]
    return [
        Part(x, y, height / 2, length, 0.2, height, 1.2 * RUBBER, rounded=True) for x in axles for y in (-0.42, 0.42)
    ]
