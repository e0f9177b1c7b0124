"""A traced step computes what the eager step does, or is not used."""

import copy
import logging
from contextlib import closing
from functools import partial

import pytest
import torch
from pack_cases import CASES, build_stages, copy_state_dicts
from tiny import SPOKEN, SYMBOLS

import emergent
from emergent.training.trainer import RunState
from emergent.vectorization import engines
from emergent.vectorization.cuda_graph import SegmentedStep
from emergent.vectorization.engines import PackEngine, should_compile
from emergent.vectorization.replay import StepRecorder, compute_relative_error, restore_after
from emergent.vectorization.rewriting import align_products, fold_transposes, merge_gradient_sums
from emergent.vectorization.tracing import trace_step

aten = torch.ops.aten
KEYS, PROGRESS = torch.tensor([1, 3]), torch.zeros((), dtype=torch.float64)


def start_engine(stages, precision="float32", compiles=False):
    stages[0].scene.set_mode(training=True)
    engine = PackEngine([RunState(stage, seed, None, None) for seed, stage in enumerate(stages)], precision)
    engine.compiles = compiles
    engine.start()
    return closing(engine)


def train_pack(experiment, overrides, monkeypatch, min_traced_steps):
    """Return the engine's mode, and the metrics and state after each of five steps."""
    monkeypatch.setattr(engines, "MIN_TRACED_STEPS", min_traced_steps)
    stages, history = build_stages(experiment, [overrides | {"steps": 5}] * 2), []
    with start_engine(stages) as engine:
        for step in range(5):
            metrics = {name: value.float().clone() for name, value in engine.step(step)[1].items()}
            history.append([metrics, *map(copy_state_dicts, stages)])
    return engine.mode, history


@pytest.mark.parametrize(
    "case",
    [
        "textbook",
        *(
            pytest.param(case, marks=pytest.mark.slow)
            for case in ["graphs-norm", "gumbel", "population", "dialogue", "transformer"]
        ),
    ],
)
def test_traced_steps_equal_eager_steps(case, monkeypatch):
    mode, traced = train_pack(*CASES[case], monkeypatch, min_traced_steps=0)
    eager_mode, eager = train_pack(*CASES[case], monkeypatch, min_traced_steps=100)
    assert (mode["mode"], eager_mode["mode"]) == ("trace", "eager")
    torch.testing.assert_close(traced, eager, rtol=1e-4, atol=1e-5)


class ReadsProgress(emergent.Channel):
    packable = True

    def forward(self, signal):
        return signal.with_data(signal.data * (torch.as_tensor(self.at([0.0, 1.0])).tolist() < 0.7))


class CountsSteps(emergent.Channel):
    packable = True  # This is false: the trace keeps the count that it saw.
    call_count = 0

    def forward(self, signal):
        self.call_count += 1
        return signal.with_data(signal.data * self.call_count)


@pytest.mark.parametrize("stage_type", [ReadsProgress, CountsSteps])
def test_failed_trace_falls_back_to_eager_steps_with_a_warning(stage_type, monkeypatch, caplog):
    overrides = {"channel": {"order": ["custom"], "custom": {"type": stage_type}}}
    mode, _ = train_pack(SYMBOLS, overrides, monkeypatch, min_traced_steps=0)
    assert mode["mode"] == "eager"
    ((_, level, message),) = caplog.record_tuples
    assert level == logging.WARNING
    assert mode["reason"].startswith("the trace failed")
    assert mode["reason"] in message


@pytest.mark.parametrize(
    "function", [torch.Tensor.nonzero, torch.rand_like, lambda x: x[x > 0], lambda x: x * int(x[0])]
)
def test_data_dependent_or_random_step_cannot_be_traced(function):
    values = torch.ones(2)
    with pytest.raises(RuntimeError):
        trace_step(lambda keys, progress: {"result": function(values)}, KEYS, PROGRESS, [values])


def test_repeated_computation_is_kept_after_a_mutation():
    def take_step(keys, progress):
        before, repeated = values * 2, values * 2
        values[:1].add_(1)
        scaled = (values * 2).mul_(3)
        return {"before": before + repeated, "after": values * 2, "scaled": scaled}

    values = torch.ones(2)
    module = trace_step(take_step, KEYS, PROGRESS, [values])
    results = module(KEYS, PROGRESS, torch.tensor([5.0, 7.0]))
    assert [results[name].tolist() for name in results] == [[20, 28], [12, 14], [36, 42]]
    assert len(module.graph.find_nodes(op="call_function", target=aten.mul.Tensor)) == 3


def test_products_are_not_merged_across_a_mutation():
    def take_step(keys, progress):
        total = 0
        for index in range(4):
            total = left.bmm(right[index]) if index == 0 else total + left.bmm(right[index])
            left.add_(1)
        return {"total": total}

    generator = torch.Generator().manual_seed(0)
    left, right = torch.randn(2, 3, 3, generator=generator), torch.randn(4, 2, 3, 3, generator=generator)
    with restore_after([left]):
        module = trace_step(take_step, KEYS, PROGRESS, [left])
    merge_gradient_sums(module)
    torch.testing.assert_close(module(KEYS, PROGRESS, left.clone()), take_step(KEYS, PROGRESS))


def count_products(module):
    return len(module.graph.find_nodes(op="call_function", target=aten.bmm.default))


def take_trial_step(recorder, step):
    with restore_after(recorder.state):
        return [*step(*recorder.inputs).values(), *(tensor.detach().clone() for tensor in recorder.state)]


@pytest.mark.parametrize(
    ("precision", "tolerance"), [("float32", 1e-4), pytest.param("bfloat16", 0.05, marks=pytest.mark.slow)]
)
def test_rewritten_products_give_the_same_step(precision, tolerance):
    stages = build_stages(SYMBOLS, [{"speaker.max_length": 4, "optimizer.type": "reinforce"}] * 2)
    with start_engine(stages, precision, compiles=True) as engine:
        recorder = StepRecorder(
            partial(engine.take_eager_step, stages[0].scene), KEYS, list(engine.stacked_state.stacks.values())
        )
        module = recorder.trace_step()
        expected, product_count = take_trial_step(recorder, module), count_products(module)
        merge_gradient_sums(module)
        assert count_products(module) <= product_count - 10
        fold_transposes(module)
        align_products(module)
        assert compute_relative_error(take_trial_step(recorder, module), expected) < tolerance


@pytest.mark.slow
def test_step_is_split_at_an_operator_that_needs_the_host():
    stages = build_stages(SPOKEN, [{"speaker.vocabulary": list("aeiou"), "speaker.max_length": 8, "batch_size": 4}] * 2)
    with start_engine(stages) as engine:
        recorder = StepRecorder(
            partial(engine.take_eager_step, stages[0].scene), KEYS, list(engine.stacked_state.stacks.values())
        )
        module = recorder.trace_step()
        expected, segmented = take_trial_step(recorder, module), SegmentedStep(copy.copy(module), False)
        assert (len(segmented.segments), len(segmented.host_segments)) == (3, 1)
        torch.testing.assert_close(take_trial_step(recorder, segmented), expected, rtol=0, atol=0)


def test_relative_error_ignores_unchanged_tensors_and_counts_new_nans():
    ones, zeros, nans = torch.ones(4), torch.zeros(400), torch.full((4,), torch.nan)
    assert compute_relative_error([3 * ones, zeros], [ones, zeros]) == pytest.approx(0.5)
    assert compute_relative_error([nans], [ones]) == 1
    assert compute_relative_error([nans, ones], [nans, ones]) == 0


@pytest.mark.parametrize(
    ("setting", "step_count", "run_count", "cast_count", "expected"),
    [
        ("auto", 3000, 256, 1, True),
        ("auto", 3000, 256, 16, False),
        ("auto", 3000, 1, 1, False),
        ("auto", 100_000, 1, 1, True),
        (True, 1, 1, 1, True),
        (False, 100_000, 256, 1, False),
    ],
)
def test_compilation_depends_on_planned_run_steps(setting, step_count, run_count, cast_count, expected):
    assert should_compile(setting, step_count, run_count, cast_count) is expected


def test_run_records_its_step_mode():
    assert emergent.run(SYMBOLS, {"compile": "auto"}).info["engine"] == {"train": {"mode": "eager"}}


def test_compile_is_an_error_on_a_cpu():
    with pytest.raises(emergent.UnusedKeyError) as raised:
        emergent.run(SYMBOLS, {"compile": True})
    assert raised.value.full_key == "compile"
