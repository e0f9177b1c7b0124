"""The wandb hook in offline mode. The records that would be uploaded are read from wandb's transaction log."""

import json
import os

import pytest
from offline import wandb_offline  # noqa: F401
from tiny import SYMBOLS, InterruptAt, assert_same_run
from wandb.proto.wandb_internal_pb2 import Record

import emergent


def read_records(path):
    """Parse a file with a 7-byte header and 32 KiB blocks. Each chunk starts with a checksum, a length and a type."""
    data, offset, payload = path.read_bytes(), 7, b""
    while offset + 7 <= len(data):
        remaining = -offset % 2**15
        if remaining < 7:  # The rest of the block is padding.
            offset += remaining
        size, chunk_type = int.from_bytes(data[offset + 4 : offset + 6], "little"), data[offset + 6]
        payload += data[offset + 7 : offset + 7 + size]
        offset += 7 + size
        if chunk_type in (1, 4):  # The record's only chunk, or its last one.
            yield Record.FromString(payload)
            payload = b""


def parse_items(items):
    return {item.key or "/".join(item.nested_key): json.loads(item.value_json) for item in items}


def test_wandb_records_settings_log_and_results_across_a_resume():
    hooks = {"hooks.wandb": {"mode": "offline", "project": "words"}}
    initial_environment = dict(os.environ)
    with pytest.raises(KeyboardInterrupt):
        emergent.run(SYMBOLS, hooks, out="run", hooks=[InterruptAt("train", 9)])
    run = emergent.run(SYMBOLS, hooks, out="run")
    assert dict(os.environ) == initial_environment
    assert_same_run(run, emergent.run(SYMBOLS))
    files = sorted(run.path.glob("wandb/offline-run-*/*.wandb"))
    records = [record for path in files for record in read_records(path)]
    assert len({(record.run.run_id, record.run.project) for record in records if record.HasField("run")}) == 1
    assert [record.exit.exit_code for record in records if record.HasField("exit")] == [1, 0]
    assert any(parse_items(record.config.update).get("batch_size") == 16 for record in records)
    history = [parse_items(record.history.item) for record in records if record.HasField("history")]
    curve = run.log.query("metric == 'train_accuracy'")
    assert {entry["train/step"]: entry["train/train_accuracy"] for entry in history} == pytest.approx(
        dict(zip(curve.step, curve.value))
    )
    summary = parse_items(item for record in records for item in record.summary.update)
    assert summary["results/train/symbols/test/accuracy"] == run.value("symbols", "test")
    emergent.run(SYMBOLS, hooks, out="run")
    assert sorted(run.path.glob("wandb/offline-run-*/*.wandb")) == files


@pytest.mark.parametrize(
    ("settings", "full_key", "token"),
    [({"tags": ["x" * 65]}, "hooks.wandb.tags", "64"), ({"project": "a/b"}, "hooks.wandb.project", "a/b")],
)
def test_invalid_wandb_setting_is_an_error_before_training(settings, full_key, token):
    with pytest.raises(emergent.ConfigError, match=token) as raised:
        emergent.check(SYMBOLS | {"hooks": {"wandb": settings | {"mode": "offline"}}})
    assert raised.value.full_key == full_key
