import itertools

import casadi as ca
import llvmlite.binding as llvm
import numpy as np
import pytest
from conftest import SMALL, make_rig
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear

from robot_learning.config.loading import load_setup
from robot_learning.control.design import nominal_version
from robot_learning.control.loop import Loop
from robot_learning.control.rig import Rig
from robot_learning.errors import InputError
from robot_learning.kernels import machine
from robot_learning.kernels.kernel import Kernel
from robot_learning.kernels.riccati import Sweep, backward


@pytest.mark.parametrize("lanes", [2, 4, 8])
@pytest.mark.parametrize("count", [1, 3, 8, 21])
def test_every_operation_matches_casadi(lanes, count):
    x, w = ca.SX.sym("x", 11), ca.SX.sym("w", 2)
    a, b, c = x[0], x[5], x[10] * w[1]
    values = ca.vertcat(
        *(
            a + b,
            a - c,
            a * b,
            a / b,
            -a,
            a**2,
            2 * a,
            1 / b,
            ca.sqrt(ca.fabs(a)),
            ca.sin(50 * a),
            ca.cos(c),
            ca.tan(a),
        ),
        *(
            ca.exp(a),
            ca.log(1 + b**2),
            ca.tanh(c),
            ca.atan2(a, b),
            ca.atan(a),
            ca.asin(ca.sin(b) / 2),
            ca.fabs(a) ** 1.7,
        ),
        *(
            ca.floor(a),
            ca.sign(b),
            ca.fmin(a, w[0]),
            ca.fmax(a, b),
            ca.if_else(a < b, a, c),
            ca.logic_and(a > 0, b >= 0),
        ),
        *(ca.logic_or(a > 0, b > 0), 0, 3.5),
    )
    slopes = ca.jacobian(values[:3], x)
    rng = np.random.default_rng(count)
    rows, shared = rng.normal(size=(count, 11)), rng.normal(size=2)
    ours = Kernel([x], [w], [values, slopes], lanes)(rows, shared)
    truth = ca.Function("truth", [x, w], [values, slopes])
    for k, row in enumerate(rows):
        for got, expected in zip(ours, truth(row, shared), strict=True):
            assert_allclose(got[k], expected.full().squeeze(), rtol=1e-12, atol=1e-13)


def test_inline_sine_and_cosine_are_exact_over_many_turns():
    x = ca.SX.sym("x")
    angles = np.r_[np.random.default_rng(0).uniform(-1e5, 1e5, 5000), np.pi / 2 * np.arange(-9, 9)]
    (both,) = Kernel([x], [], [ca.vertcat(ca.sin(x), ca.cos(x))])(angles[:, None])
    assert_allclose(both, np.c_[np.sin(angles), np.cos(angles)], atol=1e-15, rtol=0)


def test_clipping_keeps_a_nan():
    x = ca.SX.sym("x")
    assert np.isnan(Kernel([x], [], [ca.fmin(ca.fmax(x, -1), 1)])(np.array([np.nan]))[0])


def test_wrong_shapes_and_operations_are_refused():
    x = ca.SX.sym("x", 3)
    with pytest.raises(ValueError, match="rows of 3"):
        Kernel([x], [], [2 * x])(np.zeros((5, 2)))
    with pytest.raises(InputError, match="OP_ERF"):
        Kernel([x], [], [ca.erf(x)])


def test_the_disk_cache_is_used_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("ROBOT_LEARNING_CACHE", str(tmp_path))
    compiled, kept, assemble = [], [], machine._assemble
    monkeypatch.setattr(machine, "_assemble", lambda text: compiled.append(text) or assemble(text))

    def fresh_process_computes():
        kept.append(machine._engines)  # Code that is freed must not be running.
        monkeypatch.setattr(machine, "_engines", {})
        x = ca.SX.sym("x")
        return Kernel([x], [], [x * 1.25])(np.array([4.0]))[0]

    assert fresh_process_computes() == fresh_process_computes() == 5
    assert len(compiled) == 1
    (stored,) = tmp_path.glob("*.kernel")
    stored.write_bytes(stored.read_bytes()[:100])
    assert fresh_process_computes() == 5
    assert len(compiled) == 2


@pytest.mark.parametrize(("lanes", "m"), list(itertools.product([2, 4, 8], [1, 3, 9])))
def test_the_box_qp_matches_bounded_least_squares(lanes, m):
    n, rng = 2, np.random.default_rng(m)
    sweep, limits = Sweep.allocate(n, m, 1, 1, lanes), np.outer([-1.0, 0.5], np.ones(m))
    for _ in range(50):
        root, target = rng.normal(size=(m + 1, m)) + rng.normal(size=(m + 1, 1)) * 2, 3 * rng.normal(size=m + 1)
        sweep.P[:] = 0
        sweep.H[0, n + 1 :, n + 1 : n + 1 + m], sweep.H[0, n + 1 :, n] = root.T @ root, -root.T @ target
        assert backward(sweep, np.zeros((1, m)), limits, 0.0, False, 0, 1)[0] == -1
        assert_allclose(sweep.G[0, :, n], lsq_linear(root, target, tuple(limits), "bvls", tol=1e-14).x, atol=1e-8)


def test_every_kernel_of_the_robots_nodes_compiles_for_a_jetson(monkeypatch, tmp_path):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    triple, load, objects = "aarch64-unknown-linux-gnu", machine.load, {}
    target = llvm.Target.from_triple(triple).create_target_machine("cortex-a78", opt=2)

    def load_and_cross_compile(identity, write_ir):
        if identity not in objects:
            module = llvm.parse_assembly(write_ir())
            module.triple = triple
            objects[identity] = target.emit_object(module)
        return load(identity, write_ir)

    monkeypatch.setenv("ROBOT_LEARNING_LANES", "2")
    monkeypatch.setattr(machine, "load", load_and_cross_compile)
    for rig in (make_rig(tmp_path, **SMALL), Rig(load_setup("f1tenth"))):
        Loop(rig, nominal_version(rig))
    assert len(objects) > 20
    assert {(code[:4], code[18]) for code in objects.values()} == {(b"\x7fELF", 183)}  # ELF's number for AArch64.
