"""The metadata is in pyproject.toml. This puts cfgs/ into the wheel as pcdet/cfgs, so that it is stored only once."""

from setuptools import find_packages, setup

setup(packages=[*find_packages(include=["pcdet*"]), "pcdet.cfgs"], package_dir={"pcdet.cfgs": "cfgs"})
