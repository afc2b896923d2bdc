"""People on foot, seated and on bicycles, in metres. `rng` decides who they are, and `phase` where their legs are."""

import math

from numpy.random import Generator

from pcdet.datasets.simulator.twin.parts import REFLECTOR, RUBBER, Part, Size, Span, rod

_SKIN = 0.42


def pedestrian(size: Size, rng: Generator, phase: float) -> list[Part]:
    length, width, height = size
    build, top, trousers = _figure(height, rng)
    # Boxes are drawn around the longest stride.
    stride = min(max(length / 2 - 0.15, 0.03), 0.38) * math.sin(phase)
    hip, shoulder = (rng.uniform(-0.05, 0.02), 0.5 * height), (rng.uniform(-0.02, 0.08), 0.82 * height)
    parts = _upper_body(hip, shoulder, height, build, top)
    for side in (-1, 1):
        step = side * stride
        knee, hand = (0.6 * step + 0.04, 0.28 * height), (0.08 - 0.7 * step, rng.uniform(0.44, 0.6) * height)
        parts += _leg(hip, knee, (step, 0), build, trousers, side * 0.1 * build)
        parts.append(rod(shoulder, hand, 0.1 * build, top, side * min(0.23 * build, 0.42 * width)))
    if rng.random() < 0.25:  # a coat or a skirt
        parts.append(Part(hip[0], 0, 0.47 * height, 0.36 * build, 0.46 * build, 0.42 * height, top, rounded=True))
    if rng.random() < 0.25:
        parts.append(_rucksack(hip, shoulder, rng))
    if rng.random() < 0.25:  # a bag
        parts.append(Part(0, rng.choice((-0.4, 0.4)) * width, rng.uniform(0.25, 0.55) * height, 0.35, 0.13, 0.3, top))
    return parts


def sitter(size: Size, rng: Generator, phase: float) -> list[Part]:
    length, _, height = size
    build, top, trousers = _figure(1.7, rng)
    hip, knee = (-0.25 * length, 0.4 * height), (0.25 * length, 0.43 * height)
    shoulder = (hip[0] + rng.uniform(-0.05, 0.15), 0.77 * height)
    parts = [*_upper_body(hip, shoulder, height, build, top), Part(hip[0], 0, 0.3 * height, 0.42, 0.45, 0.05, 0.3)]
    for side in (-1, 1):
        parts += _leg(hip, knee, (knee[0] + 0.08 * math.sin(phase), 0), build, trousers, side * 0.12)
        parts.append(rod(shoulder, (0.1 * length, 0.5 * height), 0.1 * build, top, side * 0.23 * build))
    return parts


def cyclist(size: Size, rng: Generator, phase: float) -> list[Part]:
    length, width, height = size
    build, top, trousers = _figure(height, rng)
    hip = (-0.15 * length, 0.55 * height)
    shoulder = (hip[0] + rng.uniform(0.1, 0.42), 0.83 * height)
    parts = bicycle(size, rng) + _upper_body(hip, shoulder, height, build, top)
    for side in (-1, 1):
        ahead, up = side * 0.17 * math.cos(phase), side * 0.17 * math.sin(phase)
        knee, pedal = (hip[0] + 0.3 + 0.4 * up, 0.41 * height + 0.7 * up), (ahead - 0.05 * length, 0.3 + up)
        parts += _leg(hip, knee, pedal, build, trousers, side * 0.14)
        parts.append(rod(shoulder, (0.2 * length, 1.02), 0.09 * build, top, side * min(0.2 * build, 0.4 * width)))
    if rng.random() < 0.35:
        parts.append(_rucksack(hip, shoulder, rng))
    return parts


def bicycle(size: Size, rng: Generator) -> list[Part]:
    length, paint = size[0], rng.uniform(0.1, 0.5)
    wheel = min(0.7, 0.42 * length)
    axle = (length - wheel) / 2
    crank, saddle, stem = (-0.05 * length, 0.3), (-0.15 * length, 0.92), (0.2 * length, 1.02)
    tubes = (crank, saddle), (crank, stem), (stem, (axle, wheel / 2)), (saddle, (-axle, wheel / 2))
    parts = [
        *[Part(x, 0, wheel / 2, wheel, 0.1, wheel, 2.5 * RUBBER, rounded=True, gaps=0.5) for x in (-axle, axle)],
        *[rod(start, end, 0.055, paint) for start, end in tubes],
        Part(stem[0], 0, stem[1], 0.05, 0.56, 0.05, paint),
        Part(saddle[0], 0, saddle[1], 0.27, 0.17, 0.08, RUBBER, rounded=True),
        Part(-0.46 * length, 0, 0.65, 0.03, 0.08, 0.06, REFLECTOR),
    ]
    if rng.random() < 0.35:  # a basket or panniers
        parts.append(Part(-axle, 0, rng.uniform(0.55, 0.85), 0.35, 0.36, 0.26, rng.uniform(0.15, 0.55), gaps=0.2))
    return parts


def _figure(height: float, rng: Generator) -> tuple[float, float, float]:
    """Girth against the average adult's, and the albedo of a top and of trousers."""
    return rng.uniform(1, 1.35) * height / 1.75, rng.uniform(0.2, 0.7), rng.uniform(0.13, 0.6)


def _upper_body(hip: Span, shoulder: Span, height: float, build: float, top: float) -> list[Part]:
    head = Part(shoulder[0] + 0.03, 0, height - 0.14, 0.23, 0.2, 0.28, _SKIN, rounded=True)
    return [rod(hip, shoulder, 0.26 * build, top)._replace(width=0.38 * build, depth=0.03), head]


def _leg(hip: Span, knee: Span, foot: Span, build: float, trousers: float, y: float) -> list[Part]:
    return [rod(hip, knee, 0.17 * build, trousers, y), rod(knee, foot, 0.12 * build, trousers, y)]


def _rucksack(hip: Span, shoulder: Span, rng: Generator) -> Part:
    x = (hip[0] + shoulder[0]) / 2 - 0.18
    return Part(x, 0, shoulder[1] - 0.2, 0.26, 0.34, 0.48, rng.uniform(0.1, 0.6), rounded=True)
