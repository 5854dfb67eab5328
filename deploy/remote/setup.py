"""toolwire without its engines: pip install ./deploy/remote

An extra can only add requirements, so this builds the project above with fewer. It keeps the name,
so that either install replaces the other.
"""

import re
import tomllib
from pathlib import Path

from setuptools import setup

ROOT = Path("../..")
ONLY_FOR_ENGINES = {"cbor2", "peft", "sentence-transformers", "torch", "vllm", "xgrammar"}

whole = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
project, layout = whole["project"], whole["tool"]["setuptools"]
entry_points = project["entry-points"] | {"console_scripts": project["scripts"]}

setup(
    name=project["name"],
    version=project["version"] + "+light",
    description=project["description"],
    license=project["license"],
    python_requires=project["requires-python"],
    install_requires=[
        line
        for line in project["dependencies"]
        if re.split(r"[^\w.-]", line)[0] not in ONLY_FOR_ENGINES
    ],
    extras_require=project["optional-dependencies"],
    entry_points={
        group: [f"{name} = {target}" for name, target in points.items()]
        for group, points in entry_points.items()
    },
    package_dir={name: str(ROOT / folder) for name, folder in layout["package-dir"].items()},
    package_data={"": layout["package-data"]["*"]},
)
