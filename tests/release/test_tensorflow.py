"""TensorFlow's functions and graphs give TensorFlow's results, also ahead of time."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tenon
import tensorflow as tf
from tenon.tensorflow import from_function, from_graph

sys.path[:0] = [str(Path(__file__).parents[1] / name) for name in ("aot", "docs")]
from manual import blocks_of
from standalone import Library

layers = tf.keras.layers


def random(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def assert_close(got, wanted):
    tf.nest.assert_same_structure(got, wanted)
    for a, b in zip(tf.nest.flatten(got), tf.nest.flatten(wanted), strict=True):
        b = np.asarray(b)
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5)


def ahead_of_time(folder, function, wanted, *arguments):
    function.save(folder / "model.mlir")
    library = Library(folder, folder / "model.mlir")
    return library.results_like(wanted, *arguments, threads=2)


class Quantized(tf.Module):
    def __init__(self):
        self.first = tf.Variable(random(3, 3, 3, 8) / 5)
        self.second = tf.Variable(random(3, 3, 8, 16) / 8)

    @tf.function
    def __call__(self, images):
        quantize = tf.quantization.quantize_and_dequantize_v2
        x = quantize(images, -3, 3, range_given=True)
        x = tf.nn.relu(tf.nn.conv2d(x, quantize(self.first, 0, 0), 1, "SAME"))
        x = tf.quantization.fake_quant_with_min_max_args(x, 0, 6, num_bits=4)
        x = tf.nn.conv2d(tf.nn.max_pool2d(x, 2, 2, "VALID"), self.second, 2, "SAME")
        return [x, tf.nn.l2_loss(x) + tf.nn.l2_loss(self.second)]


def test_convolutions_l2_loss_and_quantization(tmp_path):
    model, images = Quantized(), random(2, 16, 16, 3)
    function, wanted = from_function(model, images), model(images)
    assert_close(function(images), wanted)
    assert_close(ahead_of_time(tmp_path, function, wanted, images), wanted)


def test_variables_are_live_until_frozen():
    scale, large = tf.Variable(2.0), tf.constant(random(300))
    mask = tf.Variable(random(300) > 0)
    model = tf.function(
        lambda x: tf.where(mask, x * scale, large) + random(300, seed=1)
    )
    x = tf.constant(random(300, seed=2))
    live = from_function(model, x)
    frozen, before = live.frozen(), model(x)
    scale.assign(5.0)
    assert_close(live(x), model(x))
    assert_close(frozen(x), before)
    assert (len(live.variables), frozen.variables) == (2, [])


def test_assigned_variables_are_state(tmp_path):
    weight, total = tf.Variable(3.0), tf.Variable([1.0, 2.0], name="total")

    def accumulate(x):
        total.assign_add(weight * x)

    x = np.float32([1, 10])
    function = from_function(accumulate, x)
    assert function(x) is None
    assert total.numpy().tolist() == [4, 32]
    function.save(tmp_path / "model.mlir")
    library, state = Library(tmp_path, tmp_path / "model.mlir"), np.float32([0, 1])
    result = library.c.result(0).contents
    assert (result.name, result.donor) == (b"total:0", 1)
    library.run([x, state], [state])
    assert state.tolist() == [3, 31]


def test_structures_and_python_values():
    def model(pair, unused, *, power):
        return {'"z\\é': pair["a"] ** power, "shape": (tf.shape(pair["b"]), None)}

    pair = {"b": random(2, 3), "a": random(4)}
    function = from_function(model, pair, tf.TensorSpec([], tf.int64), power=2)
    got = function(pair, 7, power=2)
    assert_close(got['"z\\é'], pair["a"] ** 2)
    assert got["shape"][0].tolist() == [2, 3] and got["shape"][1] is None
    program = tenon.compile(function.text())
    assert [p.name for p in program.parameters] == ["arg0/a", "arg0/b", "arg1"]
    assert [p.name for p in program.results] == ['"z\\é', "shape/0"]
    with pytest.raises(ValueError, match="made for 2, not 3"):
        function(pair, 7, power=3)
    with pytest.raises(TypeError, match=r"made for \(arg0/a, arg0/b, arg1, power\)"):
        function(pair, 7, 2)


def test_a_saved_models_signature(tmp_path):
    model, images = Quantized(), random(1, 8, 8, 3)
    signature = model.__call__.get_concrete_function(images)
    tf.saved_model.save(model, tmp_path, signatures=signature)
    loaded = tf.saved_model.load(tmp_path)
    serve = loaded.signatures["serving_default"]
    assert_close(from_function(serve)(images=images), serve(images=images))


def test_a_frozen_graph(tmp_path):
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, 20], "x")
        labels = tf.compat.v1.placeholder(tf.float32, name="labels")
        hidden = tf.tanh(x @ random(20, 30), name="hidden")
        y = tf.nn.softmax(hidden @ random(30, 4), name="y")
        tf.nn.l2_loss(y - labels, name="loss")
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    data = random(5, 20)
    with tf.compat.v1.Session(graph=graph) as session:
        wanted = session.run([y, hidden], {x: data})

    function = from_graph(tmp_path / "graph.pb", {"x": (5, 20)}, ["y", "hidden:0"])
    assert_close(function(data), wanted)
    assert_close(ahead_of_time(tmp_path, function, wanted, data), wanted)
    tail = from_graph(graph.as_graph_def(), {"hidden": (5, 30)}, ["y"])
    assert_close(tail(wanted[1]), wanted[:1])
    with pytest.raises(ValueError, match=r"x has the shape \(None, 20\)"):
        from_graph(graph.as_graph_def(), ["x"], ["y"])
    with pytest.raises(KeyError, match="nothing"):
        from_graph(graph.as_graph_def(), {"x": (5, 20)}, ["nothing"])


def attention(x):
    x = layers.Embedding(50, 16)(tf.keras.ops.cast(x * x * 4, "int32") % 50)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8)(x, x))
    return layers.Dense(8, "gelu")(x)


def vision(x):
    x = layers.BatchNormalization()(layers.Conv2D(8, 3, dilation_rate=2)(x))
    x = layers.AveragePooling2D(2)(layers.SeparableConv2D(8, 3, activation="swish")(x))
    x = layers.UpSampling2D(interpolation="bilinear")(
        layers.Conv2DTranspose(4, 3, 2)(x)
    )
    return layers.Dense(5, "softmax")(layers.GlobalMaxPooling2D()(x))


def recurrent(x):
    x = layers.Bidirectional(layers.LSTM(6, return_sequences=True))(x)
    return layers.GRU(4)(layers.Conv1D(5, 2, padding="causal")(x))


@pytest.mark.parametrize(
    "build, shape", [(attention, (6,)), (vision, (16, 16, 3)), (recurrent, (7, 3))]
)
def test_keras_models(build, shape):
    tf.keras.utils.set_random_seed(0)
    given, x = tf.keras.Input(shape), random(2, *shape)
    model = tf.keras.Model(given, build(given))
    assert_close(from_function(model, x)(x), model(x))


def test_keras_training_steps():
    def trainer():
        tf.keras.utils.set_random_seed(0)
        stack = [layers.Conv2D(4, 3), layers.MaxPool2D(), layers.BatchNormalization()]
        model = tf.keras.Sequential([*stack, layers.Flatten(), layers.Dense(3)])
        model.build((4, 8, 8, 2))
        optimizer = tf.keras.optimizers.SGD(0.05, momentum=0.9)

        def step(x, labels):
            with tf.GradientTape() as tape:
                logits = model(x, training=True)
                loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
            weights = model.trainable_variables
            optimizer.apply(tape.gradient(loss, weights), weights)
            return loss

        return step

    batch = random(4, 8, 8, 2), np.int32([0, 2, 1, 2])
    function, reference = from_function(trainer(), *batch), trainer()
    for _ in range(3):
        assert_close(function(*batch), reference(*batch))


OPS = {
    "special": lambda x: [
        f(tf.sigmoid(x))
        for f in (tf.math.erf, tf.acos, tf.asin, tf.atanh, tf.sinh, tf.cosh, tf.asinh)
    ],
    "order": lambda x: [
        *tf.math.top_k(x, 2),
        tf.argsort(x),
        tf.argmax(x),
        tf.cumsum(x),
    ],
    "algebra": lambda x: tf.linalg.solve(
        tf.linalg.cholesky(x @ tf.transpose(x) + tf.eye(4)), x
    ),
    "spectra": lambda x: [
        tf.linalg.eigvalsh(x @ tf.transpose(x)),
        tf.linalg.svd(x, compute_uv=False),
        tf.abs(tf.linalg.qr(x).r),
        tf.abs(tf.signal.rfft(x)),
    ],
    "control": lambda x: tf.map_fn(
        lambda row: tf.cond(row[0] > 0, lambda: row * 2, lambda: -row), x
    ),
    "random": lambda x: x + tf.random.stateless_normal([4, 6], [1, 2], alg="philox"),
}


@pytest.mark.parametrize("name", OPS)
def test_ops(name):
    x = random(4, 6)
    assert_close(from_function(OPS[name], x)(x), OPS[name](tf.constant(x)))


def test_a_size_that_depends_on_data_is_refused():
    with pytest.raises(tenon.Error, match="at Where.*cannot depend on data"):
        from_function(lambda x: tf.where(x > 0), random(4))(random(4))


def test_the_example_of_the_manual(tmp_path):
    (example,) = blocks_of("tensorflow")
    subprocess.run([sys.executable, "-c", example.text], cwd=tmp_path, check=True)
    (result,) = tenon.compile(tmp_path / "model.mlir")(random(1, 8))
    assert result.shape == (1, 2)


def test_importing_tenon_leaves_tensorflow_alone():
    code = "import sys, tenon; assert 'tensorflow' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
