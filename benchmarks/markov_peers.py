"""The Markov chain samplers that `sampling.py` compares Envelope with."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import rust_side
from numpyro.diagnostics import effective_sample_size
from numpyro.infer.hmc import hmc
from regressions import Array, Regression, Whitened, at_mode, in_frame

# Shorter chains would leave the effective size too uncertain.
WARM_UP = 100
SHORTEST = 100
# This is enough for a whitened posterior. Vectorised chains all wait for the deepest tree.
TREE_DEPTH = 3
# The tuned HMC tries each of these numbers of steps, and is scored by the best.
STEP_COUNTS = (1, 2, 3, 4)


@dataclass(frozen=True)
class Chains:
    seconds: float
    # The axes are chains, draws and coefficients.
    draws: Array
    note: str

    def effective(self, with_squares: bool) -> float:
        """The effective size of the worst coefficient's mean, or of all means and squares."""
        draws = self.draws - self.draws.mean(axis=(0, 1))
        series = [draws, draws * draws] if with_squares else [draws]
        if len(draws) < 1000:
            return min(float(effective_sample_size(own).min()) for own in series)
        # With so many chains, the spread of their own means tells the same, and far sooner.
        shares = [(own.var(axis=(0, 1)) / own.mean(axis=1).var(axis=0)).min() for own in series]
        return float(min(shares)) * len(draws)


def run_numpyro(model: Regression, draws: int, chains: int) -> Chains:
    white = at_mode(model)

    def potential(z: jax.Array) -> jax.Array:
        eta = white.offset + white.x @ z
        rows = jnp.logaddexp(0.0, -eta) if model.family == "binomial" else jnp.exp(eta)
        return z @ (white.prior_slopes + 0.5 * white.precision @ z) + jnp.sum(rows)

    start, step = hmc(potential, algo="NUTS")
    length = max(SHORTEST, -(-draws // chains))

    def chain(key: jax.Array) -> jax.Array:
        origin = jnp.zeros(len(white.centre))
        settings = {"step_size": 0.5, "adapt_mass_matrix": False, "max_tree_depth": TREE_DEPTH}
        state = start(origin, WARM_UP, rng_key=key, **settings)

        def advance(state: Any, _: None) -> tuple[Any, jax.Array]:
            state = step(state)
            return state, state.z

        return jax.lax.scan(advance, state, length=WARM_UP + length)[1][WARM_UP:]

    keys = jax.random.split(jax.random.PRNGKey(1), chains)
    compiled = jax.jit(jax.vmap(chain)).lower(keys).compile()
    began = time.perf_counter()
    z = np.asarray(compiled(keys))
    seconds = time.perf_counter() - began
    return Chains(seconds, white.centre + z @ white.basis.T, f"{chains} chains of {length}")


def run_nuts_rs(model: Regression, draws: int, binary: Path | None) -> Chains:
    white = at_mode(model)
    job: dict[str, Any] = {key: value.tolist() for key, value in vars(white).items()}
    job |= {"task": "nuts", "family": model.family, "draws": draws}
    job |= {"warm_up": WARM_UP, "shortest": SHORTEST}
    with tempfile.NamedTemporaryFile() as file:
        answer = rust_side.run(job | {"file": file.name}, binary)
        z = np.fromfile(file.name).reshape(answer["chains"], -1, len(white.centre))
    note = f"{len(z)} chains of {z.shape[1]}"
    return Chains(answer["seconds"], white.centre + z @ white.basis.T, note)


def hmc_in_step(white: Whitened) -> Callable[[jax.Array, jax.Array, int, float], jax.Array]:
    """Many chains of a logit in step. With `split`, the normal part is integrated as a rotation."""
    x = jnp.array(white.x)

    def gradient(z: jax.Array) -> jax.Array:
        misses = 1 / (1 + jnp.exp(z @ x.T + white.offset))
        return white.prior_slopes + z @ white.precision - misses @ x

    def both(z: jax.Array) -> tuple[jax.Array, jax.Array]:
        eta = z @ x.T + white.offset
        small = jnp.exp(-jnp.abs(eta))
        pull = z @ white.precision
        prior = ((white.prior_slopes + 0.5 * pull) * z).sum(1)
        value = (jnp.log1p(small) + jnp.maximum(-eta, 0)).sum(1) + prior
        return value, white.prior_slopes + pull - (jnp.where(eta > 0, small, 1) / (1 + small)) @ x

    def run(key: jax.Array, start: jax.Array, steps: int, split: float) -> jax.Array:
        def transition(state: Any, key: jax.Array) -> tuple[Any, jax.Array]:
            old_z, old_f, old_g = state
            keys = jax.random.split(key, 3)
            drawn = jax.random.normal(keys[0], old_z.shape)
            jitter = jax.random.uniform(keys[1], (len(old_z), 1), minval=0.8, maxval=1.1)
            h = jnp.pi / 2 / steps * jitter

            def move(z: jax.Array, v: jax.Array, g: jax.Array) -> tuple[jax.Array, jax.Array]:
                v = v - 0.5 * h * (g - split * z)
                turned = (z * jnp.cos(h) + v * jnp.sin(h), v * jnp.cos(h) - z * jnp.sin(h))
                return jnp.where(split, turned[0], z + h * v), jnp.where(split, turned[1], v)

            def step(_: int, state: Any) -> Any:
                z, v = move(*state)
                g = gradient(z)
                return z, v - 0.5 * h * (g - split * z), g

            z, v = move(*jax.lax.fori_loop(0, steps - 1, step, (old_z, drawn, old_g)))
            f, g = both(z)
            v = v - 0.5 * h * (g - split * z)
            gain = old_f - f + 0.5 * (drawn**2 - v**2).sum(1)
            keep = jnp.log(jax.random.uniform(keys[2], f.shape)) < gain
            z = jnp.where(keep[:, None], z, old_z)
            return (z, jnp.where(keep, f, old_f), jnp.where(keep[:, None], g, old_g)), z

        return jax.lax.scan(transition, (start, *both(start)), jax.random.split(key, SHORTEST))[1]

    return jax.jit(run)


def run_tuned_hmc(model: Regression, chains: int) -> Chains:
    """Whitens by the moments of a free warm-up, and times the best number of split steps."""
    white = at_mode(model)
    keys = jax.random.split(jax.random.PRNGKey(0), 4)
    z = 0.3 * jax.random.normal(keys[0], (chains, len(white.centre)))
    b = np.asarray(hmc_in_step(white)(keys[1], z, 8, 0.0)[-10:]) @ white.basis.T + white.centre
    covariance = np.cov(b.reshape(-1, len(white.centre)).T)
    white = in_frame(model, b.mean(axis=(0, 1)), np.linalg.cholesky(covariance))
    run = hmc_in_step(white)
    z = jnp.array(np.linalg.solve(white.basis, (b[-1] - white.centre).T).T)
    z = run(keys[2], z, 4, 0.0)[-1].block_until_ready()
    tried = []
    for steps in STEP_COUNTS:
        began = time.perf_counter()
        on_device = run(keys[3], z, steps, 1.0).block_until_ready()
        before_copy = time.perf_counter() - began
        draws = np.asarray(on_device)
        seconds = time.perf_counter() - began
        # A share of the chains is scored, so the time is cut in proportion.
        scored = draws[:, :4096].swapaxes(0, 1) @ white.basis.T + white.centre
        note = f"{chains} chains of {SHORTEST}, {steps} steps"
        note += f"; {1 - before_copy / seconds:.0%} of the time is the copy"
        tried.append(Chains(seconds * len(scored) / chains, scored, note))
    return max(tried, key=lambda own: own.effective(True) / own.seconds)
