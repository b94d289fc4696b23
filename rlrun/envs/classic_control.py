"""The classic-control physics, and the loop over a grid of copies, compiled by numba.

The results equal Gymnasium's bit for bit. So the order of operations is not ours to tidy, and
where Gymnasium happens to compute in float32, so do we. Each env is a function that advances one
float64 state in place and returns the reward and whether the episode has terminated.

All compiled code is in this one file because numba's disk cache watches only one.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba.extending import register_jitable

from rlrun.jit import njit

ELAPSED, EPISODES = 0, 1  # the columns of `counters`

_compiled = register_jitable(error_model="numpy")
f32: Callable[[float], Any] = np.float32
f64 = np.float64


@_compiled
def _clip(x: float, low: float, high: float) -> float:
    return low if x < low else high if x > high else x


@_compiled
def _pow2(x: float) -> float:
    """libm's pow(x, 2), which now and then differs from x * x in the last bit.

    The exponent depends on x only so that the compiler cannot turn this into a product.
    """
    return x ** (f32(2) + (x - x))


@_compiled
def cart_pole(state: np.ndarray, action: float) -> tuple[float, bool]:
    """Barto, Sutton and Anderson (1983), without friction, by Euler steps."""
    gravity, pole_mass, half_length, seconds = 9.8, 0.1, 0.5, 0.02
    mass, pole_moment = pole_mass + 1.0, pole_mass * half_length
    speed, angle, spin = state[1], state[2], state[3]
    cos, sin = math.cos(angle), math.sin(angle)
    push = ((10.0 if action == 1 else -10.0) + pole_moment * (spin * spin) * sin) / mass
    inertia = half_length * (4.0 / 3.0 - pole_mass * (cos * cos) / mass)
    spin_rate = (gravity * sin - cos * push) / inertia
    state[0] += seconds * speed
    state[1] += seconds * (push - pole_moment * spin_rate * cos / mass)
    state[2] += seconds * spin
    state[3] += seconds * spin_rate
    return 1.0, abs(state[0]) > 2.4 or abs(state[2]) > 12 * 2 * math.pi / 360


@_compiled
def pendulum(state: np.ndarray, action: float) -> tuple[float, bool]:
    """A uniform rod of unit mass and length, under gravity 10, with angle 0 upright."""
    seconds = 0.05
    angle, spin = state[0], state[1]
    torque = f32(_clip(f64(action), -2.0, 2.0))
    from_upright = (angle + math.pi) % (2 * math.pi) - math.pi
    cost = _pow2(from_upright) + 0.1 * _pow2(spin) + f32(0.001) * _pow2(torque)
    state[1] = _clip(spin + (15.0 * math.sin(angle) + f32(3) * torque) * seconds, -8.0, 8.0)
    state[0] = angle + state[1] * seconds
    return -cost, False


@_compiled
def _acrobot_accelerations(
    shoulder: float, elbow: float, shoulder_spin: float, elbow_spin: float, torque: float
) -> tuple[float, float]:
    """Sutton and Barto's equations, for links of unit mass, length and moment of inertia."""
    gravity = 9.8
    cos, sin = math.cos(elbow), math.sin(elbow)
    inertia = 0.25 + (1.25 + cos) + 1.0 + 1.0
    coupling = 0.25 + 0.5 * cos + 1.0
    elbow_load = 0.5 * gravity * math.cos(shoulder + elbow - math.pi / 2)
    shoulder_load = (
        -0.5 * _pow2(elbow_spin) * sin
        - elbow_spin * shoulder_spin * sin
        + 1.5 * gravity * math.cos(shoulder - math.pi / 2)
        + elbow_load
    )
    elbow_rate = (
        torque + coupling / inertia * shoulder_load - 0.5 * _pow2(shoulder_spin) * sin - elbow_load
    ) / (1.25 - _pow2(coupling) / inertia)
    return -(coupling * elbow_rate + shoulder_load) / inertia, elbow_rate


@_compiled
def _wrap(angle: float) -> float:
    while abs(angle) > math.pi:
        angle -= math.copysign(2 * math.pi, angle)
    return angle


@_compiled
def acrobot(state: np.ndarray, action: float) -> tuple[float, bool]:
    """Two links with a motor at the elbow, by one classical Runge-Kutta step."""
    seconds = 0.2
    torque = _clip(action - 1.0, -1.0, 1.0)
    k0 = k1 = k2 = k3 = 0.0  # the slope of each state variable at the latest stage
    sum0 = sum1 = sum2 = sum3 = 0.0
    for ahead, weight in ((0.0, 1.0), (seconds / 2, 2.0), (seconds / 2, 2.0), (seconds, 1.0)):
        shoulder, elbow = state[0] + ahead * k0, state[1] + ahead * k1
        k0, k1 = state[2] + ahead * k2, state[3] + ahead * k3
        k2, k3 = _acrobot_accelerations(shoulder, elbow, k0, k1, torque)
        sum0, sum1 = sum0 + weight * k0, sum1 + weight * k1
        sum2, sum3 = sum2 + weight * k2, sum3 + weight * k3
    state[0] = _wrap(state[0] + seconds / 6 * sum0)
    state[1] = _wrap(state[1] + seconds / 6 * sum1)
    state[2] = _clip(state[2] + seconds / 6 * sum2, -4 * math.pi, 4 * math.pi)
    state[3] = _clip(state[3] + seconds / 6 * sum3, -9 * math.pi, 9 * math.pi)
    above_line = -math.cos(state[0]) - math.cos(state[1] + state[0]) > 1.0
    return (0.0 if above_line else -1.0), above_line


@_compiled
def mountain_car(state: np.ndarray, action: float) -> tuple[float, bool]:
    """Moore (1990): a car in a valley, with a wall on the left."""
    push = (action - 1.0) * 0.001 - 0.0025 * math.cos(3 * state[0])
    speed = _clip(state[1] + push, -0.07, 0.07)
    state[0] = _clip(state[0] + speed, -1.2, 0.6)
    state[1] = 0.0 if state[0] == -1.2 and speed < 0 else speed
    return -1.0, state[0] >= 0.5 and state[1] >= 0


@_compiled
def mountain_car_continuous(state: np.ndarray, action: float) -> tuple[float, bool]:
    """The same valley with a throttle. Its state is float32 from the first step on."""
    phase = 3 * state[0]
    if f32(state[0]) == state[0]:
        phase = f64(f32(phase))
    push = f32(_clip(f64(action), -1.0, 1.0)) * f32(0.0015) - f32(0.0025 * math.cos(phase))
    speed = f32(_clip(state[1] + push, -0.07, 0.07))
    state[0] = f32(_clip(state[0] + speed, -1.2, 0.6))
    state[1] = 0.0 if state[0] == f32(-1.2) and speed < 0 else speed
    arrived = state[0] >= f32(0.45) and state[1] >= 0
    return (100.0 if arrived else 0.0) - _pow2(f64(action)) * 0.1, arrived


@cache
def grid_stepper(spec: str, size: int, angles: int) -> Any:
    """Compile, or load from disk, the step of a whole grid for the named function above.

    The state has `size` variables; the first `angles` of them are observed as cosine and sine.
    A row of `starts` is a state and then its observation. The step returns True if the caller has
    work to do: a copy has taken the last of its `starts`, or was skipped for a non-finite action.
    """
    advance = globals()[spec]

    def step(
        action: np.ndarray,
        active: np.ndarray,
        states: np.ndarray,
        counters: np.ndarray,
        starts: np.ndarray,
        time_limit: int,
        obs: np.ndarray,
        next_obs: np.ndarray,
        reward: np.ndarray,
        terminated: np.ndarray,
        truncated: np.ndarray,
    ) -> bool:
        needs_caller = False
        for m in range(states.shape[0]):
            for e in range(states.shape[1]):
                if not active[m, e]:
                    continue
                if not math.isfinite(action[m, e, 0]):
                    needs_caller = True
                    break
                reward[m, e], terminated[m, e] = advance(states[m, e], action[m, e, 0])
                counters[m, e, ELAPSED] += 1
                truncated[m, e] = counters[m, e, ELAPSED] == time_limit
                for i in range(size):
                    if i < angles:
                        next_obs[m, e, 2 * i] = math.cos(states[m, e, i])
                        next_obs[m, e, 2 * i + 1] = math.sin(states[m, e, i])
                    else:
                        next_obs[m, e, angles + i] = states[m, e, i]
                if terminated[m, e] or truncated[m, e]:
                    counters[m, e, ELAPSED] = 0
                    row = counters[m, e, EPISODES] % starts.shape[2]
                    counters[m, e, EPISODES] += 1
                    needs_caller |= row + 1 == starts.shape[2]
                    for i in range(size):
                        states[m, e, i] = starts[m, e, row, i]
                    for i in range(size + angles):
                        obs[m, e, i] = starts[m, e, row, size + i]
                else:
                    for i in range(size + angles):
                        obs[m, e, i] = next_obs[m, e, i]
        return needs_caller

    # The name picks the cache file. Processes that compile different envs must not share one.
    step.__qualname__ = f"step_{spec}"
    return njit(step, cache=True, error_model="numpy")
