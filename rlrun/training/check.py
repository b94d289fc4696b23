"""Refuses, before anything is written, a run whose parts do not fit together."""

import torch
from gymnasium import spaces

from rlrun.algos.trainer import Trainer
from rlrun.envs.interface import EnvSpec
from rlrun.errors import Refusal
from rlrun.experience.normalization import has_measurements
from rlrun.models.actions import Controls
from rlrun.models.encoder import Encoder
from rlrun.models.network import Network
from rlrun.registry import TRAINERS, trainer_class
from rlrun.settings import NetworkSettings, RunSettings
from rlrun.training import memory
from rlrun.training.assembly import has_users_code, routine_for
from rlrun.training.learner import Learner
from rlrun.training.rules.probe import broken_by_network, check_rules, explaining
from rlrun.training.rules.state import line_setting
from rlrun.usercode.blame import BrokenRule, at_line, no_exit

# Each env's traces take backward passes of their own, which are slow to run and to compile.
MAX_TRACED_ENVS = 16


def check(settings: RunSettings, spec: EnvSpec) -> dict[str, str]:
    """Raises `Refusal`, or returns the keys that have no effect on this run, with the reasons."""
    torch.set_num_threads(1)  # workers may be forked later, which OpenMP's threads do not survive
    trainer = trainer_class(settings.algo.name, settings.algo.target)
    check_actions(settings.algo.name, trainer, spec)
    check_network(settings, trainer, spec)
    if trainer.has_traces and settings.env.num_envs > MAX_TRACED_ENVS:
        raise Refusal(
            f"{settings.algo.name} keeps eligibility traces for each env, so env.num_envs may be "
            f"at most {MAX_TRACED_ENVS}. Use env.num_envs=1, or algo=a2c for many envs."
        )
    if settings.solved.stop and settings.solved.threshold is None and spec.reward_threshold is None:
        raise Refusal(f"{spec.id} has no reward threshold to stop at. Set solved.threshold.")
    needed = memory.model_bytes(settings, spec)
    memory.refuse_excess(needed)
    with explaining(settings), no_exit():
        learner = Learner([settings], spec)
        feed = learner.trainer.feed()
        idle = idle_settings(settings, learner.trainer, spec)
    check_state(learner.trainer)
    memory.refuse_excess(needed | memory.experience_bytes(settings, spec, feed, learner.fields))
    with explaining(settings):
        routine = routine_for(learner, spec)
    if settings.device == "cuda" and routine.shares_weights:
        raise Refusal(
            f"{settings.algo.name}'s workers share their weights in the CPU's memory. "
            "Use device=cpu, or algo=a2c on a GPU."
        )
    if has_users_code(settings):
        check_rules(settings, spec)
    return idle


def takes(trainer: type[Trainer], space: spaces.Space) -> bool:
    unbounded = isinstance(space, spaces.Box) and not Controls(space).bounded.all()
    return isinstance(space, trainer.actions) and not (unbounded and trainer.needs_bounds)


def check_actions(name: str, trainer: type[Trainer], spec: EnvSpec) -> None:
    space = spec.action_space
    if takes(trainer, space):
        return
    others = ", ".join(key for key, other in TRAINERS.items() if takes(other, space))
    if isinstance(space, trainer.actions):
        need, env = "finite action bounds", "pendulum"
    elif spaces.Box in trainer.actions:
        need, env = "continuous actions", "pendulum"
    else:
        need, env = "Discrete actions", "cartpole"
    raise Refusal(
        f"{name} needs {need}, but {spec.id} has {space}. "
        f"Try env={env}, or an algo that takes this env: {others}."
    )


def check_network(settings: RunSettings, trainer: type[Trainer], spec: EnvSpec) -> None:
    network, name = settings.network, settings.algo.name
    for wanted, ability, kind in (
        (network.shared, "can_share", "shared"),
        (network.dueling, "can_duel", "dueling"),
    ):
        if wanted and not getattr(trainer, ability):
            others = ", ".join(key for key, other in TRAINERS.items() if getattr(other, ability))
            raise Refusal(
                f"{name} cannot use a {kind} network. Try network=mlp, or one of: {others}."
            )
    if network.init == "table":
        if not isinstance(spec.observation_space, spaces.Discrete):
            raise Refusal(
                f"A tabular network needs Discrete observations, but {spec.id} has "
                f"{type(spec.observation_space).__name__}. Try network=mlp or env=corridor."
            )
        if network.critic_hidden:
            raise Refusal(
                "A tabular network has no hidden layers, so it cannot have network.critic_hidden. "
                "Remove that, or try network=mlp."
            )
        if network.hidden or network.target or spaces.Discrete not in trainer.actions:
            raise Refusal(
                "A tabular network is one table over states: it has no hidden layers and cannot "
                "take an action as input. Try network=mlp."
            )
    if network.norm == "layer" and 1 in (*network.hidden, *network.critic_widths):
        raise Refusal(
            "network.norm=layer would make a hidden layer of one unit a constant. Widen it, or "
            "use network.norm=none."
        )
    if network.target:
        check_encoder(settings, spec)


def check_encoder(settings: RunSettings, spec: EnvSpec) -> None:
    target = settings.network.target
    try:
        with no_exit():
            Encoder(settings.network, spec.obs_shape)
    except Refusal:
        raise
    except Exception as error:  # this runs the user's code
        raise broken_by_network(settings, spec) or Refusal(
            f"The network {target} does not work on {spec.id}{at_line(error)}: {error}. It is "
            "built as Class(obs_shape, **network.kwargs) and called on a batch of observations. "
            "If its forward takes an action, that is None except in a critic Q(s, a). "
            "Fix it, or try network=mlp."
        ) from error


def check_state(trainer: Trainer) -> None:
    """Of a trainer with one member. State that is kept any other way would not be saved."""
    buffers = {id(buffer) for buffer in trainer.buffers()}
    tensors = [
        *trainer.named_parameters(),
        *(item for module in trainer.modules() for item in vars(module).items()),
    ]
    for name, value in tensors:
        if isinstance(value, torch.Tensor) and id(value) not in buffers:
            raise BrokenRule(
                2,
                f"the tensor {name} is outside the buffers. Wrap it in nn.Buffer, or in "
                "rlrun.models.network.Weights if an optimizer trains it",
                line_setting(trainer, name),
            )
    for name, buffer in trainer.state_dict().items():
        if buffer.shape[:1] != (1,):
            raise BrokenRule(
                2,
                f"the buffer {name} needs a leading axis of parts.members rows. If it never "
                "changes, make it with nn.Buffer(..., persistent=False)",
                line_setting(trainer, name),
            )


def idle_settings(settings: RunSettings, trainer: Trainer, spec: EnvSpec) -> dict[str, str]:
    idle = trainer.idle_settings()
    if settings.network.shared:
        reason = "a shared trunk has one rate; use optimizer.lr and algo.value_weight"
        idle |= dict.fromkeys(("optimizer.critic_lr", "optimizer.critic_lr_scale"), reason)
    idle |= idle_layer_settings(settings.network, trainer)
    if not settings.network.target and settings.network.kwargs:
        idle["network.kwargs"] = "there is no network._target_ to pass them to"
    if settings.env.normalize_obs and not has_measurements(spec):
        idle["env.normalize_obs"] = "images and discrete observations are never standardised"
    if not settings.eval.episodes and settings.eval.every_steps:
        idle["eval.every_steps"] = "eval.episodes=0 turns evaluation off"
    if settings.solved.smoothing is None:
        idle["solved.start"] = "solved.smoothing is not set"
    else:
        idle["solved.window"] = "solved.smoothing replaces the window"
    return idle


def idle_layer_settings(network: NetworkSettings, trainer: Trainer) -> dict[str, str]:
    """Judged by the networks that the trainer has built."""
    layouts = [module.layout for module in trainer.modules() if isinstance(module, Network)]
    layered = [layout for layout in layouts if layout.hidden]
    idle: dict[str, str] = {}
    if network.norm == "none" and not any(layout.batch_norm for layout in layered):
        idle["network.affine"] = "no layer is normalised; add network.norm=layer"
    if layered and all(layout.batch_norm for layout in layered):
        idle["network.norm"] = "only the critics have hidden layers, and those are batch-normalised"
    if not any([layout.hidden for layout in layouts] or network.hidden):
        keys = ("network.activation", "network.norm", "network.affine")
        idle |= dict.fromkeys(keys, "the network has no hidden layers")
    if network.init == "table":
        idle["network.critic_hidden"] = "a table has no hidden layers"
    elif not any(layout.is_critic for layout in layouts):
        idle["network.critic_hidden"] = (
            "the critic shares the actor's layers; use network.hidden, or network=mlp"
            if network.shared
            else "the trainer builds no critic with parts.critic_network; use network.hidden"
        )
    elif network.critic_hidden is not None and all(layout.is_critic for layout in layouts):
        idle["network.hidden"] = "there is only a critic, and network.critic_hidden sets its layers"
    return idle
