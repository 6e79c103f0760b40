"""What `jax.profiler` shows of Tenon's work."""

import gzip
import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose

X = np.cos(np.arange(64 * 64, dtype=np.float32)).reshape(64, 64) / 8


class Span(NamedTuple):
    name: str
    track: str
    start: float
    end: float
    stats: dict[str, Any]

    def holds(self, other: "Span") -> bool:
        return self.start <= other.start and other.end <= self.end


def trace(folder: Path, work: Callable[[], object]) -> list[Span]:
    """Compiles first. Returns all events, JAX's own too."""
    jax.block_until_ready(work())
    with (
        jax.profiler.trace(folder, create_perfetto_trace=True),
        jax.profiler.TraceAnnotation("the work"),
    ):
        jax.block_until_ready(work())
    (file,) = folder.rglob("*.xplane.pb")
    return [
        Span(event.name, line.name, event.start_ns, event.end_ns, dict(event.stats))
        for plane in jax.profiler.ProfileData.from_file(str(file)).planes
        for line in plane.lines
        for event in line.events
    ]


def of_kind(spans: list[Span], kind: str) -> list[Span]:
    return [span for span in spans if span.stats.get("kind") == kind]


def names_of(spans: list[Span], kind: str) -> list[str]:
    return [span.name for span in of_kind(spans, kind)]


def perfetto_events(folder: Path) -> dict[str, dict[str, Any]]:
    (file,) = folder.rglob("perfetto_trace.json.gz")
    events = json.loads(gzip.decompress(file.read_bytes()))["traceEvents"]
    return {event.get("name"): event for event in events}


@jax.jit
def layer(x: jax.Array) -> jax.Array:
    return jnp.tanh(jnp.dot(x, x, precision="highest"))


@jax.jit
def model(x: jax.Array) -> jax.Array:
    for name in "encoder", "decoder":
        with jax.named_scope(name):
            x = layer(x)
    return x


def test_kernels_have_their_ops_scopes_and_lines(tmp_path: Path, device: Any) -> None:
    x = jax.device_put(X, device)
    spans = trace(tmp_path, lambda: model(x))
    names = [
        f"dot_general, tanh in jit(model)/{scope}/jit(layer)"
        for scope in ("encoder", "decoder")
    ]
    assert names_of(spans, "kernel") == names
    line = f"{__file__}:{inspect.getsourcelines(layer)[1] + 2}"
    assert {span.stats["source"] for span in of_kind(spans, "kernel")} == {line}
    assert perfetto_events(tmp_path)[names[0]]["args"]["source"] == line


def test_spans_nest_inside_jaxs_own(tmp_path: Path, device: Any) -> None:
    x = jax.device_put(X, device)
    spans = trace(tmp_path, lambda: model(x))
    (annotation,) = [span for span in spans if span.name == "the work"]
    (run,) = of_kind(spans, "run")
    first, second = of_kind(spans, "kernel")
    assert run.name == "jit_model" and run.track.startswith("Tenon ")
    assert annotation.holds(run) and run.holds(first) and run.holds(second)
    assert first.end <= second.start


def test_programs_that_share_code_keep_their_own_scopes(tmp_path: Path) -> None:
    def scoped(name: str) -> Callable[[np.ndarray], jax.Array]:
        return jax.jit(jax.named_scope(name)(lambda x: jnp.sin(x)))

    left, right = scoped("left"), scoped("right")
    spans = trace(tmp_path, lambda: (left(X), right(X)))
    assert names_of(spans, "kernel") == [
        "sine in jit(<lambda>)/left",
        "sine in jit(<lambda>)/right",
    ]


def test_each_trip_of_a_loop_shows_its_callback(tmp_path: Path) -> None:
    def on_host(x: np.ndarray) -> np.ndarray:
        with jax.profiler.TraceAnnotation("on the host"):
            return np.cos(x)

    @jax.jit
    def loop(x: jax.Array) -> jax.Array:
        return jax.lax.fori_loop(0, 3, lambda _, x: jax.pure_callback(on_host, x, x), x)

    spans = trace(tmp_path, lambda: loop(X))
    callbacks = of_kind(spans, "custom call")
    assert len(callbacks) == 3
    assert all(span.name.endswith("/pure_callback") for span in callbacks)
    calls = [span for span in spans if span.name == "on the host"]
    assert len(calls) == 3
    assert all(any(span.holds(call) for span in callbacks) for call in calls)


def test_each_device_has_its_track_and_collectives(tmp_path: Path) -> None:
    @jax.jit
    def total(x: jax.Array) -> jax.Array:
        with jax.named_scope("pool"):
            return layer(x).sum()

    rows = NamedSharding(Mesh(np.array(jax.devices()), "i"), PartitionSpec("i"))
    x = jax.device_put(X, rows)
    spans = trace(tmp_path, lambda: total(x))
    sums = [span for span in spans if span.name == "all_reduce in jit(total)/pool"]
    tracks = sorted(span.track.split("/")[0] for span in sums)
    assert tracks == [f"Tenon cpu:{i}" for i in range(4)]
    assert any("jit(total)/pool/jit(layer)" in n for n in names_of(spans, "kernel"))


def test_scopes_reach_into_a_shard_map(tmp_path: Path) -> None:
    mesh = Mesh(np.array(jax.devices()), "i")
    specs = {"in_specs": PartitionSpec("i"), "out_specs": PartitionSpec()}
    inner = jax.named_scope("inner")(lambda x: jax.lax.psum(x, "i"))

    @jax.jit
    def total(x: np.ndarray) -> jax.Array:
        with jax.named_scope("outer"):
            return jax.shard_map(inner, mesh=mesh, **specs)(x)

    names = names_of(trace(tmp_path, lambda: total(X)), "collective")
    assert names == 4 * ["all_reduce in jit(total)/outer/inner"]


def test_library_calls_are_named(tmp_path: Path) -> None:
    values = jax.jit(lambda x: jnp.linalg.eigvals(x))
    (name,) = names_of(trace(tmp_path, lambda: values(X)), "library call")
    assert name.startswith("eig in ")


@pytest.mark.parametrize("scope", ['<b>"a\\b"\n#x=1#', "größe 大", "x" + 600 * "é"])
def test_scopes_stay_text(tmp_path: Path, scope: str) -> None:
    function = jax.jit(jax.named_scope(scope)(lambda x: jnp.sin(x)))
    (name,) = names_of(trace(tmp_path, lambda: function(X)), "kernel")
    assert name in perfetto_events(tmp_path)
    assert scope in name or len(scope.encode()) > 1024


def test_a_traced_run_gives_the_same_results(tmp_path: Path, device: Any) -> None:
    @jax.jit
    def iterate(x: jax.Array) -> jax.Array:
        return jax.lax.fori_loop(0, 3, lambda _, x: layer(x) + x.T, x)

    x = jax.device_put(X, device)
    results = []
    trace(tmp_path, lambda: results.append(np.asarray(iterate(x))))
    assert_allclose(results[1], results[0], rtol=0)
