"""Finding config files, and the files that they build on."""

from pathlib import Path

from pcdet.config.layers import ConfigLayer, blame, folded_key, look_up
from pcdet.config.overrides import Override
from pcdet.config.spelling import folded, speller
from pcdet.config.yaml_text import read_layer
from pcdet.errors import UserError, did_you_mean
from pcdet.run_files import is_run, run_around

MAX_FILES = 50

_PACKAGE = Path(__file__).parents[1]
# A wheel has the configs inside the package; a clone has them beside it.
PACKAGED = _PACKAGE / "cfgs" if (_PACKAGE / "cfgs").is_dir() else _PACKAGE.parent / "cfgs"


def packaged_configs() -> list[str]:
    return sorted(f"{path.parent.name}/{path.stem}" for path in PACKAGED.glob("*/*.yaml"))


def find_config(name: str | Path, folder: Path = Path()) -> Path:
    """The file of that name, seen from `folder`, or else the packaged config."""
    path = folder / name
    packaged = Path(name).as_posix().lower().removesuffix(".yaml").removeprefix("cfgs/")
    if path.is_file():
        return path
    if packaged in packaged_configs():
        return PACKAGED / f"{packaged}.yaml"
    neighbours = [str(Path(name).with_name(other.name)) for other in path.parent.glob("*.y*ml") if Path(name).name]
    hint = did_you_mean(str(name), neighbours + packaged_configs()) or "'pcdet list' names those."
    raise UserError(f"'{name}' is neither a config file nor a packaged config. {hint}")


def inherit(path: Path, layer: ConfigLayer) -> list[ConfigLayer]:
    """The layer read from `path`, after its bases. A file that two of them share counts once, at its first use."""
    layers: dict[Path, ConfigLayer] = {}

    def visit(path: Path, layer: ConfigLayer, heirs: tuple[Path, ...], is_saved: bool) -> None:
        lineage = (*heirs, path.resolve())
        # A run may be someone else's, and so may any file that its config leads to.
        is_saved = is_saved or is_run(path.parent) or run_around(path) is not None
        for name in _names(layer, "base"):
            place = blame([layer], ("base",))
            try:
                base = find_config(name, path.parent)
            except UserError as error:
                raise UserError(f"{place}: the base {error}") from None
            if base.resolve() in lineage:
                circle = " -> ".join(file.name for file in (*lineage, base))
                raise UserError(f"{place}: the bases form a circle ({circle}). Remove one of them.")
            if base.resolve() not in layers:
                if len(layers) + len(lineage) >= MAX_FILES:
                    raise UserError(f"{place}: a config may be made of at most {MAX_FILES} files. Merge some.")
                visit(base, read_layer(base), lineage, is_saved)
        unread = ("base", "plugins", "study") if is_saved else ("base",)
        settings = {name: value for name, value in layer.settings.items() if folded(name) not in unread}
        plugins = [beside(path, plugin) for plugin in _names(layer, "plugins")]
        if (key := speller(settings)("plugins")) in settings:
            settings[key] = plugins
        layers[lineage[-1]] = ConfigLayer(
            settings, layer.places, layer.is_base or bool(heirs), tuple(plugins) if is_saved else ()
        )

    visit(path, layer, (), is_saved=False)
    return list(layers.values())


def bases_named_by(override: Override) -> list[ConfigLayer]:
    """What the configs say that an override names as its `base`. Paths start from the working directory."""
    return inherit(Path("override"), ConfigLayer({"base": override.value}, {(): override.origin}))[:-1]


def is_base(override: Override) -> bool:
    return folded_key(override.key) == ("base",)


def _names(layer: ConfigLayer, key: str) -> list[str]:
    value = look_up(layer.settings, (key,)) or []
    names = value if isinstance(value, list) else [value]
    if not all(isinstance(name, str) for name in names):
        raise UserError(f"{blame([layer], (key,))}: '{key}' must be a list of names or paths.")
    return names


def beside(config: Path, name: str) -> str:
    """The path of the file of that name beside the config, if there is one. Otherwise the name as it is."""
    file = config.parent / name
    return str(file.resolve()) if file.is_file() else name
