"""Hydra's reader of YAML files, made to accept what editors save and to explain what it cannot."""

from importlib import resources
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.core_plugins.importlib_resources_config_source import (
    ImportlibResourcesConfigSource,
)
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf
from omegaconf._utils import get_yaml_loader
from omegaconf.errors import OmegaConfBaseException

from rlrun.config import files, limits, spelling, stored
from rlrun.errors import Refusal, first_line


class YamlSource(FileConfigSource):
    def file(self, config_path: str) -> Path:
        return Path(self.path, self._normalize_file_name(config_path))

    def load_config(self, config_path: str) -> ConfigResult:
        return _load(self, self.file(config_path), config_path)


class PackageSource(ImportlibResourcesConfigSource):
    """For `hydra.searchpath=[pkg://NAME]`."""

    def load_config(self, config_path: str) -> ConfigResult:
        if self.provider == "hydra":
            return super().load_config(config_path)
        resource = resources.files(self.path) / self._normalize_file_name(config_path)
        with resources.as_file(resource) as file:
            return _load(self, file, config_path)


def _load(source: ConfigSource, file: Path, config_path: str) -> ConfigResult:
    text = files.read_text(file)
    if not text.strip():
        raise Refusal(f"{file} is empty.")
    try:
        content = _parse(text, file)
        if not isinstance(content, dict):
            found = "a list" if isinstance(content, list) else "one value"
            raise Refusal(f"{file} must hold `key: value` lines, not {found}.")
        header = source._get_header_dict(text)
        if stored.is_stored_config(file) and "defaults" not in content:
            content = stored.as_written(file, content)
        config = OmegaConf.create(content)
    except yaml.MarkedYAMLError as error:
        raise Refusal(_syntax_message(file, text, error)) from None
    except yaml.reader.ReaderError:
        raise Refusal(
            f"{file} has control characters (it may be UTF-16). Save it as UTF-8."
        ) from None
    except (OmegaConfBaseException, OSError, ValueError) as error:
        raise Refusal(f"{file}: {first_line(error)}") from None
    if header["package"] is None and config_path.startswith(("experiment/", "preset/")):
        header["package"] = "_global_"  # the only package that makes sense for these
    return ConfigResult(source.provider, source.full_path(), config, header)


def _parse(text: str, file: Path) -> Any:
    limits.check_yaml(text, file)
    loader = get_yaml_loader()(text)
    if (root := loader.get_single_node()) is None:  # only comments
        return {}
    spelling.clarify_yaml(root, file)
    content = loader.construct_document(root)
    return {} if content is None else content


def _syntax_message(file: Path, text: str, error: yaml.MarkedYAMLError) -> str:
    marks = [mark for mark in (error.problem_mark, error.context_mark) if mark is not None]
    lines = [*text.splitlines(), "", ""]  # a mark can be past the end
    for mark in marks:
        for character, name in (("\t", "a tab"), ("\xa0", "a non-breaking space")):
            if character in lines[mark.line].partition("#")[0]:
                return f"{file}, line {mark.line + 1}: YAML does not allow {name} here. Use spaces."
    found = lines[marks[0].line][marks[0].column :][:1]
    problem = str(error.problem).replace("character that", f"{found}, which")
    return f"{file}, line {marks[0].line + 1}: {problem}."
