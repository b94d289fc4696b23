"""The resolver as a Hydra config loader, so that `--cfg` and completion use it too."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import Override
from hydra.core.utils import JobRuntime, setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, flag_override
from omegaconf.errors import ConfigAttributeError, OmegaConfBaseException

from rlrun.config import files
from rlrun.config.catalog import Catalog, Stack
from rlrun.config.hydra_node import Node, differing_keys, job_node, plain_node
from rlrun.config.interpolation import escaped, register_resolvers
from rlrun.config.limits import InterpolationBudget
from rlrun.config.overrides import line_of, parse, refuse_sweeps
from rlrun.config.resolver import Resolved, Resolver, refuse_unused
from rlrun.config.source import PackageSource, YamlSource
from rlrun.errors import Refusal, did_you_mean, first_line

# Set here, not in config.yaml, so that they also hold for a config given by --config-path.
HYDRA_DEFAULTS = {
    "output": "named",
    "launcher": "fused",
    "sweeper": "basic",
    "help": None,
    "hydra_help": "default",
    "hydra_logging": "none",
    "job_logging": "none",
    "callbacks": None,
}
# Parts of the `hydra` node that are worked out for each job, or by Hydra as it needs them.
PER_JOB = {"job", "run", "sweep", "sweeper", "runtime", "overrides"}
PER_JOB |= {"help", "hydra_help", "hydra_logging", "job_logging"}


class Composer(ConfigLoaderImpl):
    def __init__(
        self,
        typed: Sequence[Override] = (),
        config_dir: str | None = None,
        config_path: str | None = None,
        config_name: str | None = None,
    ) -> None:
        _set_up_hydra()
        search_path = create_config_search_path(f"file://{files.CONF}")
        if config_path is not None:
            folder = files.config_folder(config_path, "--config-path")
            search_path.prepend("config-path", f"file://{folder}", SearchPathQuery("main"))
        if config_dir is not None:
            folder = files.config_folder(config_dir, "--config-dir")
            search_path.prepend("config-dir", f"file://{folder}", SearchPathQuery("schema"))
        SourcesRegistry.instance().types |= {"file": YamlSource, "pkg": PackageSource}
        super().__init__(search_path)
        self.config_name = (config_name or "config").removesuffix(".yaml")
        lines = [line_of(override) for override in typed if override.is_hydra_override()]
        with InterpolationBudget():
            _, repository = self._parse_overrides_and_create_caching_repo(self.config_name, lines)
        self.resolver = Resolver(Catalog(repository, self.config_name), self.node)
        self._nodes: dict[str, Node] = {}

    def hydra_config(self, typed: Sequence[Override]) -> DictConfig:
        """A config with only the `hydra` node, composed by Hydra itself."""
        fixed = [override for override in typed if not override.is_sweep_override()]
        config = self._compose(self.resolver.stack(fixed), fixed)
        config.hydra.overrides.task = [line_of(o) for o in typed if not o.is_hydra_override()]
        return config

    def node(self, stack: Stack, typed: Sequence[Override]) -> Node:
        """Composed once for all the jobs whose files and overrides say the same about Hydra."""
        if (name := _about_hydra(stack, typed)) not in self._nodes:
            self._compose(stack, typed)
        return self._nodes[name]

    def _compose(self, stack: Stack, typed: Sequence[Override]) -> DictConfig:
        lines = stack.lines + _hydra_lines(typed)
        with InterpolationBudget():
            try:
                config = super().load_configuration(self.config_name, lines, RunMode.RUN)
            except KeyError as error:
                name = error.args[0]
                raise Refusal(f"hydra.job.env_copy names {name}, which is not set.") from None
            with flag_override(config, "struct", False):
                for key in [key for key in config if key != "hydra"]:
                    del config[key]
            for key in config.hydra.keys() - PER_JOB:
                _resolve_for_command(config.hydra, key)
        self._nodes[_about_hydra(stack, typed)] = plain_node(config)
        return config

    def refuse_mixed_settings(self, jobs: Sequence[Sequence[Override]]) -> None:
        """Swept experiments may each set Hydra's settings, but a sweep has only one of most."""
        nodes = [self.node(self.resolver.stack(job), job) for job in jobs]
        for node in {id(node): node for node in nodes}.values():
            for key in differing_keys(nodes[0], node):
                raise Refusal(
                    f"{key} holds for a whole sweep, but the swept files set it differently."
                    " Make them agree, or train each with a command of its own."
                )

    def whole_config(self, hydra_config: DictConfig, job: Resolved) -> DictConfig:
        """A job's values beside the `hydra` node, as Hydra's own code expects them."""
        config = OmegaConf.create({"hydra": hydra_config.hydra, **escaped(job.config)})
        node = job_node(plain_node(hydra_config), job.overrides, job.stack.choices, job.number)
        for key in ("id", "num", "override_dirname"):
            config.hydra.job[key] = node["job"][key]
        config.hydra.job.env_set = escaped(job.variables)
        config.hydra.runtime.output_dir = node["runtime"]["output_dir"]
        OmegaConf.set_struct(config, True)
        return config

    def load_configuration(
        self,
        config_name: str | None,
        overrides: list[str],
        run_mode: RunMode,
        from_shell: bool = True,
        validate_sweep_overrides: bool = True,
    ) -> DictConfig:
        typed = [parse(line) for line in overrides]
        if run_mode == RunMode.RUN:
            refuse_sweeps(typed)
        hydra_config = self.hydra_config(typed)
        job = self.resolver.resolve([o for o in typed if not o.is_sweep_override()])
        return self.whole_config(hydra_config, job)

    def check(self, typed: Sequence[Override]) -> None:
        """Refuse what can be refused of a single job without its env and its trainer."""
        refuse_sweeps(typed)
        self.hydra_config(typed)
        refuse_unused([self.resolver.resolve(typed)])


@contextmanager
def hydra_errors_as_refusals() -> Iterator[None]:
    try:
        yield
    except MissingConfigException as error:
        message = str(error).partition("\n")[0].rstrip(".")
        name = (error.missing_cfg_file or "").rpartition("/")[2]
        raise Refusal(f"{message}.{did_you_mean(name, error.options or [])}") from None
    except (HydraException, OmegaConfBaseException) as error:
        if isinstance(cause := error.__cause__, ConfigAttributeError) and cause.full_key:
            section = cause.full_key.rpartition(".")[0]
            keys = [f"{section}.{key}" for key in cause.parent_node]
            raise Refusal(
                f"{cause.full_key} is not a known key.{did_you_mean(cause.full_key, keys)}"
            ) from None
        lines = (str(error) or str(error.__cause__)).splitlines()
        raise Refusal(" ".join(line for line in lines if not line.startswith(" "))) from None


def _hydra_lines(typed: Sequence[Override]) -> list[str]:
    return [line_of(override) for override in typed if override.key_or_group.startswith("hydra.")]


def _about_hydra(stack: Stack, typed: Sequence[Override]) -> str:
    choices = {group: name for group, name in stack.choices.items() if group.startswith("hydra/")}
    return repr(([each.hydra for each in stack.layers if each.hydra], choices, _hydra_lines(typed)))


def _resolve_for_command(hydra: DictConfig, key: Any) -> None:
    """Refuse by name a setting of the whole command that refers to a job's values."""
    try:
        if OmegaConf.is_config(value := hydra.get(key)):
            OmegaConf.to_container(value, resolve=True)
    except OmegaConfBaseException as error:
        raise Refusal(
            f"{error.full_key} holds for the whole command, so it cannot use a job's values:"
            f" {first_line(error)}"
        ) from None


def _set_up_hydra() -> None:
    version.setbase("1.3")
    setup_globals()
    register_resolvers()
    JobRuntime().set("name", "rlrun")
    stored = ConfigStore.instance().repo["hydra"]["config.yaml"].node
    stored.defaults = [{group: option} for group, option in HYDRA_DEFAULTS.items()]
