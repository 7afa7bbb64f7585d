"""Reading YAML that holds settings: a config, a method or a sweep."""

from pathlib import Path
from typing import Any

import yaml

from acclimate.data.label_files import read_yaml


class _UniqueKeyLoader(yaml.SafeLoader):
    """YAML lets a repeated key replace the first, and a whole section would be lost without a word."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if key.value in keys[:position]:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is there twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def read_settings(file: Path) -> Any:
    return read_yaml(file, _UniqueKeyLoader)
