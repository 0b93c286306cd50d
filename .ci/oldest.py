"""Write requirements that pin each dependency at its lower bound: oldest.py PYPROJECT OUTPUT [EXTRA ...]."""

import sys
import tomllib
from pathlib import Path

pyproject, output, *extras = sys.argv[1:]
project = tomllib.loads(Path(pyproject).read_text())["project"]
requirements = project["dependencies"] + [line for extra in extras for line in project["optional-dependencies"][extra]]
Path(output).write_text("".join(f"{line.replace('>=', '==')}\n" for line in requirements))
